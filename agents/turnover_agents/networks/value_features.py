"""The input features of `ValueNetwork`, for positions between tricks, from the leader's side.

A position is summarized in five integer keys: one for each suit, and one for the round. A trick
changes few of them, so many keys in a batch are equal, and each distinct key is encoded only once.
A key expands to the indices of the one-hot features that are 1.

A suit's key has four sets of ranks, of 13 bits each, and then the variant. From the lowest bits,
the sets are the leader's playable cards, the follower's playable cards, the playable cards that
cover another, and the concealed cards. Those are the face-down cards and the secret cards, which
are the ones in a hand.

A round's key has a hexadecimal digit for each field of `RoundDigits`, with the first one lowest.
"""

from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from turnover_env import rules
from turnover_env.cards import ALL_CARDS, CLUBS, RANKS, SUITS
from turnover_env.engine.bits import size
from turnover_env.engine.jit import compiled
from turnover_env.engine.numba_kernels import position_at
from turnover_env.engine.position_kernels import waiting_to_turn

_VARIANT_SHIFT = 4 * RANKS
_ONE_RANK = sum(1 << (RANKS * index) for index in range(4))  # the lowest rank in all four sets

# A playable card's kind is 2 if it is the follower's, plus 1 if it covers a card.
_PLAYABLE_KINDS = 4
_FACE_DOWN = 4
_KINDS = 5
_LENGTH_VALUES = 8  # Suits of seven or more cards count as equally long.

# The groups of a suit's one-hot features, in order, with the size of each.
_GROUP_SIZES = {
    "slots": _KINDS * RANKS,  # the kind of each card in play, counted from the top
    "from_top": _PLAYABLE_KINDS * RANKS,  # the kind of each playable card, counted from the top
    "from_bottom": _PLAYABLE_KINDS * RANKS,  # the same, counted from the bottom
    "lengths": _LENGTH_VALUES**2,  # both players' numbers of playable cards
    "face_down": RANKS + 1,  # the number of face-down cards
    "covering": RANKS + 1,  # the number of the leader's cards that cover one
    "other_covering": RANKS + 1,  # the same for the follower
    "secrets": 2 * RANKS,  # a secret card's owner, and its place among the playable cards
    "secret_rows": 2 * _LENGTH_VALUES,  # a secret card's owner, and the suit's length in that row
}
_GROUP_STARTS = dict(zip(_GROUP_SIZES, accumulate(_GROUP_SIZES.values(), initial=0), strict=False))
# These are constants because numba cannot read a global dict.
_SLOTS = _GROUP_STARTS["slots"]
_FROM_TOP = _GROUP_STARTS["from_top"]
_FROM_BOTTOM = _GROUP_STARTS["from_bottom"]
_LENGTHS = _GROUP_STARTS["lengths"]
_FACE_DOWN_COUNT = _GROUP_STARTS["face_down"]
_COVERING = _GROUP_STARTS["covering"]
_OTHER_COVERING = _GROUP_STARTS["other_covering"]
SECRETS = _GROUP_STARTS["secrets"]  # All features from here on describe secret cards.
_SECRET_ROWS = _GROUP_STARTS["secret_rows"]
SUIT_FEATURES = sum(_GROUP_SIZES.values())
_MAX_ACTIVE_FEATURES = 5 * RANKS + 4  # up to five for each card, and four for the whole suit

_FEATURE_DIGITS = 6  # The first six digits of a round's key are one-hot features.
ROUND_FEATURES = 16 * _FEATURE_DIGITS
_HASH_MULTIPLIER = 0x5851F42D4C957F2D


class RoundDigits(NamedTuple):
    """The digits of N round keys, as arrays or tensors (N,). `other_` marks the follower's."""

    needed: Any  # the tricks still needed to win the round
    other_needed: Any
    turning: Any  # the cards that are uncovered and about to be turned
    other_turning: Any
    face_down: Any  # the number of face-down cards
    other_face_down: Any
    secrets: Any  # the number of cards in the hand
    other_secrets: Any
    is_over: Any
    is_odd: Any  # 1 if a round that is played to the last card has an odd number of tricks
    variant: Any


@compiled
def keys_of(fields: np.ndarray, deck: int, length: int, variant: int) -> np.ndarray:
    """The keys, int64 (N, 5), of the positions `fields` (F, N) in rounds of `length` tricks."""
    keys = np.empty((fields.shape[1], SUITS + 1), np.int64)
    for game in range(len(keys)):
        p = position_at(fields, game)
        own, other = p.owned, p.owned ^ ALL_CARDS
        face_down = deck & ~(p.playable | p.played)
        secret = p.playable & p.hands
        sets = p.playable & own, p.playable & other, p.playable & p.tops, face_down | secret
        for suit in range(SUITS):
            key = variant << _VARIANT_SHIFT
            for index in range(len(sets)):
                ranks = (sets[index] >> (RANKS * suit)) & CLUBS
                key |= ranks << (RANKS * index)
            keys[game, suit] = key

        tricks, other_tricks = (p.tricks1, p.tricks0) if p.mover else (p.tricks0, p.tricks1)
        digits = RoundDigits(
            needed=rules.majority(length) - tricks,
            other_needed=rules.majority(length) - other_tricks,
            turning=waiting_to_turn(p, deck, own),
            other_turning=waiting_to_turn(p, deck, other),
            face_down=size(face_down & own),
            other_face_down=size(face_down & other),
            secrets=size(secret & own),
            other_secrets=size(secret & other),
            is_over=1 if rules.round_over(tricks, other_tricks, length) else 0,
            is_odd=length % 2,
            variant=variant,
        )
        key = 0
        for index in range(len(digits)):
            key |= digits[index] << (4 * index)
        keys[game, SUITS] = key
    return keys


