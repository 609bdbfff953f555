"""Draws the figures of tournaments and exploiters. `writer` imports this slow module on demand."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from turnover_agents.core.text import one_line
from turnover_agents.evaluation.standings import Entry
from turnover_train.experiments.exploiter import Point
from turnover_train.experiments.figures import save_figure

_COLOR = "#1f5f8b"


def plot_ratings(entries: Sequence[Entry], title: str, path: Path) -> None:
    """Draw each agent's rating and its interval, with the first agent at the top."""
    figure = Figure(figsize=(6, 0.8 + 0.35 * len(entries)))
    axes = figure.subplots()
    positions = -np.arange(len(entries))
    lows, highs = np.array([entry.rating_ci for entry in entries]).T
    axes.hlines(positions, lows, highs, color=_COLOR)
    axes.plot([entry.rating for entry in entries], positions, "o", color=_COLOR, markersize=4)
    # A $ in an agent's name must not start a formula.
    axes.set_yticks(positions, [one_line(entry.agent) for entry in entries], parse_math=False)
    axes.set(xlabel="Elo rating, with 95% interval", title=title, ylim=(0.5 - len(entries), 0.5))
    save_figure(figure, path)


def plot_curve(curve: Sequence[Point], title: str, path: Path) -> None:
    """Draw an exploiter's margin during training, with its interval as a band."""
    figure = Figure(figsize=(6, 3.5))
    axes = figure.subplots()
    millions = [point.step / 1e6 for point in curve]
    lows = [point.margin_ci[0] for point in curve]
    highs = [point.margin_ci[1] for point in curve]
    axes.fill_between(millions, lows, highs, color=_COLOR, alpha=0.2, linewidth=0)
    axes.plot(millions, [point.margin for point in curve], "o-", color=_COLOR, markersize=4)
    axes.set_title(one_line(title), parse_math=False)
    axes.set(xlabel="cards played, millions", ylabel="margin per round, with 95% interval")
    save_figure(figure, path)
