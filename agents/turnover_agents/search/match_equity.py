"""The match equity table: the chance of winning a match, between two rounds.

A score is given as the points needed, which is the target minus the score. It is negative past the
target. The leader of a round is the player who does not deal it.
"""

import math

import numpy as np
from numba.extending import register_jitable

from turnover_env import rules
from turnover_env.engine.jit import compiled

MARGINS = np.arange(-rules.TRICKS_TO_WIN, rules.TRICKS_TO_WIN + 1)  # a round's final margins
# With n points to go, the two scores drift apart by about 1.5 * sqrt(n). A lead of this many times
# sqrt(n) counts as a certain win, which keeps the table small for large targets.
_DECISIVE_LEAD = 10
_GROWTH_STEP = 100  # the table covers a multiple of this many points


def final_tricks(length: int) -> tuple[np.ndarray, np.ndarray]:
    """A player's and the opponent's tricks (29,) for each of MARGINS, in a round of `length`."""
    winner_tricks = np.where(MARGINS == 0, length // 2, rules.majority(length))
    return winner_tricks + MARGINS.clip(max=0), winner_tricks - MARGINS.clip(min=0)


@register_jitable
def _leader_equity(table: np.ndarray, needed: int, other: int) -> float:
    """The equity of the next leader, who needs `needed` points while the dealer needs `other`."""
    max_lead = table.shape[1] // 2
    # The negated needs are the scores of an equivalent match whose target is 0.
    if rules.match_over(-needed, -other, 0) or abs(needed - other) > max_lead:
        return 1.0 if needed < other else 0.0
    return table[max(min(needed, other), 0), max_lead + needed - other]


@compiled
def _fill(table: np.ndarray, chances: np.ndarray, won: np.ndarray, lost: np.ndarray) -> None:
    """Fill `table` with the leader's equities.

    Its row is the smaller of the two needs, and its column is their difference, with 0 in the
    middle. With `chances[i]`, a round gives the leader `won[i]` tricks and the dealer `lost[i]`.
    """
    max_needed = len(table) - 1
    max_lead = table.shape[1] // 2
    # With equal scores at the target, a win ends the match, and a draw makes the opponent the
    # leader. So the equity x satisfies x = win + draw * (1 - x).
    win = chances[won > lost].sum()
    draw = chances[won == lost].sum()
    table[0, max_lead] = (win + draw) / (1 + draw)
    # Every round lowers the sum of the two needs, so each entry depends only on smaller sums.
    for total in range(2, 2 * max_needed + 1):
        # Both needs must lie between 1 and `max_needed`.
        max_difference = min(max_lead, total - 2, 2 * max_needed - total)
        for needed in range((total - max_difference + 1) // 2, (total + max_difference) // 2 + 1):
            other = total - needed
            # The opponent leads the next round, so the equity is 1 minus its expected equity then.
            equity = 1.0
            for index, chance in enumerate(chances):
                equity -= chance * _leader_equity(table, other - lost[index], needed - won[index])
            table[min(needed, other), max_lead + needed - other] = min(max(equity, 0.0), 1.0)


@compiled
def _look_up(table: np.ndarray, needed: np.ndarray, other: np.ndarray) -> np.ndarray:
    """`_leader_equity` (N,) for the arrays `needed` and `other` (N,)."""
    equities = np.empty(len(needed))
    for index in range(len(needed)):
        equities[index] = _leader_equity(table, needed[index], other[index])
    return equities


class MatchEquityTable:
    """Match equities for two equal players, by dynamic programming. The table grows as needed.

    Args:
        outcomes: The chance (29,) of each of MARGINS, for the leader of a round.
        length: The tricks in a round that is played to the last card.
    """

    def __init__(self, outcomes: np.ndarray, length: int) -> None:
        won, lost = final_tricks(length)
        is_possible = (won >= 0) & (lost >= 0) & (won + lost <= length)
        is_possible &= rules.round_over(won, lost, length)
        chances = outcomes[is_possible].astype(np.float64)
        self._chances = chances / chances.sum()
        self._won = won[is_possible]
        self._lost = lost[is_possible]
        self._table = np.empty((0, 0), np.float32)

    def __call__(self, needed: np.ndarray, other: np.ndarray, deals_next: np.ndarray) -> np.ndarray:
        """A player's chance of winning the match. The three arguments broadcast together.

        Args:
            needed: The target minus the player's score, which is negative past the target.
            other: The same for the opponent.
            deals_next: Whether the player deals the next round.
        """
        leader_needs = np.where(deals_next, other, needed)
        dealer_needs = np.where(deals_next, needed, other)
        self._grow_to(int(max(leader_needs.max(initial=1), dealer_needs.max(initial=1))))
        leader_equities = _look_up(self._table, leader_needs.ravel(), dealer_needs.ravel())
        leader_equities = leader_equities.reshape(leader_needs.shape)
        return np.where(deals_next, 1 - leader_equities, leader_equities)

    def _grow_to(self, needed: int) -> None:
        """Compute a larger table, unless this one covers a need of that many points."""
        if needed < len(self._table):
            return
        max_needed = math.ceil(needed / _GROWTH_STEP) * _GROWTH_STEP
        max_lead = math.ceil(_DECISIVE_LEAD * math.sqrt(max_needed))
        table = np.empty((max_needed + 1, 2 * max_lead + 1), np.float32)
        _fill(table, self._chances, self._won, self._lost)
        self._table = table