def round_digits(keys: np.ndarray) -> np.ndarray:
    """The digits (U, 11) of the round keys `keys` (U,), in the order of `RoundDigits`."""
    shifts = 4 * np.arange(len(RoundDigits._fields))
    return (keys[:, None] >> shifts) & 0xF


def round_features(rounds: RoundDigits) -> np.ndarray:
    """The indices (U, 6) of the features that are 1 in each of U rounds."""
    return 16 * np.arange(_FEATURE_DIGITS) + np.column_stack(rounds[:_FEATURE_DIGITS])


@compiled
def distinct(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values (U,) of `keys` (M,), and each key's index (M,) among them.

    `np.unique` would sort the keys. This uses a hash table with linear probing.
    """
    bits = 1
    while (1 << bits) < 2 * len(keys):
        bits += 1
    table = np.full(1 << bits, -1, np.int32)  # indices in `values`, or -1 in an empty slot
    slot_mask = len(table) - 1
    values = np.empty_like(keys)
    indices = np.empty_like(keys)
    count = 0
    for index, key in enumerate(keys):
        slot = ((key * _HASH_MULTIPLIER) >> (64 - bits)) & slot_mask
        while table[slot] >= 0 and values[table[slot]] != key:
            slot = (slot + 1) & slot_mask
        if table[slot] < 0:
            table[slot] = count
            values[count] = key
            count += 1
        indices[index] = table[slot]
    return values[:count], indices


@compiled
def without_gaps(keys: np.ndarray) -> np.ndarray:
    """The suit keys `keys` (U,) with the played ranks removed, so that more of them are equal."""
    packed_keys = np.empty_like(keys)
    for index, key in enumerate(keys):
        packed = 0
        for rank in range(RANKS - 1, -1, -1):
            card = (key >> rank) & _ONE_RANK
            is_in_play = card != 0
            packed = (packed << is_in_play) | card
        variant = key >> _VARIANT_SHIFT
        packed_keys[index] = packed | (variant << _VARIANT_SHIFT)
    return packed_keys


@compiled
def suit_features(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The features that are 1 for the suit keys `keys` (U,).

    Returns:
        The indices (M,) of the features, suit after suit, and where each suit's indices begin
        (U,). Each variant has its own range of `SUIT_FEATURES` indices.
    """
    features = np.empty(len(keys) * _MAX_ACTIVE_FEATURES, np.int64)
    starts = np.empty_like(keys)
    longest = _LENGTH_VALUES - 1
    end = 0
    for index, key in enumerate(keys):
        starts[index] = end
        own = key & CLUBS
        other = (key >> RANKS) & CLUBS
        covering = (key >> (2 * RANKS)) & CLUBS
        concealed = (key >> (3 * RANKS)) & CLUBS
        playable = own | other

        slot = 0  # counts the higher cards that are in play
        above, below = 0, size(playable)  # count the playable cards only
        for rank in range(RANKS - 1, -1, -1):
            is_concealed = (concealed >> rank) & 1
            if (playable >> rank) & 1:
                below -= 1
                owner = (other >> rank) & 1
                kind = 2 * owner + ((covering >> rank) & 1)
                features[end] = _SLOTS + _KINDS * slot + kind
                features[end + 1] = _FROM_TOP + _PLAYABLE_KINDS * above + kind
                features[end + 2] = _FROM_BOTTOM + _PLAYABLE_KINDS * below + kind
                end += 3
                if is_concealed:
                    row_length = size((other if owner else own) & ~concealed)
                    features[end] = SECRETS + 2 * above + owner
                    features[end + 1] = _SECRET_ROWS + 2 * min(row_length, longest) + owner
                    end += 2
                slot += 1
                above += 1
            elif is_concealed:
                features[end] = _SLOTS + _KINDS * slot + _FACE_DOWN
                end += 1
                slot += 1

        lengths = min(size(own), longest) * _LENGTH_VALUES + min(size(other), longest)
        features[end] = _LENGTHS + lengths
        features[end + 1] = _FACE_DOWN_COUNT + size(concealed & ~playable)
        features[end + 2] = _COVERING + size(own & covering)
        features[end + 3] = _OTHER_COVERING + size(other & covering)
        end += 4
        variant = key >> _VARIANT_SHIFT
        for place in range(starts[index], end):
            features[place] += SUIT_FEATURES * variant
    return features[:end], starts


@compiled
def highest_of_each(values: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """For each of `count` groups, the index of its highest value, or of the first if they tie.

    `groups` (M,) gives the group of each of the `values` (M,).
    """
    best = np.full(count, -1)
    for index, group in enumerate(groups):
        if best[group] < 0 or values[index] > values[best[group]]:
            best[group] = index
    return best
