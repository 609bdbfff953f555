"""Draws positions in which a player has a real choice, for exams and for training rows."""

from collections.abc import Callable, Sequence

import numpy as np

from turnover_agents.analysis.exam import last_observations
from turnover_agents.evaluation.arena import play_pairs
from turnover_agents.evaluation.conditions import Conditions
from turnover_agents.loading import Player
from turnover_agents.parallel.workers import Jobs
from turnover_agents.search.equivalent_cards import representatives
from turnover_agents.search.sampled_deals import legal_masks
from turnover_env import Record


def draw_choices(
    players: Sequence[Player],
    conditions: Conditions,
    *,
    deals: int,
    stream: int,
    on_choice: Callable[[Record], object],
    jobs: Jobs = 1,
) -> None:
    """Call `on_choice` with each round that two `players` play, cut off at a random choice.

    A deal gives one position, so that the positions are independent. One without a choice gives
    none.
    """
    rng = np.random.default_rng(stream)

    def choose(deal: int, seat: int, record: Record) -> None:
        if seat != 0:
            return
        counts = rng.permutation(len(record.rounds[0].cards)).tolist()
        cuts = (record.cut(0, count) for count in counts)
        if choice := next(filter(_has_choice, cuts), None):
            on_choice(choice)

    first, second = players
    play_pairs(
        first, second, deals=deals, stream=stream, on_game=choose, jobs=jobs, conditions=conditions
    )


def _has_choice(record: Record) -> bool:
    """Whether the player to move has two legal cards that are not equivalent."""
    seen = last_observations([record])
    legal = legal_masks(seen)
    return len(set(representatives(seen, np.zeros(legal.shape, np.float32))[legal])) > 1
