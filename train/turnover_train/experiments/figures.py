"""Draws the figures of a comparison, and saves figures.

Names from users are drawn with `parse_math=False`, so that a `$` does not start a formula.
"""

import io
import math
import textwrap
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from turnover_agents.core.files import write_atomically
from turnover_agents.core.text import one_line
from turnover_env.errors import one_of
from turnover_env.options import Setup
from turnover_train.experiments.estimates import Samples

FORMATS = ("png", "pdf", "svg")
_LINE_STYLES = ("-", "--", ":", "-.")
_COLORS = 10  # in matplotlib's default cycle
_MAX_COLUMNS = 3


def save_figure(figure: Figure, path: Path) -> None:
    """Write `figure` atomically, in the format that the suffix of `path` names."""
    file_format = path.suffix.removeprefix(".").lower()
    one_of("a figure's format", file_format, FORMATS)
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color="0.9")
        axes.set_axisbelow(True)
    data = io.BytesIO()
    # Type 42 is TrueType. Many publishers refuse matplotlib's default, Type 3.
    with rc_context({"pdf.fonttype": 42}):
        figure.savefig(data, format=file_format, dpi=130, bbox_inches="tight")
    write_atomically(path, data.getvalue())


def draw_curves(
    curves: Mapping[str, Mapping[str, Samples]],
    games: Mapping[str, Setup],
    references: Sequence[Mapping[str, Any]],
    statistic: str,
    x_label: str,
    caption: str,
) -> Figure:
    """Draw learning curves, with a panel for each metric in each game.

    Args:
        curves: The runs' values, as `curves[metric][group]`.
        games: The game of each group.
        references: The results of fixed agents, which are drawn as horizontal lines.
        statistic: What the thick line shows of a group's runs: "mean" or "iqm".
        x_label: The label of the x axis.
        caption: The title of the legend.
    """
    names = list(games)
    distinct_games = list(dict.fromkeys(games.values()))
    panels = list(product(curves, distinct_games))
    figure, all_axes = _new_figure(len(panels), len(names))
    lines = {}
    for axes, (tag, game) in zip(all_axes, panels, strict=True):
        groups = {name: samples for name, samples in curves[tag].items() if games[name] == game}
        for name, samples in groups.items():
            lines[name] = _draw_group(axes, names.index(name), samples, statistic)
        values = np.concatenate([samples.values.ravel() for samples in groups.values()])
        _finish_panel(axes, tag, values, references, x_label)
        if len(distinct_games) > 1:
            axes.set_title(textwrap.fill(str(game), 50), fontsize="medium")
        if axes.get_xlim()[1] > 10_000:
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    _add_legend(figure, {name: lines[name] for name in names}, caption)
    return figure


def draw_across(
    panels: Mapping[str, Mapping[str, Sequence[Mapping[str, Any]]]],
    references: Sequence[Mapping[str, Any]],
    statistic: str,
    key: str,
    values: Sequence[Any],
    caption: str,
) -> Figure:
    """Draw results against the `values` of the config's `key`, with a panel for each metric.

    Each method is a line through its results, `panels[metric][method]`. The other arguments are
    those of `draw_curves`.
    """
    first_panel = next(iter(panels.values()))
    figure, all_axes = _new_figure(len(panels), len(first_panel))
    # The values are evenly spaced, since they may be text or span several powers of ten.
    tick_labels = [one_line(str(value)) for value in values]
    lines = {}
    for axes, (tag, methods) in zip(all_axes, panels.items(), strict=True):
        heights = []
        for number, (method, results) in enumerate(methods.items()):
            ordered = sorted(results, key=lambda result: values.index(result["across"]))
            x = [values.index(result["across"]) for result in ordered]
            y = np.array([result[statistic] for result in ordered], float)
            high = np.array([result[f"{statistic}_ci"][1] for result in ordered], float)
            lines[method] = axes.errorbar(x, y, high - y, marker="o", capsize=3, **_style(number))
            heights.append(y)
        axes.set_xticks(range(len(values)), tick_labels, parse_math=False)
        _finish_panel(axes, tag, np.concatenate(heights), references, key)
    _add_legend(figure, lines, caption)
    return figure


def _new_figure(panels: int, legend_entries: int) -> tuple[Figure, list[Axes]]:
    """A grid of empty panels, with room for a legend below it."""
    columns = min(panels, _MAX_COLUMNS)
    rows = math.ceil(panels / columns)
    legend_height = 0.22 * (legend_entries + 1)  # in inches, with a line for the title
    figure = Figure(figsize=(4.6 * columns, 3.2 * rows + legend_height), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, panel + 1) for panel in range(panels)]


def _finish_panel(
    axes: Axes, tag: str, values: np.ndarray, references: Sequence[Mapping[str, Any]], x_label: str
) -> None:
    """Add the references and the labels to a panel that shows `values`."""
    for reference in references:
        if reference["metric"] == tag and reference["value"] is not None:
            _draw_reference(axes, reference["agent"], reference["value"])
            values = np.append(values, reference["value"])
    if tag.startswith("exact/") and values.min() > 0:
        axes.set(yscale="log", ylim=(values.min() / 1.5, values.max() * 1.5))
    axes.set_xlabel(one_line(x_label), parse_math=False)
    axes.set_ylabel(_y_label(one_line(tag)), parse_math=False)


def _add_legend(figure: Figure, lines: Mapping[str, Any], caption: str) -> None:
    # Each label starts with a space, since matplotlib omits one that starts with an underscore.
    labels = [f" {one_line(name)}" for name in lines]
    legend = figure.legend(
        lines.values(), labels, loc="outside lower center", title=caption, frameon=False
    )
    for text in legend.get_texts():
        text.set_parse_math(False)


def _style(number: int) -> dict[str, Any]:
    """The style of the line with this number. Its dashes change each time the colours repeat."""
    cycle, color = divmod(number, _COLORS)
    return {"color": f"C{color}", "linestyle": _LINE_STYLES[cycle % len(_LINE_STYLES)]}


def _draw_group(axes: Axes, number: int, samples: Samples, statistic: str) -> Line2D:
    """Draw a thin line for each run, and return the thick line of the statistic in its interval."""
    x = samples.positions
    estimate = samples.estimate(statistic)
    style = _style(number)
    low = estimate.value - estimate.half
    high = estimate.value + estimate.half
    axes.fill_between(x, low, high, color=style["color"], alpha=0.15, linewidth=0)
    axes.plot(x, samples.values.T, color=style["color"], alpha=0.5, linewidth=0.5)
    marker = "o" if len(x) < 30 else ""
    (line,) = axes.plot(x, estimate.value, marker=marker, markersize=3, **style)
    return line


def _draw_reference(axes: Axes, name: str, value: float) -> None:
    axes.axhline(value, color="0.3", linestyle="--", linewidth=1)
    transform = axes.get_yaxis_transform()  # x is a share of the panel's width, and y is a value
    axes.text(0.01, value, one_line(name), transform=transform, va="bottom", parse_math=False)


def _y_label(tag: str) -> str:
    kind, _, opponent = tag.partition("/")
    labels = {
        "margin": f"margin against {opponent}\n(tricks per round)",
        "match_share": f"share of matches against {opponent}",
        "winnings": f"winnings against {opponent}\n(per round)",
        "share": f"share of rounds against {opponent}",
        "exact/exploitability": "exact exploitability",
        "exact/tricks_exploitability": "exact exploitability, in tricks",
        "rating/elo": "Elo above the first weights",
    }
    return labels.get(tag) or labels.get(kind, tag)
