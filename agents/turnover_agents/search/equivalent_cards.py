"""Equivalent cards, of which search needs to try only one."""

import numpy as np

from turnover_env import rules
from turnover_env.cards import CARDS
from turnover_env.engine.jit import compiled
from turnover_env.engine.knowledge import read
from turnover_env.engine.position_kernels import distinct_cards
from turnover_env.observation import TIMES


@compiled
def representatives(rows: np.ndarray, policy: np.ndarray, by_secrecy: bool = False) -> np.ndarray:
    """For each legal card, the likeliest card that is equivalent to it, int64 (N, 52).

    `rows` (N, D) are observations, and `policy` is (N, 52). An illegal card stands for itself.
    With `by_secrecy`, a card in the hand differs from one in the row.
    """
    found = np.empty((len(rows), CARDS), np.int64)
    beneath, times = np.empty(CARDS, np.int8), np.empty(TIMES, np.uint8)
    best = np.empty(CARDS, np.int64)  # by the lowest card of each group
    for row in range(len(rows)):
        known = read(rows[row], beneath, times)
        p = known.position
        legal = rules.legal_cards(p, known.variant)
        firsts = distinct_cards(p, p.hands * by_secrecy, known.variant)
        first = 0
        for card in range(CARDS):
            found[row, card] = best[card] = card
            if firsts >> card & 1:
                first = card
            if legal >> card & 1:
                found[row, card] = first
                if policy[row, card] > policy[row, best[first]]:
                    best[first] = card
        for card in range(CARDS):
            found[row, card] = best[found[row, card]]
    return found
