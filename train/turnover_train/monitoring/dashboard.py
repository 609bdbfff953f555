"""What TensorBoard shows of a run, as its summaries."""

import json
from collections.abc import Mapping
from textwrap import indent
from typing import Any

from tensorboard.compat.proto.summary_pb2 import Summary
from torch.utils.tensorboard import summary

from turnover_env.cards import card_label
from turnover_env.records.record_text import parse_record
from turnover_env.render.text import render_text
from turnover_train.config.files import to_toml
from turnover_train.config.keys import Config
from turnover_train.monitoring.strength import exact_tags, objective_tag

_BAND = "", "_low", "_high"
_TITLES = {"margin": "Margin", "match_share": "Share of matches", "winnings": "Winnings"}


def of_run(config: Config) -> Summary:
    """The overview's layout and the config."""
    overview = summary.custom_scalars(_overview(config)).value[0]
    return Summary(value=[overview, _text("config", _verbatim(to_toml(config)))])


def of_row(row: Mapping[str, Any]) -> Summary:
    """One update's row of metrics."""
    values = [Summary.Value(tag=tag, simple_value=row[tag]) for tag in row if "/" in tag]
    if "sample_game" in row:
        values.append(_text("sample_game", _narrated(row["sample_game"])))
    return Summary(value=values)


def _lines(pattern: str) -> list[Any]:
    return ["Multiline", [f"^{pattern}$"]]


def _overview(config: Config) -> dict[str, dict[str, list[Any]]]:
    """The charts by section and title, as `custom_scalars` takes them."""
    strength = {
        f"{_TITLES[tag]} v {x}": ["Margin", [f"{tag}{end}/{x}" for end in _BAND]]
        for tag in dict.fromkeys([objective_tag(config), "margin"])
        for x in config.eval_opponents
    }
    if exact_tags(config):
        strength["Exact exploitability"] = _lines("exact/.*")
    ppo = {
        "Entropy": "ppo/entropy",
        "KL per update": "ppo/kl",
        "Clipped share": "ppo/clip_fraction",
        "Explained variance": "ppo/explained_variance",
        "Value loss": "loss/value",
        "Gradient norm": "ppo/gradient_norm",
    }
    other = {"Losses": "loss/.*", "Metrics": "(algorithm|ppo)/.*"}
    section, patterns = ("PPO health", ppo) if config.algorithm == "ppo" else ("Algorithm", other)
    return {
        "Strength, with 95% intervals": strength,
        "Rating against past snapshots": {
            "Elo above the first weights": _lines("rating/elo"),
            "Margin v the previous snapshot": ["Margin", [f"rating/margin{end}" for end in _BAND]],
        },
        section: {title: _lines(pattern) for title, pattern in patterns.items()},
        "Speed": {
            "Steps per second": _lines("speed/steps_per_second"),
            "Shares of the time": _lines("speed/.*_share"),
        },
    }


def of_hyperparameters(config: Config) -> Summary:
    """The run's row in the HParams table."""
    values = config.model_dump().items()
    return summary.hparams(
        {k: json.dumps(v) if isinstance(v, list | dict) else v for k, v in values}, {}
    )[1]


def _text(tag: str, markdown: str) -> Any:
    value = summary.text(tag, markdown).value[0]
    value.tag = tag  # without torch's suffix, as earlier events of a resumed run have it
    return value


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
