"""The layout of an observation, and the functions that compute its parts.

An observation has three parts: flags, each 0 or 1; times, which are the same for both seats; and
eight scalars. The flags fill whole 64-bit words, which the batch kernels rely on.
"""

from types import MappingProxyType
from typing import Any

import numpy as np
from gymnasium import spaces

from turnover_env import rules, step
from turnover_env.cards import ALL_CARDS, CARDS, RANKS, SUITS, Ints, card_masks
from turnover_env.options import VARIANT_FLAGS

OBSERVATION_VERSION = 2
"""The version of the layout. Checkpoints and datasets store it."""

_PLANES = (
    "hand", "row", "opponent_row", "covering", "led", "played", "opponent_played", "from_hand",
)  # fmt: skip
_SIZES = {
    **dict.fromkeys(_PLANES, CARDS),
    "voids": SUITS,
    "opponent_voids": SUITS,
    "opponent_hand_size": 3,  # none, one, and two or more
    "following": 1,
    "led_uncovered": 1,
    "to_move": 1,
    "dealer": 1,
    "deck_suits": SUITS,
    "deck_ranks": RANKS,
    "played_at": CARDS,
    "turned_at": CARDS,
    "cards_played": 1,
    "tricks": 1,
    "opponent_tricks": 1,
    "tricks_needed": 1,
    "opponent_tricks_needed": 1,
    "match": 1,
    "points_needed": 1,
    "opponent_points_needed": 1,
}


def _consecutive_slices(sizes: dict[str, int]) -> dict[str, slice]:
    slices = {}
    start = 0
    for name, size in sizes.items():
        slices[name] = slice(start, start + size)
        start += size
    return slices


LAYOUT = MappingProxyType(_consecutive_slices(_SIZES))
"""The slice of each part of an observation, by name."""
RULE_FLAGS = MappingProxyType(
    {"trump": LAYOUT["deck_suits"].stop - 1, "follow": LAYOUT["deck_ranks"].stop - 1}
)
"""For each rule option, the index of the flag that is 1 if it has its standard value.

Every deck has spades and aces, so the last flags of `deck_suits` and `deck_ranks` are free.
"""
# numba cannot read a dict, so this pairs each of those indices with its flag in `rules`.
_VARIANT_FLAG_AT = tuple((index, VARIANT_FLAGS[name]) for name, index in RULE_FLAGS.items())
OBSERVATION_SIZE = sum(_SIZES.values())
"""The length of an observation."""
STATE_SIZE = OBSERVATION_SIZE + 4 * CARDS
"""The length of the global state, which includes the hidden cards."""
FLAGS = LAYOUT["played_at"].start  # the number of flags
TIMES = 2 * CARDS  # when each card was played, and then when each was turned
TIME_SCALE = 64  # a power of two, so that every time is exact in float32
POINTS_SCALE = 100

# The flags that are not about single cards share one integer. These are their first bits in it.
_FIRST_OTHER_FLAG = LAYOUT["voids"].start
_HAND_SIZE = LAYOUT["opponent_hand_size"].start - _FIRST_OTHER_FLAG
_FOLLOWING = LAYOUT["following"].start - _FIRST_OTHER_FLAG
_LED_UNCOVERED = LAYOUT["led_uncovered"].start - _FIRST_OTHER_FLAG
_TO_MOVE = LAYOUT["to_move"].start - _FIRST_OTHER_FLAG
_DEALER = LAYOUT["dealer"].start - _FIRST_OTHER_FLAG
_DECK = LAYOUT["deck_suits"].start - _FIRST_OTHER_FLAG


def any_of(cards: Ints) -> Ints:
    """1 if the set has a card, else 0."""
    return (-cards >> 63) & 1


