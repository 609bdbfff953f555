"""Draws learning curves, and saves figures."""

import io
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
from turnover_env.size import Size
from turnover_train.experiments.estimates import Samples

FORMATS = ("png", "pdf", "svg")
_LINE_STYLES = ("-", "--", ":", "-.")


def save_figure(figure: Figure, path: Path) -> None:
    """Write `figure` atomically, in the format that the suffix of `path` names."""
    one_of("a figure's format", file_format := path.suffix[1:].lower(), FORMATS)
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color="0.9")
        axes.set_axisbelow(True)
    with rc_context({"pdf.fonttype": 42}):  # many publishers refuse the default, Type 3 fonts
        figure.savefig(data := io.BytesIO(), format=file_format, dpi=130, bbox_inches="tight")
    write_atomically(path, data.getvalue())


def draw_curves(
    curves: Mapping[str, Mapping[str, Samples]],
    games: Mapping[str, Size],
    references: Sequence[Mapping[str, Any]],
    statistic: str,
    x_label: str,
    caption: str,
) -> Figure:
    """A panel for each metric of `curves[metric][group]`, in each of the groups' `games`.

    `caption` is the legend's title.
    """
    names, sizes = list(games), list(dict.fromkeys(games.values()))
    panels = list(product(curves, sizes))
    figure, every_axes = _new_figure(len(panels), len(names))
    lines = {}
    for axes, (tag, size) in zip(every_axes, panels, strict=True):
        groups = {name: samples for name, samples in curves[tag].items() if games[name] == size}
        for name, samples in groups.items():
            lines[name] = _draw_group(axes, names.index(name), samples, statistic)
        values = np.concatenate([samples.values.ravel() for samples in groups.values()])
        _finish_panel(axes, tag, values, references, x_label)
        if len(sizes) > 1:
            axes.set_title(textwrap.fill(str(size), 50), fontsize="medium")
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
    """A panel for each metric, with a line through the results `panels[metric][method]`."""
    figure, every_axes = _new_figure(len(panels), len(next(iter(panels.values()))))
    lines = {}
    for axes, (tag, methods) in zip(every_axes, panels.items(), strict=True):
        heights = []
        for number, (method, results) in enumerate(methods.items()):
            ordered = sorted(results, key=lambda result: values.index(result["across"]))
            x = [values.index(result["across"]) for result in ordered]
            y, high = np.array([[r[statistic], r[f"{statistic}_ci"][1]] for r in ordered], float).T
            style: dict[str, Any] = {"color": f"C{number % 10}", "linestyle": _line_style(number)}
            lines[method] = axes.errorbar(x, y, high - y, marker="o", capsize=3, **style)
            heights.append(y)
        # Evenly spaced, since a grid's values may be text, or span several powers of ten.
        labels = [one_line(str(value)) for value in values]
        axes.set_xticks(range(len(values)), labels, parse_math=False)
        _finish_panel(axes, tag, np.concatenate(heights), references, key)
    _add_legend(figure, lines, caption)
    return figure


def _new_figure(panels: int, lines: int) -> tuple[Figure, list[Axes]]:
    columns = min(panels, 3)
    rows = -(-panels // columns)
    figure = Figure(figsize=(4.6 * columns, 3.2 * rows + 0.22 * (lines + 1)), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, panel + 1) for panel in range(panels)]


def _finish_panel(
    axes: Axes, tag: str, values: np.ndarray, references: Sequence[Mapping[str, Any]], x_label: str
) -> None:
    """Add the references and the labels to a panel that shows `values`."""
    for fixed in references:
        if fixed["metric"] == tag and fixed["value"] is not None:
            _draw_reference(axes, fixed["agent"], fixed["value"])
            values = np.append(values, fixed["value"])
    if tag.startswith("exact/") and values.min() > 0:
        axes.set(yscale="log", ylim=(values.min() / 1.5, values.max() * 1.5))
    axes.set_xlabel(one_line(x_label), parse_math=False)
    axes.set_ylabel(_y_label(one_line(tag)), parse_math=False)


def _add_legend(figure: Figure, lines: Mapping[str, Any], caption: str) -> None:
    # A space first, since matplotlib leaves out a label that starts with an underscore.
    labels = [f" {one_line(name)}" for name in lines]
    legend = figure.legend(
        lines.values(), labels, loc="outside lower center", title=caption, frameon=False
    )
    for text in legend.get_texts():
        text.set_parse_math(False)  # in a user's text, $ does not start a formula


def _line_style(number: int) -> str:
    """It changes once the ten colours are used up."""
    return _LINE_STYLES[number // 10 % len(_LINE_STYLES)]


def _draw_group(axes: Axes, number: int, samples: Samples, statistic: str) -> Line2D:
    """A thin line for each run, and a thick one for the statistic, inside its interval."""
    x, estimate, color = samples.positions, samples.estimate(statistic), f"C{number % 10}"
    band = estimate.value - estimate.half, estimate.value + estimate.half
    axes.fill_between(x, *band, color=color, alpha=0.15, linewidth=0)
    axes.plot(x, samples.values.T, color=color, alpha=0.5, linewidth=0.5)
    style = _line_style(number)
    marker = "o" if len(x) < 30 else ""
    return axes.plot(x, estimate.value, style, color=color, marker=marker, markersize=3)[0]


def _draw_reference(axes: Axes, name: str, value: float) -> None:
    axes.axhline(value, color="0.3", linestyle="--", linewidth=1)
    place = axes.get_yaxis_transform()
    axes.text(0.01, value, one_line(name), transform=place, va="bottom", parse_math=False)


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
