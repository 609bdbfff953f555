"""Exact values of endings in which both hands are known and the face-down cards are chance.

Solving one sampled deal would let both players plan around cards that neither can see. Here a
face-down card is drawn only when it is turned.
"""

import numpy as np
from numba.extending import register_jitable

from turnover_env import rules
from turnover_env.cards import ALL_CARDS, CARDS, NO_CARD
from turnover_env.engine.bits import lowest
from turnover_env.engine.jit import compiled
from turnover_env.engine.knowledge import read, with_hand
from turnover_env.engine.position_kernels import distinct_cards
from turnover_env.observation import TIMES

_NO_CARD_TURNED = 1 << NO_CARD  # a set with one outcome
_FIRST_SHARES = 2  # a reserve, since hands differ in the positions that they take


@register_jitable
def _with_cards_beneath(p: rules.Position, under_lead: int, under_reply: int) -> rules.Position:
    """A follower's position, with these cards (or NO_CARD) found under the trick's two."""
    first, second = 1 << under_lead & ALL_CARDS, 1 << under_reply & ALL_CARDS
    return rules.Position(
        p.dealer, p.hands, p.tops, p.mover, p.owned & ~first | second, p.playable,
        p.played, p.count, p.last, first, p.voids, p.tricks0, p.tricks1,
    )  # fmt: skip


@register_jitable
def _turnable(p: rules.Position, top: int, pool: int) -> int:
    """The cards of `pool` that the mover's play could turn up from under `top`."""
    return pool if p.count & p.tops >> top & 1 else _NO_CARD_TURNED


@compiled
def _value(
    p: rules.Position,
    card: int,
    pool: int,
    alpha: float,
    beta: float,
    budget: np.ndarray,
    length: int,
    variant: int,
    utility: np.ndarray,
) -> float:
    """Seat 0's expected `utility` after `card`, if that lies between `alpha` and `beta`.

    `pool` is the set of face-down cards. Each position visited subtracts 1 from `budget` (1,).
    The value is invalid once that is below zero.
    """
    total, outcomes = 0.0, 0
    firsts = _turnable(p, p.last, pool)
    while firsts:
        first = lowest(firsts)
        firsts ^= 1 << first
        seconds = _turnable(p, card, pool & ~(1 << first))
        while seconds:
            second = lowest(seconds)
            seconds ^= 1 << second
            outcomes += 1
            budget[0] -= 1
            after = rules.play(_with_cards_beneath(p, first, second), card, second, variant)
            if rules.round_over(after.tricks0, after.tricks1, length) or budget[0] < 0:
                total += utility[rules.TRICKS_TO_WIN + after.tricks0 - after.tricks1]
                continue
            # Alpha and beta bound the average, so they hold only if there is one outcome.
            certain = outcomes == 1 and not (firsts or seconds)
            low, high = (alpha, beta) if certain else (-np.inf, np.inf)
            cards, left = distinct_cards(after, 0, variant), pool & ~after.playable
            while cards and low < high:
                option = lowest(cards)
                cards ^= 1 << option
                value = _value(after, option, left, low, high, budget, length, variant, utility)
                if after.mover:
                    high = min(high, value)
                else:
                    low = max(low, value)
            total += high if after.mover else low
    return total / outcomes


@compiled
def solve(
    observation: np.ndarray,
    cards: np.ndarray,
    hands: np.ndarray,
    utility: np.ndarray,
    positions: int,
) -> np.ndarray:
    """The observer's expected utility (K, C) for the opponent's `hands` (K,) and `cards` (C,).

    The observer is to move. `utility` (29,) is by final margin from -14 to 14, and the opponent
    minimizes it. The result is empty if it would take more than about `positions` positions.
    """
    known = read(observation, np.empty(CARDS, np.int8), np.empty(TIMES, np.uint8))
    values, budget = np.empty((len(hands), len(cards))), np.zeros(1, np.int64)
    for index, hand in enumerate(hands):
        p, pool = with_hand(known, hand, 0, 0), known.unseen ^ hand
        # Each hand adds its share, so an ending that is too large is given up at the first hand.
        budget[0] += positions // len(hands) * (1 if index else min(len(hands), _FIRST_SHARES))
        for place, card in enumerate(cards):
            values[index, place] = _value(
                p, card, pool, -np.inf, np.inf, budget, known.length, known.variant, utility
            )
        if budget[0] < 0:
            return values[:0]
    return values
