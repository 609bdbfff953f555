"""A fast heuristic policy for playouts. It uses only what the mover can see."""

import numpy as np
from numba.extending import register_jitable

from turnover_env import rules
from turnover_env.cards import CLUBS, RANKS, SUITS
from turnover_env.engine.bits import lowest, up_to_highest

_TWOS = sum(1 << (RANKS * suit) for suit in range(SUITS))  # the set of each suit's lowest card


@register_jitable
def _prefer(cards: int, preferred: int) -> int:
    """The members of the set `cards` that are `preferred`, or all of them if there are none."""
    return (cards & preferred) or cards


@register_jitable
def _cheapest(cards: int, tops: int, trumps: int) -> int:
    """The card of lowest rank in the set `cards`. It is a trump only if there is no other card.

    Among equal ranks it prefers one of `tops`, since playing that turns up another card.
    """
    side_cards = cards & ~trumps
    if not side_cards:
        return lowest(cards)
    # Shifting every suit onto the clubs gives the set of ranks.
    two_suits = side_cards | (side_cards >> (2 * RANKS))
    ranks = (two_suits | (two_suits >> RANKS)) & CLUBS
    of_lowest_rank = side_cards & (_TWOS << lowest(ranks))
    return lowest(_prefer(of_lowest_rank, tops))


@register_jitable
def _safe_leads(p: rules.Position, legal: int, variant: int) -> int:
    """The cards of the set `legal` that the opponent's row cannot beat.

    A trump counts only if that row has a trump too.
    """
    trumps = rules.trumps(variant)
    opponent_row = p.playable & ~p.owned & ~p.hands
    row_has_trump = (opponent_row & trumps) != 0
    row_must_follow = (variant & rules.HAND_FOLLOWS) == 0
    safe = 0
    for suit in range(SUITS):
        suit_cards = rules.suit_cards(suit)
        opposing = opponent_row & suit_cards
        # These are bitwise operators, since branches that are hard to predict slow the playouts.
        cannot_trump = ((opposing != 0) & row_must_follow) | (not row_has_trump)
        is_good_suit = row_has_trump if suit_cards & trumps else cannot_trump
        winners = legal & suit_cards & ~up_to_highest(opposing)
        safe |= winners if is_good_suit else 0
    return safe


@register_jitable
def choose(p: rules.Position, variant: int) -> int:
    """Win a trick cheaply if possible, and lead a card that the opponent's row cannot beat."""
    legal = rules.legal_cards(p, variant)
    trumps = rules.trumps(variant)
    is_following = p.count & 1
    if is_following:
        return _cheapest(_prefer(legal, rules.beaters(p.last, variant)), p.tops, trumps)
    safe = _safe_leads(p, legal, variant)
    candidates = _prefer(safe, p.tops) if safe else legal
    return _cheapest(candidates, p.tops, trumps)


@register_jitable
def play_out(p: rules.Position, beneath: np.ndarray, length: int, variant: int) -> int:
    """Seat 0's final margin when both players `choose` from here on."""
    while not rules.round_over(p.tricks0, p.tricks1, length):
        card = choose(p, variant)
        p = rules.play(p, card, np.int64(beneath[card]), variant)
    return p.tricks0 - p.tricks1
