"""Makes an exam, whose values are model-labelled.

Usage: python -m benchmarks.label_exam FILE
"""

from pathlib import Path

import numpy as np
import typer
from tqdm import tqdm

from turnover_agents import analyze, load_agent
from turnover_agents.analysis.choices import draw_choices
from turnover_agents.analysis.exam import format_exam, last_observations
from turnover_agents.evaluation.conditions import Conditions
from turnover_env import Record
from turnover_env.engine.dealing import derive_seed

PLAYERS = "3*champion-2+2*quick-2+2*expert+1*ismcts,budget=200+1*greedy+1*random"
_BATCH = 20  # positions that are judged at once


def main(
    file: Path, count: int = 2000, judge: str = "search,network=champion-2,budget=512"
) -> None:
    """Write FILE, such as exams/exam-2.jsonl. Its name decides the deals."""
    searcher = load_agent(judge)
    records: list[Record] = []
    stream = derive_seed(file.stem)
    draw_choices(
        [PLAYERS] * 2, Conditions.of(), deals=count, stream=stream, on_choice=records.append
    )
    analyses = []
    for start in tqdm(range(0, count, _BATCH)):
        observations = last_observations(records[start : start + _BATCH])
        # A player who takes the exam is not told who its opponent is, so the judge does not infer
        # the opponent's hand from its plays either.
        analyses.append(analyze(observations, searcher, seed=start, infer_hand=False))
    margins = np.concatenate([analysis.margin for analysis in analyses])
    with file.open("x") as opened:
        opened.write(format_exam(records, margins, judge=judge, players=PLAYERS))


if __name__ == "__main__":
    typer.run(main)
