"""Draws learning curves, and saves figures."""

import io
from collections.abc import Mapping, Sequence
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
    references: Sequence[Mapping[str, Any]],
    statistic: str,
    x_label: str,
    caption: str,
) -> Figure:
    """A panel for each metric of `curves[metric][group]`. `caption` is the legend's title."""
    columns = min(len(curves), 3)
    rows, names = -(-len(curves) // columns), list(next(iter(curves.values())))
    height = 3.2 * rows + 0.22 * (len(names) + 1)
    figure = Figure(figsize=(4.6 * columns, height), layout="constrained")
    for panel, (tag, groups) in enumerate(curves.items(), start=1):
        axes = figure.add_subplot(rows, columns, panel)
        lines = [_draw_group(axes, n, each, statistic) for n, each in enumerate(groups.values())]
        values = np.concatenate([samples.values.ravel() for samples in groups.values()])
        for fixed in references:
            if fixed["metric"] == tag and fixed["value"] is not None:
                _draw_reference(axes, fixed["agent"], fixed["value"])
                values = np.append(values, fixed["value"])
        if tag.startswith("exact/") and values.min() > 0:
            axes.set(yscale="log", ylim=(values.min() / 1.5, values.max() * 1.5))
        axes.set_xlabel(x_label)
        axes.set_ylabel(_y_label(one_line(tag)), parse_math=False)
        if axes.get_xlim()[1] > 10_000:
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    # A space first, since matplotlib leaves out a label that starts with an underscore.
    labels = [f" {one_line(name)}" for name in names]
    legend = figure.legend(lines, labels, loc="outside lower center", title=caption, frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)  # in a user's text, $ does not start a formula
    return figure


def _draw_group(axes: Axes, number: int, samples: Samples, statistic: str) -> Line2D:
    """A thin line for each run, and a thick one for the statistic, inside its interval."""
    x, estimate, color = samples.positions, samples.estimate(statistic), f"C{number % 10}"
    band = estimate.value - estimate.half, estimate.value + estimate.half
    axes.fill_between(x, *band, color=color, alpha=0.15, linewidth=0)
    axes.plot(x, samples.values.T, color=color, alpha=0.5, linewidth=0.5)
    style = _LINE_STYLES[number // 10 % len(_LINE_STYLES)]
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
