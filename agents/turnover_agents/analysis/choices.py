"""Draws positions in which a player has a real choice, for exams and for training rows."""

from collections.abc import Callable, Sequence

import numpy as np

from turnover_agents.analysis.exam import last_observations
from turnover_agents.evaluation.arena import play_pairs
from turnover_agents.evaluation.conditions import Conditions
from turnover_agents.loading import Player
from turnover_agents.parallel.workers import Jobs
from turnover_agents.search.legal_cards import legal_masks, representatives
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

    Each deal gives only one position, so that the positions are independent. A round in which no
    player has a choice gives none.
    """
    rng = np.random.default_rng(stream)

    def on_game(deal: int, seat: int, record: Record) -> None:
        # A deal is played twice, with the seats swapped, and only one of the two games is used.
        if seat != 0:
            return
        for cards_played in rng.permutation(len(record.rounds[0].cards)).tolist():
            position = record.cut(0, cards_played)
            if _has_choice(position):
                on_choice(position)
                return

    first, second = players
    play_pairs(
        first, second, deals=deals, stream=stream, on_game=on_game, jobs=jobs, conditions=conditions
    )


def _has_choice(record: Record) -> bool:
    """Whether the player to move has two legal cards that are not equivalent."""
    rows = last_observations([record])
    legal = legal_masks(rows)
    flat_policy = np.zeros(legal.shape, np.float32)
    distinct_cards = set(representatives(rows, flat_policy)[legal])
    return len(distinct_cards) > 1
