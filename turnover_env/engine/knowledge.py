"""What an observation tells about a deal, and the sampling of the hidden cards.

The observer has seat 0. These functions can be called only from numba code.
"""

from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from turnover_env import rules
from turnover_env.cards import ALL_CARDS, CARDS, NO_CARD, RANKS, SUITS
from turnover_env.engine.bits import any_one, lowest, size
from turnover_env.observation import LAYOUT, TIME_SCALE, TIMES, variant_of

# numba cannot read LAYOUT, so the start of each part that is needed here is a constant.
_HAND = LAYOUT["hand"].start
_ROW = LAYOUT["row"].start
_OPPONENT_ROW = LAYOUT["opponent_row"].start
_COVERING = LAYOUT["covering"].start
_PLAYED = LAYOUT["played"].start
_OPPONENT_PLAYED = LAYOUT["opponent_played"].start
_FROM_HAND = LAYOUT["from_hand"].start
_VOIDS = LAYOUT["voids"].start
_LED_UNCOVERED = LAYOUT["led_uncovered"].start
_TO_MOVE = LAYOUT["to_move"].start
_DEALER = LAYOUT["dealer"].start
_DECK_SUITS = LAYOUT["deck_suits"].start
_DECK_RANKS = LAYOUT["deck_ranks"].start
_PLAYED_AT = LAYOUT["played_at"].start
_TURNED_AT = LAYOUT["turned_at"].start
_TRICKS = LAYOUT["tricks"].start


class Knowledge(NamedTuple):
    """All that the observer knows of a round."""

    position: rules.Position  # without the hidden cards, and with `owned` for seat 0
    unseen: int  # set: face down, or in the opponent's hand
    maybe_secret: int  # set: the unseen cards that the opponent's hand could hold
    secret_size: int  # the number of cards in the opponent's hand
    covers: int  # set: the cards that lie, or lay, on a card still face down
    length: int  # the tricks in a whole round
    variant: int


@register_jitable
def _read_set(observation: np.ndarray, start: int, length: int = CARDS) -> int:
    """The `length` flags of `observation` (D,) from index `start`, as the bits of a set."""
    members = 0
    for index in range(length):
        if observation[start + index]:
            members |= 1 << index
    return members


@register_jitable
def _read_deck(observation: np.ndarray) -> int:
    """The set of all cards in the game of `observation` (D,)."""
    # Every deck has spades and aces, whose flags show the rules instead.
    suits = _read_set(observation, _DECK_SUITS, SUITS) | (1 << (SUITS - 1))
    ranks = _read_set(observation, _DECK_RANKS, RANKS) | (1 << (RANKS - 1))
    deck = 0
    for suit in range(SUITS):
        if (suits >> suit) & 1:
            deck |= ranks << (RANKS * suit)
    return deck


@register_jitable
def _fill_known_piles(beneath: np.ndarray, times: np.ndarray, own: int) -> None:
    """Write each turned card into `beneath` (52,). `own` is the set of the observer's cards."""
    beneath[:] = NO_CARD
    for card in range(CARDS):
        turned_at = np.int64(times[CARDS + card])
        if not turned_at:
            continue
        # It lay under the card that its owner played in the trick that turned it.
        for top in range(CARDS):
            is_in_trick = turned_at - 1 <= times[top] <= turned_at
            if is_in_trick and ((own >> top) & 1) == ((own >> card) & 1):
                beneath[top] = card


@register_jitable
def read(observation: np.ndarray, beneath: np.ndarray, times: np.ndarray) -> Knowledge:
    """Decode `observation` (D,), and write what it shows of `beneath` (52,) and `times` (104,)."""
    hand = _read_set(observation, _HAND)
    row = _read_set(observation, _ROW)
    own_played = _read_set(observation, _PLAYED)
    own = hand | row | own_played
    played = own_played | _read_set(observation, _OPPONENT_PLAYED)
    playable = hand | row | _read_set(observation, _OPPONENT_ROW)
    hands = hand | _read_set(observation, _FROM_HAND)
    tops = (playable | played) & ~hands & ~_read_set(observation, _TURNED_AT)

    for index in range(TIMES):
        times[index] = round(observation[_PLAYED_AT + index] * TIME_SCALE)
    _fill_known_piles(beneath, times, own)
    count = size(played)
    last = 0
    for card in range(CARDS):
        if count and times[card] == count:
            last = card

    dealer = 1 - int(observation[_DEALER])
    mover = 1 - int(observation[_TO_MOVE])
    voids = _read_set(observation, _VOIDS, 2 * SUITS)
    tricks = round(observation[_TRICKS] * rules.TRICKS_TO_WIN)
    other_tricks = count // 2 - tricks
    uncovered = 0  # the observer does not know what the lead uncovered
    position = rules.Position(
        dealer, hands, tops, mover, own, playable, played, count, last, uncovered, voids, tricks,
        other_tricks,
    )  # fmt: skip

    deck = _read_deck(observation)
    unseen = deck ^ playable ^ played
    maybe_secret = unseen & ~rules.void_cards(voids, 1)
    # Both hands were dealt the same number of cards.
    secret_size = size(hands & own) - size(hands & ~own)
    covers = _read_set(observation, _COVERING) | (int(observation[_LED_UNCOVERED]) << last)
    variant = variant_of(observation)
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
    # `known` has the cards of seat 0 in `owned`, where a position has those of the mover.
    owned = (p.owned | own_face_down) ^ (ALL_CARDS * p.mover)
    return rules.Position(
        p.dealer, p.hands | hand, p.tops, p.mover, owned, p.playable | hand, p.played, p.count,
        p.last, uncovered, p.voids, p.tricks0, p.tricks1,
    )  # fmt: skip


@register_jitable
def redeal(
    known: Knowledge, hand: int, beneath: np.ndarray, rng: np.random.Generator
) -> rules.Position:
    """Give the opponent `hand`, and shuffle the other unseen cards into `beneath` (52,)."""
    p = known.position
    undealt = known.unseen ^ hand
    covers = known.covers
    own_face_down = uncovered = 0
    while covers:
        top = lowest(covers)
        card = any_one(undealt, rng)
        covers ^= 1 << top
        undealt ^= 1 << card
        beneath[top] = card
        # The card belongs to the owner of `top`, and it is uncovered if `top` has been led.
        own_face_down |= ((p.owned >> top) & 1) << card
        uncovered |= ((p.played >> top) & 1) << card
    return with_hand(known, hand, own_face_down, uncovered)
