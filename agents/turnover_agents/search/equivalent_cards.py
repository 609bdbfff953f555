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
def merge_equivalent_cards(observation: np.ndarray, policy: np.ndarray) -> np.ndarray:
    """`policy` (52,), with the probability of equivalent cards moved to the likeliest of them."""
    p = read(observation, np.empty(CARDS, np.int8), np.empty(TIMES, np.uint8)).position
    legal, firsts = rules.legal_cards(p), distinct_cards(p)
    merged, best = np.zeros(CARDS), 0
    for card in range(CARDS):
        if firsts >> card & 1:
            best = card
        if legal >> card & 1:
            if policy[card] > policy[best]:
                merged[card], merged[best] = merged[best], 0.0
                best = card
            merged[best] += policy[card]
    return merged
