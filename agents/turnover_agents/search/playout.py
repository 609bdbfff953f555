"""A fast heuristic policy for playouts. It uses only what the mover can see."""

import numpy as np
from numba.extending import register_jitable

from turnover_env import rules
from turnover_env.cards import CLUBS, RANKS, SPADES, TRUMP
from turnover_env.engine.bits import lowest, up_to_highest

_SIDE_TWOS = 1 | 1 << RANKS | 1 << 2 * RANKS


@register_jitable
def _cheapest(cards: int, tops: int) -> int:
    """The card of lowest rank, a trump only if there is no other. Ties prefer one of `tops`."""
    side = cards & ~SPADES
    if not side:
        return lowest(cards)
    equals = side & _SIDE_TWOS << lowest((side | side >> RANKS | side >> 2 * RANKS) & CLUBS)
    return lowest(equals & tops or equals)


@register_jitable
def choose(p: rules.Position) -> int:
    """Win a trick cheaply if possible, and lead what the opposite row cannot beat."""
    legal = rules.legal_cards(p)
    if p.count & 1:
        return _cheapest(legal & rules.beaters(p.last) or legal, p.tops)
    opposite, safe = p.playable & ~p.owned & ~p.hands, 0
    for suit in range(TRUMP + 1):
        facing = opposite & rules.suit_cards(suit)
        if facing or (suit != TRUMP and not opposite & SPADES):
            safe |= legal & rules.suit_cards(suit) & ~up_to_highest(facing)
    return _cheapest(safe & p.tops or safe or legal, p.tops)


@register_jitable
def play_out(p: rules.Position, beneath: np.ndarray, length: int) -> int:
    """Seat 0's final margin when both players `choose` from here on."""
    while not rules.round_over(p.tricks0, p.tricks1, length):
        card = choose(p)
        p = rules.play(p, card, np.int64(beneath[card]))
    return p.tricks0 - p.tricks1
