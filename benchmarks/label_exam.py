"""Makes an exam, whose values are model-labelled: python -m benchmarks.label_exam FILE"""

from pathlib import Path

import numpy as np
import typer
from tqdm import tqdm

from turnover_agents import analyze, load_agent
from turnover_agents.analysis.exam import format_exam, last_observations
from turnover_agents.evaluation.arena import play_pairs
from turnover_agents.evaluation.conditions import Conditions
from turnover_agents.search.equivalent_cards import representatives
from turnover_agents.search.sampled_deals import legal_masks
from turnover_env import Record
from turnover_env.engine.dealing import derive_seed

PLAYERS = "3*champion-2+2*quick-2+2*expert+1*ismcts,budget=200+1*greedy+1*random"
_AT_ONCE = 20


def has_choice(record: Record) -> bool:
    """Whether the player to move has two legal cards that are not equivalent."""
    seen = last_observations([record])
    legal = legal_masks(seen)
    return len(set(representatives(seen, np.zeros(legal.shape, np.float32))[legal])) > 1


def positions(count: int, stream: int) -> list[Record]:
    """One random choice from each of `count` deals, so that the positions are independent."""
    found, rng = [], np.random.default_rng(stream)

    def choose(deal: int, seat: int, record: Record) -> None:
        if seat == 0:
            cuts = (record.cut(0, int(n)) for n in rng.permutation(len(record.rounds[0].cards)))
            found.append(next(filter(has_choice, cuts)))

    rounds = Conditions.of()
    play_pairs(PLAYERS, PLAYERS, deals=count, stream=stream, on_game=choose, conditions=rounds)
    return found


def main(
    file: Path, count: int = 2000, judge: str = "search,network=champion-2,budget=512"
) -> None:
    """Write FILE, such as exams/exam-2.jsonl. Its name decides the deals."""
    records, searcher = positions(count, derive_seed(file.stem)), load_agent(judge)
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
