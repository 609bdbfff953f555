"""What `Featurizer` gives, from numba. No weight is involved."""

import numpy as np
import torch
from torch import Tensor

from turnover_agents.networks.features import (
    ABOVE_DIGITS,
    BELOW_DIGITS,
    CARD_FEATURES,
    DIGIT_VALUES,
    HIDDEN_FEATURES,
    KIND_COUNTS,
    KINDS,
    NEARBY_DIGITS,
    NEARBY_SHIFT,
    PLANE_SHIFTS,
    SUIT_FEATURES,
    TABLE_FEATURES,
    UNSEEN,
    WINS_SHIFT,
    Features,
    Featurizer,
)
from turnover_env import LAYOUT, OBSERVATION_SIZE, RULE_FLAGS, rules
from turnover_env.cards import CARDS, RANKS, SUITS
from turnover_env.engine.jit import compiled
from turnover_env.errors import InputError
from turnover_env.observation import variant_of
from turnover_env.rules import TRICKS_TO_WIN

_SUITS, _RANKS, _LED, _VOIDS, _OPPONENT_VOIDS, _MATCH, _TRICKS, _OPPONENT_TRICKS = (
    LAYOUT[name].start
    for name in (
        "deck_suits", "deck_ranks", "led", "voids", "opponent_voids", "match",
        "tricks", "opponent_tricks",
    )
)  # fmt: skip
_TRUMP_FLAG, _FOLLOW_FLAG = RULE_FLAGS["trump"], RULE_FLAGS["follow"]
_PLANES = tuple((LAYOUT[name].start, shift) for name, shift in PLANE_SHIFTS.items())
_COUNTS_AT, _MARKS_AT = RANKS * KINDS, RANKS * KINDS + KINDS
_BITS_OF_ONE = {torch.float32: (np.int32, 0x3F800000), torch.bfloat16: (np.int16, 0x3F80)}
_DIGIT_LIMITS, _DIGIT_STARTS = np.array(DIGIT_VALUES) - 1, np.cumsum(DIGIT_VALUES) - DIGIT_VALUES


