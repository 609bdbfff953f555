"""Builds the summaries that TensorBoard shows of a run. `metrics_log` writes them to disk."""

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

_STRENGTH_TITLES = {"margin": "Margin", "match_share": "Share of matches", "winnings": "Winnings"}

# A chart as torch's `custom_scalars` takes it: its kind, and a list of tags or patterns.
Chart = list[Any]


def run_summary(config: Config) -> Summary:
    """The layout of the overview, and the config as text."""
    overview = summary.custom_scalars(_overview(config)).value[0]
    return Summary(value=[overview, _text("config", _code_block(to_toml(config)))])


def row_summary(row: Mapping[str, Any]) -> Summary:
    """The metrics of one update, and its sample game if it has one."""
    values = [Summary.Value(tag=tag, simple_value=row[tag]) for tag in row if "/" in tag]
    if "sample_game" in row:
        values.append(_text("sample_game", _game_markdown(row["sample_game"])))
    return Summary(value=values)


def hyperparameter_summary(config: Config) -> Summary:
    """The run's row in the HParams table, whose cells cannot hold lists or dicts."""
    cells = {
        key: json.dumps(value) if isinstance(value, list | dict) else value
        for key, value in config.model_dump().items()
    }
    _experiment, session_start, _session_end = summary.hparams(cells, {})
    return session_start


def _line_chart(pattern: str) -> Chart:
    """A chart with a line for each tag that matches the regular expression."""
    return ["Multiline", [f"^{pattern}$"]]


def _interval_chart(value: str, low: str, high: str) -> Chart:
    """A chart of the tag `value`, inside a band between two other tags."""
    return ["Margin", [value, low, high]]


def _overview(config: Config) -> dict[str, dict[str, Chart]]:
    """The charts of the overview, by section and title."""
    algorithm_section, algorithm_charts = _algorithm_section(config)
    return {
        "Strength, with 95% intervals": _strength_charts(config),
        "Rating against past snapshots": {
            "Elo above the first weights": _line_chart("rating/elo"),
            "Margin v the previous snapshot": _interval_chart(
                "rating/margin", "rating/margin_low", "rating/margin_high"
            ),
        },
        algorithm_section: algorithm_charts,
        "Speed": {
            "Steps per second": _line_chart("speed/steps_per_second"),
            "Shares of the time": _line_chart("speed/.*_share"),
        },
    }


def _strength_charts(config: Config) -> dict[str, Chart]:
    """The run's objective and then its margin against each opponent, and any exploitability."""
    charts = {}
    for measure in (objective_tag(config), "margin"):
        for opponent in config.eval_opponents:
            charts[f"{_STRENGTH_TITLES[measure]} v {opponent}"] = _interval_chart(
                f"{measure}/{opponent}", f"{measure}_low/{opponent}", f"{measure}_high/{opponent}"
            )
    if exact_tags(config):
        charts["Exact exploitability"] = _line_chart("exact/.*")
    return charts


def _algorithm_section(config: Config) -> tuple[str, dict[str, Chart]]:
    """The title and the charts of the section that shows the algorithm's own metrics."""
    if config.algorithm != "ppo":
        return "Algorithm", {
            "Losses": _line_chart("loss/.*"),
            "Metrics": _line_chart("(algorithm|ppo)/.*"),
        }
    return "PPO health", {
        "Entropy": _line_chart("ppo/entropy"),
        "KL per update": _line_chart("ppo/kl"),
        "Clipped share": _line_chart("ppo/clip_fraction"),
        "Explained variance": _line_chart("ppo/explained_variance"),
        "Value loss": _line_chart("loss/value"),
        "Gradient norm": _line_chart("ppo/gradient_norm"),
    }


def _text(tag: str, markdown: str) -> Any:
    value = summary.text(tag, markdown).value[0]
    # Torch adds a suffix to the tag, which the earlier events of a resumed run do not have.
    value.tag = tag
    return value


def _code_block(text: str) -> str:
    """A Markdown code block. It is indented, because a user's text could end a fenced one."""
    return indent(text, "    ")


def _game_markdown(record_text: str) -> str:
    """Show the record of one round as its deal and a table of its tricks."""
    record = parse_record(record_text)
    cards = record.rounds[0].cards
    positions = record.positions[0]  # before each card, and after the last
    deal = render_text(record.game_at(0, 0), 0, reveal=True)
    lines = [
        _code_block(deal),
        "",
        "| Trick | Leader | Led | Reply | Tricks |",
        "|---|---|---|---|---|",
    ]
    for trick, lead in enumerate(range(0, len(cards), 2), start=1):
        leader = positions[lead].mover
        led, reply = map(card_label, cards[lead : lead + 2])
        after = positions[lead + 2]
        score = f"{after.tricks0}-{after.tricks1}"
        lines.append(f"| {trick} | player_{leader} | {led} | {reply} | {score} |")
    return "\n".join(lines)
