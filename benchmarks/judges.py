"""Measures how close each judge comes to the large search that labelled the exam.

Usage: python -m benchmarks.judges
"""

import time

import numpy as np
import typer

from turnover_agents import analyze, load_agent
from turnover_agents.analysis.exam import last_observations, load_exam
from turnover_cli.output.tables import print_table

JUDGES = "search", "search,budget=16", "expectimax-1"


def _mean_text(values: np.ndarray) -> str:
    """The mean of the values (N,), with its normal 95% interval."""
    half_width = 1.96 * values.std() / len(values) ** 0.5
    return f"{values.mean():.3f} ±{half_width:.3f}"


def main(positions: int = 300, seed: int = 2026) -> None:
    """Compare each card's loss, by each judge, to that in the first POSITIONS of the exam."""
    exam = load_exam(positions=positions)
    rows = []
    seen = last_observations(exam.records)
    for name in JUDGES:
        judge = load_agent(name)
        analyze(seen[:1], judge)  # loads and compiles
        start = time.process_time()
        analysis = analyze(seen, judge, seed=seed, infer_hand=False)
        milliseconds = 1000 * (time.process_time() - start) / positions
        errors = np.nanmean(abs(analysis.losses["margin"] - exam.losses), axis=1)
        regrets = exam.losses[np.arange(positions), analysis.best]
        rows.append([name, _mean_text(errors), _mean_text(regrets), f"{milliseconds:.0f}"])
    print_table(["judge", "error in a card's loss", "loss of its best card", "CPU ms"], rows)


if __name__ == "__main__":
    typer.run(main)
