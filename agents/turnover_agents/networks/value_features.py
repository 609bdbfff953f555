"""What a `ValueNetwork` reads of a position between tricks, from the leader's side.

A position has five keys: one for each suit, and one for the round. A trick changes few of them, so
each distinct key is encoded only once in a batch. A key stands for a list of one-hot features.
"""

from typing import Any, NamedTuple

import numpy as np

from turnover_env import rules
from turnover_env.cards import ALL_CARDS, CLUBS, RANKS, SUITS
from turnover_env.engine.bits import size
from turnover_env.engine.jit import compiled
from turnover_env.engine.numba_kernels import position_at
from turnover_env.engine.position_kernels import waiting_to_turn

# A playable card is the leader's or the other's, and covers a card or not. A fifth kind is face
# down.
_PLAYABLE_KINDS, _FACE_DOWN = 4, 4
_LENGTHS_COUNTED = 8
_SUIT_PARTS = (
    5 * RANKS,  # the kind in each slot among the live cards
    _PLAYABLE_KINDS * RANKS,  # the kinds of the playable cards, from the top
    _PLAYABLE_KINDS * RANKS,  # the same from the bottom
    _LENGTHS_COUNTED**2,  # both players' lengths
    *[RANKS + 1] * 3,  # the face-down cards, and each player's cards that cover one
    2 * RANKS,  # a secret card's owner, and its place from the top
    2 * _LENGTHS_COUNTED,  # a secret card's owner, and the length of the suit in that row
)
_SLOTS, _FROM_TOP, _FROM_BOTTOM, _LENGTHS, _HIDDEN, _COVERS, _OTHER_COVERS, SECRETS, _BESIDE = (
    np.cumsum([0, *_SUIT_PARTS[:-1]]).tolist()
)
SUIT_FEATURES = sum(_SUIT_PARTS)
_VARIANT_SHIFT = 4 * RANKS  # a suit's key has four sets of ranks, and then the rules' variant
# A round's key has digits of 4 bits. The first six are features: for each player, the tricks still
# needed, the cards about to be turned, and the face-down cards. Then come each one's secret cards,
# a digit that is 1 once the round is over, one that is 1 if its length is odd, and the variant.
ROUND_DIGITS, FEATURE_DIGITS = 11, 6
ROUND_FEATURES = 16 * FEATURE_DIGITS


class RoundDigits(NamedTuple):
    """The digits (N,) of round keys. A name with `other_` is the follower's."""

    needed: Any
    other_needed: Any
    turning: Any
    other_turning: Any
    face_down: Any
    other_face_down: Any
    secrets: Any
    other_secrets: Any
    is_over: Any
    is_odd: Any
    variant: Any


@compiled
def keys_of(fields: np.ndarray, deck: int, length: int, variant: int) -> np.ndarray:
    """The keys, int64 (N, 5), of the positions `fields` (F, N)."""
    keys = np.empty((fields.shape[1], SUITS + 1), np.int64)
    for game in range(len(keys)):
        p = position_at(fields, game)
        own, other, face_down = p.owned, p.owned ^ ALL_CARDS, deck & ~(p.playable | p.played)
        secret = p.playable & p.hands
        sets = p.playable & own, p.playable & other, p.playable & p.tops, face_down | secret
        for suit in range(SUITS):
            key = variant << _VARIANT_SHIFT
            for index in range(len(sets)):
                key |= (sets[index] >> RANKS * suit & CLUBS) << RANKS * index
            keys[game, suit] = key
        tricks, other_tricks = (p.tricks1, p.tricks0) if p.mover else (p.tricks0, p.tricks1)
        digits = (
            rules.majority(length) - tricks, rules.majority(length) - other_tricks,
            waiting_to_turn(p, deck, own), waiting_to_turn(p, deck, other),
            size(face_down & own), size(face_down & other),
            size(secret & own), size(secret & other),
            1 if rules.round_over(tricks, other_tricks, length) else 0, length % 2, variant,
        )  # fmt: skip
        key = 0
        for index in range(len(digits)):
            key |= digits[index] << 4 * index
        keys[game, SUITS] = key
    return keys