def flags(p: rules.Position, seat: Ints, live: Ints, deck_flags: int) -> tuple[Ints, ...]:
    """The flags that `seat` sees, as bit sets: eight sets of cards, then one for all other flags.

    `live` is 1 until the episode ends, and 0 after. `deck_flags` is `Setup.flags`.
    """
    waiting = seat ^ p.mover
    own = p.owned ^ (ALL_CARDS * waiting)
    following = p.count & 1
    in_hands = p.playable & p.hands
    in_rows = p.playable ^ in_hands
    hand = in_hands & own
    row = in_rows & own
    played = p.played & own
    other_hand = in_hands ^ hand
    # 0, 1, or 2 for two or more cards. `x & (x - 1)` is the set `x` without its lowest card.
    other_hand_size = any_of(other_hand) + any_of(other_hand & (other_hand - 1))
    # The product repeats the byte of voids, so the shift rotates the observer's bits to the front.
    voids = ((p.voids * 0x101) >> (SUITS * seat)) & 0xFF
    other_flags = (
        voids
        | ((1 << _HAND_SIZE) << other_hand_size)
        | (following << _FOLLOWING)
        | (any_of(p.uncovered) << _LED_UNCOVERED)
        | ((live & ~waiting) << _TO_MOVE)
        | ((seat ^ p.dealer ^ 1) << _DEALER)
        | (deck_flags << _DECK)
    )
    return (
        hand,
        row,
        in_rows ^ row,  # opponent_row
        in_rows & p.tops,  # covering
        following << p.last,  # led
        played,
        p.played ^ played,  # opponent_played
        p.played & p.hands,  # from_hand
        other_flags,
    )


def variant_of(values: Any) -> Ints:
    """The variant of the rules that an observation (D,) shows, or each column of (D, N)."""
    variant = rules.STANDARD
    for index, flag in _VARIANT_FLAG_AT:
        variant = variant + flag * (values[index] == 0)
    return variant


def variants(observations: np.ndarray) -> np.ndarray:
    """The variant of the rules, int64 (N,), in each of `observations` (N, D)."""
    return variant_of(observations.T)


def time_of(count: Ints) -> Ints:
    """The observation's value for an event that happened with the round's `count`-th card."""
    return count / TIME_SCALE


def encode_points(points_needed: Ints) -> Ints:
    """The points needed as a value in [0, 1). The scale does not depend on the target."""
    return points_needed / (points_needed + POINTS_SCALE)


def decode_points(value: Ints) -> Ints:
    """The inverse of `encode_points`."""
    return np.round(POINTS_SCALE * value / (1 - value)).astype(np.int64)


def scalars(
    p: rules.Position, seat: Ints, score: Ints, other_score: Ints, target: Ints, length: int
) -> tuple[Ints, ...]:
    """The eight scalars that `seat` sees. `score` is its own, and `target` is 0 outside a match."""
    tricks = p.tricks0 + (p.tricks1 - p.tricks0) * seat
    other_tricks = (p.count >> 1) - tricks
    to_win = rules.majority(length)
    return (
        time_of(p.count),
        tricks / rules.TRICKS_TO_WIN,
        other_tricks / rules.TRICKS_TO_WIN,
        (to_win - tricks) / rules.TRICKS_TO_WIN,
        (to_win - other_tricks) / rules.TRICKS_TO_WIN,
        (target > 0) * 1.0,
        encode_points(step.points_needed(score, target)),
        encode_points(step.points_needed(other_score, target)),
    )


def hidden_sets(p: rules.Position, seat: Ints, deck: int) -> list[Ints]:
    """The sets that `seat` cannot see: the other hand, its own face-down cards and the other's."""
    own = rules.dealt_to(p, seat)
    face_down = deck ^ p.playable ^ p.played
    return [p.playable & p.hands & ~own, face_down & own, face_down & ~own]


def hidden_cards(p: rules.Position, seat: Ints, deck: int) -> np.ndarray:
    """The `hidden_sets` of N games with the set of cards `deck`, as masks, int8 (N, 3, 52)."""
    sets = np.stack(hidden_sets(p, seat, deck), axis=1)
    return card_masks(sets.ravel()).reshape(-1, 3, CARDS)


def encode_piles(beneath: Ints) -> Ints:
    """The card dealt under each card as (card + 1) / 52, or 0 if there is none."""
    return (beneath + 1) % (CARDS + 1) / CARDS


def states(
    observations: np.ndarray, p: rules.Position, beneath: np.ndarray, deck: int
) -> np.ndarray:
    """The full states, float32 (N, S): seat 0's `observations` (N, D), then the hidden cards.

    `p` holds arrays (N,), and `beneath` (N, 52) is the card dealt under each card.
    """
    hidden = hidden_cards(p, 0, deck).reshape(-1, 3 * CARDS)
    return np.concatenate([observations, hidden, encode_piles(beneath)], axis=1, dtype=np.float32)


def observation_space(*, flat: bool = False) -> Any:
    """The space of one player's observation: a dict with the mask, or with `flat` the array."""
    array = spaces.Box(0, 1, (OBSERVATION_SIZE,), np.float32)
    mask = spaces.Box(0, 1, (CARDS,), np.int8)
    return array if flat else spaces.Dict(observation=array, action_mask=mask)
