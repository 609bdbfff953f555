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

_ONLY_NO_CARD = 1 << NO_CARD  # the set of possibilities where no card is turned
# The first hand gets this many shares of the budget, since some hands take more work than others.
_FIRST_HAND_SHARES = 2


@register_jitable
def _with_cards_beneath(p: rules.Position, under_lead: int, under_reply: int) -> rules.Position:
    """A follower's position, given the card (or NO_CARD) under the lead and that under the reply.

    A face-down card has no owner until it is drawn, so this also gives each to its player.
    """
    leaders_card = (1 << under_lead) & ALL_CARDS
    followers_card = (1 << under_reply) & ALL_CARDS
    owned = (p.owned & ~leaders_card) | followers_card
    return rules.Position(
        p.dealer, p.hands, p.tops, p.mover, owned, p.playable,
        p.played, p.count, p.last, leaders_card, p.voids, p.tricks0, p.tricks1,
    )  # fmt: skip


@register_jitable
def _turnable(p: rules.Position, top: int, face_down: int) -> int:
    """The set of cards that the next play could turn up from under `top`, a card of this trick."""
    # Cards are turned only when a reply completes the trick.
    is_following = p.count & 1
    covers_a_card = (p.tops >> top) & 1
    return face_down if is_following and covers_a_card else _ONLY_NO_CARD


@compiled
def _value(
    p: rules.Position,
    card: int,
    face_down: int,
    alpha: float,
    beta: float,
    budget: np.ndarray,
    length: int,
    variant: int,
    utility: np.ndarray,
) -> float:
    """Seat 0's expected `utility` after `card`, by expectiminimax with alpha-beta pruning.

    The result is exact if it lies between `alpha` and `beta`. `face_down` is a set of cards. Each
    position visited subtracts 1 from `budget` (1,), and the result is invalid once that is below 0.
    """
    total = 0.0
    outcomes = 0
    # The two loops average over the cards that could lie under the lead and under the reply.
    lead_options = _turnable(p, p.last, face_down)
    while lead_options:
        under_lead = lowest(lead_options)
        lead_options ^= 1 << under_lead
        reply_options = _turnable(p, card, face_down & ~(1 << under_lead))
        while reply_options:
            under_reply = lowest(reply_options)
            reply_options ^= 1 << under_reply
            outcomes += 1
            budget[0] -= 1
            before = _with_cards_beneath(p, under_lead, under_reply)
            after = rules.play(before, card, under_reply, variant)
            if rules.round_over(after.tricks0, after.tricks1, length) or budget[0] < 0:
                total += utility[rules.TRICKS_TO_WIN + after.tricks0 - after.tricks1]
                continue

            # Alpha and beta bound the average, so they apply to an outcome only if it is certain.
            is_certain = outcomes == 1 and not (lead_options or reply_options)
            low, high = (alpha, beta) if is_certain else (-np.inf, np.inf)
            still_face_down = face_down & ~after.playable
            next_cards = distinct_cards(after, 0, variant)
            # Seat 0 maximizes, and seat 1 minimizes.
            while next_cards and low < high:
                next_card = lowest(next_cards)
                next_cards ^= 1 << next_card
                value = _value(
                    after, next_card, still_face_down, low, high, budget, length, variant, utility
                )
                if after.mover == 1:
                    high = min(high, value)
                else:
                    low = max(low, value)
            total += high if after.mover == 1 else low
    return total / outcomes


@compiled
def solve(
    observation: np.ndarray,
    cards: np.ndarray,
    hands: np.ndarray,
    utility: np.ndarray,
    max_positions: int,
) -> np.ndarray:
    """The observer's expected utility (K, C) for the opponent's `hands` (K,) and `cards` (C,).

    The observer is to move. `utility` (29,) is indexed by final margin from -14 to 14, and the
    opponent minimizes it. The result is empty if it would take more than about `max_positions`.
    """
    known = read(observation, np.empty(CARDS, np.int8), np.empty(TIMES, np.uint8))
    values = np.empty((len(hands), len(cards)))
    budget = np.zeros(1, np.int64)
    for row, hand in enumerate(hands):
        p = with_hand(known, hand, 0, 0)
        face_down = known.unseen ^ hand
        # The budget is granted hand by hand, so that an ending that is too large is given up early.
        shares = min(len(hands), _FIRST_HAND_SHARES) if row == 0 else 1
        budget[0] += shares * (max_positions // len(hands))
        for column, card in enumerate(cards):
            values[row, column] = _value(
                p, card, face_down, -np.inf, np.inf, budget, known.length, known.variant, utility
            )
        if budget[0] < 0:
            return values[:0]
    return values
