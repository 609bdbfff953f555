"""How close each judge comes to the exam's large search: python -m benchmarks.judges"""

import time

import numpy as np
import typer

from turnover_agents import analyze, load_agent
from turnover_agents.analysis.exam import last_observations, load_exam
from turnover_cli.output.tables import print_table

JUDGES = "search", "search,budget=16", "expectimax-1"


def main(positions: int = 300, seed: int = 2026) -> None:
    """Compare each card's loss, by each judge, to that in the first POSITIONS of the exam."""
    exam, rows = load_exam(positions=positions), []
    seen = last_observations(exam.records)
    for name in JUDGES:
        judge = load_agent(name)
        analyze(seen[:1], judge)  # loads and compiles
        start = time.process_time()
        found = analyze(seen, judge, seed=seed, infer_hand=False)
        milliseconds = 1000 * (time.process_time() - start) / positions
        errors = np.nanmean(abs(found.losses["margin"] - exam.losses), axis=1)
        regrets = exam.losses[np.arange(positions), found.best]
        means = (
            f"{x.mean():.3f} ±{1.96 * x.std() / positions**0.5:.3f}" for x in (errors, regrets)
        )
        rows.append([name, *means, f"{milliseconds:.0f}"])
    print_table(["judge", "error in a card's loss", "loss of its best card", "CPU ms"], rows)


if __name__ == "__main__":
    typer.run(main)