@compiled
def _encode_suits(observations: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The suits' features (N, 4, SUIT_FEATURES), and each card's surroundings and slot (N, 52)."""
    n = len(observations)
    suits = np.zeros((n, SUITS, SUIT_FEATURES), np.float32)
    cards, slots = np.empty((n, CARDS), np.int64), np.empty((n, CARDS), np.int64)
    kinds = np.empty(CARDS, np.float32)
    for row in range(n):
        seen = observations[row]
        variant = variant_of(int(seen[_TRUMP_FLAG]), int(seen[_FOLLOW_FLAG]))
        for suit in range(SUITS):
            # Every deck has spades and aces.
            ace = UNSEEN * (np.float32(1) if suit == SUITS - 1 else seen[_SUITS + suit])
            for rank in range(RANKS - 1):
                kinds[suit * RANKS + rank] = ace * seen[_RANKS + rank]
            kinds[suit * RANKS + RANKS - 1] = ace
        for start, shift in _PLANES:
            plane = seen[start : start + CARDS]
            for card in range(CARDS):
                kinds[card] += np.float32(shift) * plane[card]
        for suit in range(SUITS):
            out, slot, first = suits[row, suit], 0, suit * RANKS
            packed = total = 0
            for card in range(first + RANKS - 1, first - 1, -1):
                slots[row, card], cards[row, card] = slot, total
                if 1 <= kinds[card] <= KINDS:
                    kind = int(kinds[card]) - 1
                    out[slot * KINDS + kind] = 1
                    out[_COUNTS_AT + kind] += 0.5
                    packed += kind + 1 << 4 * slot
                    total += KIND_COUNTS[kind + 1]
                    slot += 1
            below = 0
            for card in range(first, first + RANKS):
                above, nearby = (
                    cards[row, card],
                    packed << 8 >> 4 * slots[row, card] & NEARBY_DIGITS,
                )
                cards[row, card] = (
                    above & ABOVE_DIGITS | below & BELOW_DIGITS | nearby << NEARBY_SHIFT
                )
                below = total - above
            out[_MARKS_AT] = rules.trumps(variant) >> first & 1
            out[_MARKS_AT + 1] = seen[_VOIDS + suit]
            out[_MARKS_AT + 2] = seen[_OPPONENT_VOIDS + suit]
            out[_MARKS_AT + 3] = out[_COUNTS_AT] + out[_COUNTS_AT + 1] + out[_COUNTS_AT + 2] > 0
            out[_MARKS_AT + 4] = out[_COUNTS_AT + 3] + out[_COUNTS_AT + 4] > 0
            out[_MARKS_AT + 5] = slot / 6
        for led in range(CARDS):
            if seen[_LED + led]:
                for card in range(CARDS):
                    cards[row, card] += (rules.beaters(led, variant) >> card & 1) << WINS_SHIFT
    return suits, cards, slots


@compiled
def _encode_table(
    observations: np.ndarray,
    suits: np.ndarray,
    columns: np.ndarray,
    first_round: np.ndarray,
    shown: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The table's features (N, TABLE_FEATURES), and the observer's lead (N,)."""
    table = np.zeros((len(observations), TABLE_FEATURES), np.float32)
    lead = np.empty(len(observations), np.float32)
    for row, seen in enumerate(observations):
        for i, column in enumerate(columns):
            table[row, i] = (seen[column] + (1 - seen[_MATCH]) * first_round[i]) * shown[i]
        for suit in range(SUITS):
            for kind in range(KINDS):
                table[row, len(columns) + kind] += suits[row, suit, _COUNTS_AT + kind] / 4
        lead[row] = TRICKS_TO_WIN * (seen[_TRICKS] - seen[_OPPONENT_TRICKS])
        table[row, -1] = lead[row] / 5
    return table, lead


@compiled
def _center_hidden_cards(hidden_cards: np.ndarray, slots: np.ndarray) -> np.ndarray:
    """The hidden cards' features (N, 4, HIDDEN_FEATURES), from their masks (N, 3, 52)."""
    hidden = np.zeros((len(slots), SUITS, HIDDEN_FEATURES), np.float32)
    shares = np.empty(3, np.float32)
    for row in range(len(slots)):
        for place in range(3):
            shares[place] = hidden_cards[row, place].sum()
        shares /= max(shares[0] + shares[1] + shares[2], np.float32(1))
        for suit in range(SUITS):
            for card in range(suit * RANKS, (suit + 1) * RANKS):
                places = hidden_cards[row, :, card]
                unseen = np.float32(places[0] + places[1] + places[2])
                for place in range(3):
                    centered = np.float32(places[place]) - unseen * shares[place]
                    hidden[row, suit, place * RANKS + slots[row, card]] += centered
    return hidden


@compiled
def _set_digits(cards: np.ndarray, bits: np.ndarray, one: int) -> None:
    """Write the bit pattern `one` at each digit's place in `bits` (M, CARD_FEATURES)."""
    for index, card in enumerate(cards):
        for digit in range(len(_DIGIT_STARTS)):
            value = min(card >> 4 * digit & 15, _DIGIT_LIMITS[digit])
            bits[index, _DIGIT_STARTS[digit] + value] = one


def unpack(cards: Tensor, dtype: torch.dtype) -> Tensor:
    """As `features.unpack`. numba has no bfloat16, so it writes integers with the same bits."""
    integers, one = _BITS_OF_ONE[dtype]
    bits = np.zeros((len(cards), CARD_FEATURES), integers)
    _set_digits(cards.contiguous().numpy(), bits, one)
    return torch.from_numpy(bits).view(dtype)


def encode(featurizer: Featurizer, observations: Tensor, hidden_cards: Tensor | None) -> Features:
    """As `Featurizer.forward`."""
    if observations.ndim != 2 or observations.shape[1] != OBSERVATION_SIZE:
        raise InputError(f"observations must be (N, {OBSERVATION_SIZE}), not {observations.shape}")
    rows = observations.contiguous().numpy()
    suits, cards, slots = _encode_suits(rows)
    terms = featurizer.columns, featurizer.first_round, featurizer.shown
    table, lead = _encode_table(rows, suits, *(each.numpy() for each in terms))
    hidden = np.empty((len(rows), SUITS, 0), np.float32)
    if hidden_cards is not None:
        masks = hidden_cards.reshape(len(rows), 3, CARDS).char().contiguous()
        hidden = _center_hidden_cards(masks.numpy(), slots)
    return Features(*map(torch.from_numpy, (table, suits, cards, hidden, lead)))
