"""Makes an exam, whose values are model-labelled: python -m benchmarks.label_exam FILE"""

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
_AT_ONCE = 20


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
    # A candidate is not told who its opponent is, so the judge draws no inference from plays.
    values = [
        analyze(last_observations(records[n : n + _AT_ONCE]), searcher, seed=n, infer_hand=False)
        for n in tqdm(range(0, count, _AT_ONCE))
    ]
    margins = np.concatenate([part.margin for part in values])
    with file.open("x") as opened:
        opened.write(format_exam(records, margins, judge=judge, players=PLAYERS))


if __name__ == "__main__":
    typer.run(main)
