"""Cards that play alike: neighbours among a suit's live cards, if both or neither cover one."""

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
    """The legal cards, less each that plays the same as the next live card below it."""
    cards = rest = rules.legal_cards(p)
    live = ALL_CARDS ^ p.played | (p.count & 1) << p.last
    while rest:
        card = lowest(rest)
        rest ^= 1 << card
        above = live & rules.suit_cards(rules.suit_of(card)) & -2 << card
        twin = above & -above & rest
        if twin and bool(twin & p.tops) == bool(p.tops >> card & 1):
            cards ^= twin
    return cards


@compiled
def pool_twins(observation: np.ndarray, policy: np.ndarray) -> np.ndarray:
    """`policy` (52,), with the probability of each run of twins moved to its likeliest card."""
    p = read(observation, np.empty(CARDS, np.int8), np.empty(TIMES, np.uint8)).position
    legal, firsts = rules.legal_cards(p), distinct_cards(p)
    pooled, best = np.zeros(CARDS), 0
    for card in range(CARDS):
        if firsts >> card & 1:
            best = card
        if legal >> card & 1:
            if policy[card] > policy[best]:
                pooled[card], pooled[best] = pooled[best], 0.0
                best = card
            pooled[best] += policy[card]
    return pooled
