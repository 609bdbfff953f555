"""What an observation tells about a deal, and the sampling of the hidden cards.

The observer has seat 0. These functions can be called only from numba code.
"""

from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from turnover_env import rules
from turnover_env.cards import ALL_CARDS, CARDS, NO_CARD, RANKS, SUITS
from turnover_env.engine.bits import any_one, lowest, size
from turnover_env.observation import LAYOUT, RULE_FLAGS, TIME_SCALE, TIMES, variant_of

(
    _HAND, _ROW, _OPPONENT_ROW, _COVERING, _PLAYED, _OPPONENT_PLAYED, _FROM_HAND, _VOIDS,
    _LED_UNCOVERED, _TO_MOVE, _DEALER, _PLAYED_AT, _TURNED_AT, _TRICKS, _DECK,
) = (
    LAYOUT[name].start
    for name in (
        "hand", "row", "opponent_row", "covering", "played", "opponent_played", "from_hand",
        "voids", "led_uncovered", "to_move", "dealer", "played_at",
        "turned_at", "tricks", "deck_suits",
    )
)  # fmt: skip

_TRUMP_FLAG, _FOLLOW_FLAG = RULE_FLAGS["trump"], RULE_FLAGS["follow"]


class Knowledge(NamedTuple):
    """All that the observer knows of a round."""

    position: rules.Position  # without the hidden cards, and with `owned` for seat 0
    unseen: int  # set
    maybe_secret: int  # set: the unseen cards that the opponent's hand could hold
    secret_size: int
    covers: int  # set: the cards that lie, or lay, on a card still face down
    length: int  # the tricks in a whole round
    variant: int


@register_jitable
def _set(observation: np.ndarray, start: int, length: int = CARDS) -> int:
    members = 0
    for index in range(length):
        if observation[start + index]:
            members |= 1 << index
    return members


@register_jitable
def read(observation: np.ndarray, beneath: np.ndarray, times: np.ndarray) -> Knowledge:
    """Decode `observation` (D,), and write the known parts of `beneath` and `times`."""
    hand, row = _set(observation, _HAND), _set(observation, _ROW)
    own = hand | row | _set(observation, _PLAYED)
    played = _set(observation, _PLAYED) | _set(observation, _OPPONENT_PLAYED)
    playable = hand | row | _set(observation, _OPPONENT_ROW)
    hands = hand | _set(observation, _FROM_HAND)
    tops = (playable | played) & ~hands & ~_set(observation, _TURNED_AT)
    for index in range(TIMES):
        times[index] = round(observation[_PLAYED_AT + index] * TIME_SCALE)
    count, last = size(played), 0
    beneath[:] = NO_CARD
    for card in range(CARDS):
        if count and times[card] == count:
            last = card
        turned = np.int64(times[CARDS + card])
        if turned:
            # It lay under the card that its owner played in the trick that turned it.
            for top in range(CARDS):
                if turned - 1 <= times[top] <= turned and not (own >> top ^ own >> card) & 1:
                    beneath[top] = card

    voids = _set(observation, _VOIDS, 2 * SUITS)
    # Every deck has spades and aces.
    suits = _set(observation, _DECK, SUITS) | 1 << SUITS - 1
    ranks = _set(observation, _DECK + SUITS, RANKS) | 1 << RANKS - 1
    deck = 0
    for suit in range(SUITS):
        if suits >> suit & 1:
            deck |= ranks << RANKS * suit
    unseen = deck ^ playable ^ played
    maybe_secret = unseen & ~rules.void_cards(voids, 1)
    tricks = round(observation[_TRICKS] * rules.TRICKS_TO_WIN)
    position = rules.Position(
        1 - int(observation[_DEALER]), hands, tops, 1 - int(observation[_TO_MOVE]), own, playable,
        played, count, last, 0, voids, tricks, count // 2 - tricks,
    )  # fmt: skip
    covers = _set(observation, _COVERING) | int(observation[_LED_UNCOVERED]) << last
    # Both hands were dealt the same number of cards.
    secret_size = size(hands & own) - size(hands & ~own)
    variant = variant_of(int(observation[_TRUMP_FLAG]), int(observation[_FOLLOW_FLAG]))
    return Knowledge(position, unseen, maybe_secret, secret_size, covers, size(deck) // 2, variant)


@register_jitable
def any_hand(known: Knowledge, rng: np.random.Generator) -> int:
    """A uniformly random hand for the opponent, among those that are possible."""
    hand = 0
    for _ in range(known.secret_size):
        hand |= 1 << any_one(known.maybe_secret & ~hand, rng)
    return hand


@register_jitable
def with_hand(known: Knowledge, hand: int, own_face_down: int, uncovered: int) -> rules.Position:
    """The known position, completed with the given sets of hidden cards."""
    p = known.position
    return rules.Position(
        p.dealer, p.hands | hand, p.tops, p.mover, (p.owned | own_face_down) ^ ALL_CARDS * p.mover,
        p.playable | hand, p.played, p.count, p.last, uncovered, p.voids, p.tricks0, p.tricks1,
    )  # fmt: skip


@register_jitable
def redeal(
    known: Knowledge, hand: int, beneath: np.ndarray, rng: np.random.Generator
) -> rules.Position:
    """Give the opponent `hand`, and shuffle the other unseen cards into `beneath` (52,)."""
    p, pool, covers = known.position, known.unseen ^ hand, known.covers
    own_face_down = uncovered = 0
    while covers:
        top, card = lowest(covers), any_one(pool, rng)
        covers ^= 1 << top
        pool ^= 1 << card
        beneath[top] = card
        own_face_down |= (p.owned >> top & 1) << card
        uncovered |= (p.played >> top & 1) << card
    return with_hand(known, hand, own_face_down, uncovered)
