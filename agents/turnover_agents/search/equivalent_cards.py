"""Equivalent cards, of which search needs to try only one.

Two of the mover's cards are equivalent if they have the same suit, no card still in play ranks
between them, and both or neither cover a face-down card.
"""

import numpy as np
from numba.extending import register_jitable

from turnover_env import rules
from turnover_env.cards import ALL_CARDS, CARDS
from turnover_env.engine.bits import lowest
from turnover_env.engine.jit import compiled
from turnover_env.engine.knowledge import read
from turnover_env.observation import TIMES


@register_jitable
def distinct_cards(p: rules.Position) -> int:
    """The legal cards, with only the lowest of each group of equivalent cards."""
    cards = rest = rules.legal_cards(p)
    in_play = ALL_CARDS ^ p.played | (p.count & 1) << p.last
    while rest:
        card = lowest(rest)
        rest ^= 1 << card
        above = in_play & rules.suit_cards(rules.suit_of(card)) & -2 << card
        next_up = above & -above & rest
        if next_up and bool(next_up & p.tops) == bool(p.tops >> card & 1):
            cards ^= next_up
    return cards


@compiled
def representatives(rows: np.ndarray, policy: np.ndarray) -> np.ndarray:
    """For each legal card, the likeliest card that is equivalent to it, int64 (N, 52).

    `rows` (N, D) are observations, and `policy` is (N, 52). An illegal card stands for itself.
    """
    found = np.empty((len(rows), CARDS), np.int64)
    beneath, times = np.empty(CARDS, np.int8), np.empty(TIMES, np.uint8)
    for row in range(len(rows)):
        p = read(rows[row], beneath, times).position
        legal, firsts = rules.legal_cards(p), distinct_cards(p)
        best, first = np.arange(CARDS), 0  # by the lowest card of each group
        for card in range(CARDS):
            found[row, card] = card
            if firsts >> card & 1:
                first = card
            if legal >> card & 1:
                found[row, card] = first
                if policy[row, card] > policy[row, best[first]]:
                    best[first] = card
        for card in range(CARDS):
            found[row, card] = best[found[row, card]]
    return found
