"""Figures, as PNG files."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from turnover_agents.core.files import write_atomically
from turnover_agents.evaluation.standings import Entry
from turnover_cli.output.messages import one_line
from turnover_train.experiments.comparison import Estimate
from turnover_train.experiments.exploiter import Point

_COLOR = "#1f5f8b"


def save_figure(figure: Figure, path: Path) -> None:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color="0.9")
        axes.set_axisbelow(True)
    figure.savefig(data := io.BytesIO(), format="png", dpi=130, bbox_inches="tight")
    write_atomically(path, data.getvalue())


def plot_ratings(entries: Sequence[Entry], title: str, path: Path) -> None:
    figure = Figure(figsize=(6, 0.8 + 0.35 * len(entries)))
    axes, positions = figure.subplots(), -np.arange(len(entries))
    axes.hlines(positions, *np.array([entry.rating_ci for entry in entries]).T, color=_COLOR)
    axes.plot([entry.rating for entry in entries], positions, "o", color=_COLOR, markersize=4)
    # Names are users' text, in which $ is not the start of a formula.
    axes.set_yticks(positions, [one_line(entry.agent) for entry in entries], parse_math=False)
    axes.set(xlabel="Elo rating, with 95% interval", title=title, ylim=(0.5 - len(entries), 0.5))
    save_figure(figure, path)


def plot_curve(curve: Sequence[Point], title: str, path: Path) -> None:
    figure = Figure(figsize=(6, 3.5))
    axes, steps = figure.subplots(), [point.step / 1e6 for point in curve]
    low, high = ([point.margin_ci[side] for point in curve] for side in (0, 1))
    axes.fill_between(steps, low, high, color=_COLOR, alpha=0.2, linewidth=0)
    axes.plot(steps, [point.margin for point in curve], "o-", color=_COLOR, markersize=4)
    axes.set_title(one_line(title), parse_math=False)
    axes.set(xlabel="cards played, millions", ylabel="margin per round, with 95% interval")
    save_figure(figure, path)


def plot_groups(
    curves: Mapping[str, Mapping[str, tuple[np.ndarray, Estimate]]], axis: str, path: Path
) -> None:
    """A panel for each metric, with a curve for each group."""
    columns = min(len(curves), 3)
    rows = -(-len(curves) // columns)
    figure = Figure(figsize=(4.6 * columns, 3.4 * rows), layout="constrained")
    for panel, (tag, groups) in enumerate(curves.items(), start=1):
        axes = figure.add_subplot(rows, columns, panel)
        for positions, (mean, half) in groups.values():
            (line,) = axes.plot(positions, mean, marker="o" * (len(positions) < 30), markersize=3)
            band = mean - half, mean + half
            axes.fill_between(positions, *band, color=line.get_color(), alpha=0.2, linewidth=0)
        axes.set_title(one_line(tag), parse_math=False)
        axes.set_xlabel(axis)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    has_bands = any(np.isfinite(estimate.half).any() for _, estimate in groups.values())
    legend = figure.legend(
        axes.lines,
        # A space first, since matplotlib leaves out a label that starts with an underscore.
        [f" {one_line(name)}" for name in groups],
        loc="outside lower center",
        title="Mean, with 95% interval across runs" if has_bands else None,
        frameon=False,
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    save_figure(figure, path)
