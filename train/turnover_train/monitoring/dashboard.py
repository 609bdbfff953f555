"""What TensorBoard shows of a run, as its summaries."""

import json
from collections.abc import Mapping
from textwrap import indent
from typing import Any

from tensorboard.compat.proto.summary_pb2 import Summary, SummaryMetadata
from tensorboard.plugins.custom_scalar import layout_pb2 as layout
from tensorboard.plugins.custom_scalar.metadata import CONFIG_SUMMARY_TAG, PLUGIN_NAME
from tensorboard.plugins.hparams import metadata as hparams
from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData
from tensorboard.util.tensor_util import make_tensor_proto

from turnover_agents.exact.tree import MAX_CARDS
from turnover_env.cards import card_label
from turnover_env.records.record_text import parse_record
from turnover_env.render.text import render_text
from turnover_train.config.files import to_toml
from turnover_train.config.keys import Config
from turnover_train.monitoring.strength import objective_tag

_TITLES = {"margin": "Margin", "match_share": "Share of matches", "winnings": "Winnings"}


def of_run(config: Config) -> Summary:
    """The overview's layout and the config."""
    overview = _tensor(CONFIG_SUMMARY_TAG, PLUGIN_NAME, _overview(config).SerializeToString())
    return Summary(value=[overview, _text("config", _verbatim(to_toml(config)))])


def of_row(row: Mapping[str, Any]) -> Summary:
    """One update's row of metrics."""
    values = [Summary.Value(tag=tag, simple_value=row[tag]) for tag in row if "/" in tag]
    if "sample_game" in row:
        values.append(_text("sample_game", _narrated(row["sample_game"])))
    return Summary(value=values)


def _lines(title: str, pattern: str) -> Any:
    return layout.Chart(title=title, multiline=layout.MultilineChartContent(tag=[f"^{pattern}$"]))


def _band(title: str, value: str, low: str, high: str) -> Any:
    series = layout.MarginChartContent.Series(value=value, lower=low, upper=high)
    return layout.Chart(title=title, margin=layout.MarginChartContent(series=[series]))


def _overview(config: Config) -> Any:
    strength = [
        _band(f"{_TITLES[tag]} v {x}", f"{tag}/{x}", f"{tag}_low/{x}", f"{tag}_high/{x}")
        for tag in dict.fromkeys([objective_tag(config), "margin"])
        for x in config.eval_opponents
    ]
    if len(config.size.cards) <= MAX_CARDS:
        strength.append(_lines("Exact exploitability", "exact/exploitability"))
    previous = "rating/margin", "rating/margin_low", "rating/margin_high"
    sections = {
        "Strength, with 95% intervals": strength,
        "Rating against past snapshots": [
            _lines("Elo above the first weights", "rating/elo"),
            _band("Margin v the previous snapshot", *previous),
        ],
        "PPO health": [
            _lines("Entropy", "ppo/entropy"),
            _lines("KL per update", "ppo/kl"),
            _lines("Clipped share", "ppo/clip_fraction"),
            _lines("Explained variance", "ppo/explained_variance"),
            _lines("Value loss", "loss/value"),
            _lines("Gradient norm", "ppo/gradient_norm"),
        ],
        "Speed": [
            _lines("Steps per second", "speed/steps_per_second"),
            _lines("Shares of the time", "speed/.*_share"),
        ],
    }
    if config.algorithm != "ppo":
        del sections["PPO health"]
        sections["Algorithm"] = [
            _lines("Losses", "loss/.*"),
            _lines("Metrics", "(algorithm|ppo)/.*"),
        ]
    return layout.Layout(category=[layout.Category(title=k, chart=v) for k, v in sections.items()])


def of_hyperparameters(config: Config) -> Summary:
    """The run's row in the HParams table."""
    data: Any = HParamsPluginData()
    for key, value in config.model_dump().items():
        entry = data.session_start_info.hparams[key]
        if isinstance(value, bool):
            entry.bool_value = value
        elif isinstance(value, int | float):
            entry.number_value = value
        else:
            entry.string_value = value if isinstance(value, str) else json.dumps(value)
    about = hparams.create_summary_metadata(data)
    tag = hparams.SESSION_START_INFO_TAG
    return Summary(value=[Summary.Value(tag=tag, metadata=about, tensor=hparams.NULL_TENSOR)])


def _tensor(tag: str, plugin: str, content: bytes) -> Any:
    about = SummaryMetadata(plugin_data=SummaryMetadata.PluginData(plugin_name=plugin))
    return Summary.Value(tag=tag, metadata=about, tensor=make_tensor_proto(content))


def _text(tag: str, markdown: str) -> Any:
    return _tensor(tag, "text", markdown.encode())


def _verbatim(text: str) -> str:
    """An indented block, which nothing in a user's text can end."""
    return indent(text, "    ")


def _narrated(text: str) -> str:
    """A round's record as its deal and a table of its tricks."""
    record = parse_record(text)
    cards, positions = record.rounds[0].cards, record.positions[0]
    deal = render_text(record.game_at(0, 0), 0, reveal=True)
    lines = [_verbatim(deal), "", "| Trick | Leader | Led | Reply | Tricks |", "|---" * 5 + "|"]
    for lead in range(0, len(cards), 2):
        leader, after = positions[lead].mover, positions[lead + 2]
        led, reply = map(card_label, cards[lead : lead + 2])
        lines.append(
            f"| {lead // 2 + 1} | player_{leader} | {led} | {reply} "
            f"| {after.tricks0}-{after.tricks1} |"
        )
    return "\n".join(lines)
