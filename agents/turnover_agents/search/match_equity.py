"""The match equity table: the chance of winning a match, between two rounds."""

import math

import numpy as np
from numba.extending import register_jitable

from turnover_env import rules
from turnover_env.engine.jit import compiled

MARGINS = np.arange(-rules.TRICKS_TO_WIN, rules.TRICKS_TO_WIN + 1)  # a round's final margins
# With n points to go, the two scores drift apart by about 1.5 * sqrt(n). A lead of this many times
# sqrt(n) counts as a certain win, which keeps the table small for large targets.
_DECISIVE_LEAD = 10


def final_tricks(length: int) -> tuple[np.ndarray, np.ndarray]:
    """A player's and the opponent's tricks (29,) for each of MARGINS, in a round of `length`."""
    winner = np.where(MARGINS == 0, length // 2, rules.majority(length))
    return winner + MARGINS.clip(max=0), winner - MARGINS.clip(min=0)


@register_jitable
def _leader_equity(table: np.ndarray, needed: int, other: int) -> float:
    """The equity of the player who leads next. The points needed are negative past the target."""
    band = table.shape[1] // 2
    if rules.match_over(-needed, -other, 0) or abs(needed - other) > band:
        return 1.0 if needed < other else 0.0
    return table[max(min(needed, other), 0), band + needed - other]


@compiled
def _fill(table: np.ndarray, chances: np.ndarray, won: np.ndarray, lost: np.ndarray) -> None:
    """Fill `table`, whose axes are the smaller of the two needs and their difference."""
    most, band = len(table) - 1, table.shape[1] // 2
    # Equal scores at the target: a win ends the match, and a draw gives the opponent the lead.
    draw = chances[won == lost].sum()
    table[0, band] = (chances[won > lost].sum() + draw) / (1 + draw)
    # Every round lowers the sum of the two needs.
    for total in range(2, 2 * most + 1):
        reach = min(band, total - 2, 2 * most - total)
        for needed in range((total - reach + 1) // 2, (total + reach) // 2 + 1):
            other, equity = total - needed, 1.0
            for index, chance in enumerate(chances):
                equity -= chance * _leader_equity(table, other - lost[index], needed - won[index])
            table[min(needed, other), band + needed - other] = min(max(equity, 0.0), 1.0)


@compiled
def _look_up(table: np.ndarray, needed: np.ndarray, other: np.ndarray) -> np.ndarray:
    equities = np.empty(len(needed))
    for index in range(len(needed)):
        equities[index] = _leader_equity(table, needed[index], other[index])
    return equities


class MatchEquityTable:
    """Match equities for two equal players, by dynamic programming. It grows when it has to.

    Args:
        outcomes: (29,): the chance of each of MARGINS for the non-dealer of a round.
        length: The tricks in a round that is played to the last card.
    """

    def __init__(self, outcomes: np.ndarray, length: int) -> None:
        won, lost = final_tricks(length)
        possible = (won >= 0) & (lost >= 0) & (won + lost <= length)
        possible &= rules.round_over(won, lost, length)
        chances = outcomes[possible].astype(np.float64)
        self._rounds = chances / chances.sum(), won[possible], lost[possible]
        self._table = np.empty((0, 0), np.float32)

    def __call__(self, needed: np.ndarray, other: np.ndarray, deals_next: np.ndarray) -> np.ndarray:
        """A player's chance of winning the match. The three arguments broadcast together.

        Args:
            needed: The target minus the player's score, which is negative past the target.
            other: The same for the opponent.
            deals_next: Whether the player deals the next round.
        """
        leader, dealer = np.where(deals_next, other, needed), np.where(deals_next, needed, other)
        most = int(max(leader.max(initial=100), dealer.max(initial=100)))
        if most >= len(self._table):
            most = -(-most // 100) * 100
            band = math.ceil(_DECISIVE_LEAD * math.sqrt(most))
            table = np.empty((most + 1, 2 * band + 1), np.float32)
            _fill(table, *self._rounds)
            self._table = table
        equities = _look_up(self._table, leader.ravel(), dealer.ravel()).reshape(leader.shape)
        return np.where(deals_next, 1 - equities, equities)