@compiled
def distinct(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values (U,) of `keys` (M,), and each key's index (M,) among them."""
    bits = 1
    while 1 << bits < 2 * len(keys):
        bits += 1
    slots, last = np.full(1 << bits, -1, np.int32), (1 << bits) - 1
    values, indices, count = np.empty_like(keys), np.empty_like(keys), 0
    for index, key in enumerate(keys):
        slot = key * 0x5851F42D4C957F2D >> 64 - bits & last
        while slots[slot] >= 0 and values[slots[slot]] != key:
            slot = slot + 1 & last
        if slots[slot] < 0:
            slots[slot], values[count] = count, key
            count += 1
        indices[index] = slots[slot]
    return values[:count], indices


@compiled
def packed(keys: np.ndarray) -> np.ndarray:
    """The suits `keys` (U,) without the gaps of played cards, so that more of them are equal."""
    column = 1 | 1 << RANKS | 1 << 2 * RANKS | 1 << 3 * RANKS  # one rank's bits
    found = np.empty_like(keys)
    for index, key in enumerate(keys):
        result = 0
        for rank in range(RANKS - 1, -1, -1):
            card = key >> rank & column
            result = result << (card != 0) | card
        found[index] = result | key >> _VARIANT_SHIFT << _VARIANT_SHIFT
    return found


@compiled
def suit_features(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The features of the suits `keys` (U,) in one list, and where each suit's begin (U,).

    Each variant has its own range of `SUIT_FEATURES` numbers.
    """
    features, starts = np.empty(len(keys) * (5 * RANKS + 4), np.int64), np.empty_like(keys)
    end, longest = 0, _LENGTHS_COUNTED - 1
    for index, key in enumerate(keys):
        own, other = key & CLUBS, key >> RANKS & CLUBS
        covers, unseen = key >> 2 * RANKS & CLUBS, key >> 3 * RANKS & CLUBS
        starts[index], slot, above, below = end, 0, 0, size(own | other)
        for rank in range(RANKS - 1, -1, -1):
            if (own | other) >> rank & 1:
                owner, below = other >> rank & 1, below - 1
                kind = 2 * owner + (covers >> rank & 1)
                features[end] = _SLOTS + 5 * slot + kind
                features[end + 1] = _FROM_TOP + _PLAYABLE_KINDS * above + kind
                features[end + 2] = _FROM_BOTTOM + _PLAYABLE_KINDS * below + kind
                if unseen >> rank & 1:
                    row = size((other if owner else own) & ~unseen)
                    features[end + 3] = SECRETS + 2 * above + owner
                    features[end + 4] = _BESIDE + 2 * min(row, longest) + owner
                    end += 2
                end, slot, above = end + 3, slot + 1, above + 1
            elif unseen >> rank & 1:
                features[end] = _SLOTS + 5 * slot + _FACE_DOWN
                end, slot = end + 1, slot + 1
        lengths = min(size(own), longest) * _LENGTHS_COUNTED + min(size(other), longest)
        features[end] = _LENGTHS + lengths
        features[end + 1] = _HIDDEN + size(unseen & ~(own | other))
        features[end + 2] = _COVERS + size(own & covers)
        features[end + 3] = _OTHER_COVERS + size(other & covers)
        end += 4
        for place in range(starts[index], end):
            features[place] += SUIT_FEATURES * (key >> _VARIANT_SHIFT)
    return features[:end], starts


@compiled
def highest_of_each(values: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """For each of `count` groups, the index of its first highest of `values` (M,)."""
    best = np.full(count, -1)
    for index, group in enumerate(groups):
        if best[group] < 0 or values[index] > values[best[group]]:
            best[group] = index
    return best
