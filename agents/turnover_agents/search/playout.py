"""A fast heuristic policy for playouts. It uses only what the mover can see."""

import numpy as np
from numba.extending import register_jitable

from turnover_env import rules
from turnover_env.cards import CLUBS, RANKS, SUITS
from turnover_env.engine.bits import lowest, up_to_highest

_TWOS = sum(1 << RANKS * suit for suit in range(SUITS))


@register_jitable
def _cheapest(cards: int, tops: int, trumps: int) -> int:
    """The card of lowest rank, a trump only if there is no other. Ties prefer one of `tops`."""
    side = cards & ~trumps
    if not side:
        return lowest(cards)
    ranks = side | side >> 2 * RANKS
    equals = side & _TWOS << lowest((ranks | ranks >> RANKS) & CLUBS)
    return lowest(equals & tops or equals)


@register_jitable
def choose(p: rules.Position, variant: int) -> int:
    """Win a trick cheaply if possible, and lead what the opposite row cannot beat."""
    legal, trumps = rules.legal_cards(p, variant), rules.trumps(variant)
    if p.count & 1:
        return _cheapest(legal & rules.beaters(p.last, variant) or legal, p.tops, trumps)
    opposite, safe = p.playable & ~p.owned & ~p.hands, 0
    for suit in range(SUITS):
        cards = rules.suit_cards(suit)
        facing = opposite & cards
        must_follow = facing and not variant & rules.HAND_FOLLOWS
        if facing if cards & trumps else must_follow or not opposite & trumps:
            safe |= legal & cards & ~up_to_highest(facing)
    return _cheapest(safe & p.tops or safe or legal, p.tops, trumps)


@register_jitable
def play_out(p: rules.Position, beneath: np.ndarray, length: int, variant: int) -> int:
    """Seat 0's final margin when both players `choose` from here on."""
    while not rules.round_over(p.tricks0, p.tricks1, length):
        card = choose(p, variant)
        p = rules.play(p, card, np.int64(beneath[card]), variant)
    return p.tricks0 - p.tricks1
