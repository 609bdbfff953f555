"""The computations of `features` in numba, which is faster on a CPU and gives the same bits."""

import numpy as np
import torch
from numba.extending import register_jitable
from torch import Tensor

from turnover_agents.networks.features import (
    CARD_FEATURES,
    DIGIT_VALUES,
    HIDDEN_FEATURES,
    HIDDEN_PLACES,
    KIND_COUNTS,
    KIND_OFFSETS,
    KINDS,
    SUIT_FEATURES,
    TABLE_FEATURES,
    UNSEEN,
    WINS_SHIFT,
    Features,
    Featurizer,
    card_code,
)
from turnover_env import LAYOUT, OBSERVATION_SIZE, rules
from turnover_env.cards import CARDS, RANKS, SUITS
from turnover_env.engine.jit import compiled
from turnover_env.errors import InputError
from turnover_env.observation import variant_of
from turnover_env.rules import TRICKS_TO_WIN

register_jitable(card_code)

# Indices in an observation. They are constants because numba cannot read a global mapping.
_DECK_SUITS = LAYOUT["deck_suits"].start
_DECK_RANKS = LAYOUT["deck_ranks"].start
_LED = LAYOUT["led"].start
_VOIDS = LAYOUT["voids"].start
_OPPONENT_VOIDS = LAYOUT["opponent_voids"].start
_MATCH = LAYOUT["match"].start
_TRICKS = LAYOUT["tricks"].start
_OPPONENT_TRICKS = LAYOUT["opponent_tricks"].start
_PLANE_OFFSETS = tuple((LAYOUT[name].start, offset) for name, offset in KIND_OFFSETS.items())

# Indices in a suit's features.
_COUNTS = RANKS * KINDS
_SUMMARIES = _COUNTS + KINDS

# For each digit of a card's code: its largest encoded value, and its first index in the features.
_DIGIT_LIMITS = np.array(DIGIT_VALUES) - 1
_DIGIT_STARTS = np.cumsum(DIGIT_VALUES) - DIGIT_VALUES
# For each float type: the integer type of the same size, and the integer with the bits of 1.0.
_BITS_OF_ONE = {torch.float32: (np.int32, 0x3F800000), torch.bfloat16: (np.int16, 0x3F80)}


def encode(featurizer: Featurizer, observations: Tensor, hidden_cards: Tensor | None) -> Features:
    """The same as `Featurizer.forward`."""
    if observations.ndim != 2 or observations.shape[1] != OBSERVATION_SIZE:
        raise InputError(f"observations must be (N, {OBSERVATION_SIZE}), not {observations.shape}")
    rows = observations.contiguous().numpy()
    suits, codes, slots = _encode_suits(rows)
    table, lead = _encode_table(
        rows,
        suits,
        featurizer.columns.numpy(),
        featurizer.first_round.numpy(),
        featurizer.shown.numpy(),
    )
    if hidden_cards is None:
        hidden = np.empty((len(rows), SUITS, 0), np.float32)
    else:
        masks = hidden_cards.reshape(len(rows), HIDDEN_PLACES, CARDS).to(torch.int8).contiguous()
        hidden = _center_hidden_cards(masks.numpy(), slots)
    return Features(*map(torch.from_numpy, (table, suits, codes, hidden, lead)))


def unpack(cards: Tensor, dtype: torch.dtype) -> Tensor:
    """The same as `features.unpack`. It writes the floats as integers, as numba has no bfloat16."""
    integer_type, one = _BITS_OF_ONE[dtype]
    one_hots = np.zeros((len(cards), CARD_FEATURES), integer_type)
    _write_one_hots(cards.contiguous().numpy(), one_hots, one)
    return torch.from_numpy(one_hots).view(dtype)


@compiled
def _encode_suits(observations: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The suits' features (N, 4, SUIT_FEATURES), the cards' codes (N, 52) and slots (N, 52)."""
    n = len(observations)
    suits = np.zeros((n, SUITS, SUIT_FEATURES), np.float32)
    codes = np.empty((n, CARDS), np.int64)
    slots = np.empty((n, CARDS), np.int64)
    kinds = np.empty(CARDS, np.float32)
    for row in range(n):
        seen = observations[row]
        variant = variant_of(seen)
        _write_kinds(seen, kinds)
        for suit in range(SUITS):
            features = suits[row, suit]
            length = _pack_suit(kinds, suit, features, codes[row], slots[row])
            own = features[_COUNTS] + features[_COUNTS + 1] + features[_COUNTS + 2]
            opponents = features[_COUNTS + 3] + features[_COUNTS + 4]
            features[_SUMMARIES] = (rules.trumps(variant) >> (suit * RANKS)) & 1
            features[_SUMMARIES + 1] = seen[_VOIDS + suit]
            features[_SUMMARIES + 2] = seen[_OPPONENT_VOIDS + suit]
            features[_SUMMARIES + 3] = own > 0
            features[_SUMMARIES + 4] = opponents > 0
            features[_SUMMARIES + 5] = length / 6
        for led in range(CARDS):
            if seen[_LED + led]:
                beaters = rules.beaters(led, variant)
                for card in range(CARDS):
                    codes[row, card] += ((beaters >> card) & 1) << WINS_SHIFT
    return suits, codes, slots


@register_jitable(inline="always")
def _write_kinds(seen: np.ndarray, kinds: np.ndarray) -> None:
    """Write the kind of each card in the observation `seen` (D,) to `kinds` (52,)."""
    for suit in range(SUITS):
        # Every deck has spades and aces, and the observation uses their flags for the rules.
        in_deck = np.float32(1) if suit == SUITS - 1 else seen[_DECK_SUITS + suit]
        kind = UNSEEN * in_deck
        for rank in range(RANKS - 1):
            kinds[suit * RANKS + rank] = kind * seen[_DECK_RANKS + rank]
        kinds[suit * RANKS + RANKS - 1] = kind
    for start, offset in _PLANE_OFFSETS:
        plane = seen[start : start + CARDS]
        for card in range(CARDS):
            kinds[card] += np.float32(offset) * plane[card]


@register_jitable(inline="always")
def _pack_suit(
    kinds: np.ndarray, suit: int, features: np.ndarray, codes: np.ndarray, slots: np.ndarray
) -> int:
    """Put the cards of a suit into slots, and return the number of slots that they fill.

    It reads `kinds` (52,). It writes the one-hot kinds and the counts to `features`
    (SUIT_FEATURES,), and the entries of the suit's cards to `codes` (52,) and `slots` (52,).
    """
    lowest = suit * RANKS
    slot = kind_by_slot = total = 0
    for card in range(lowest + RANKS - 1, lowest - 1, -1):
        slots[card] = slot
        codes[card] = total  # the counts of the cards above, which the next loop reads
        # numba checks no indices, so this also guards against an invalid observation.
        if 1 <= kinds[card] <= KINDS:
            kind = int(kinds[card])
            features[slot * KINDS + kind - 1] = 1
            features[_COUNTS + kind - 1] += 0.5
            kind_by_slot += kind << (4 * slot)
            total += KIND_COUNTS[kind]
            slot += 1
    below = 0
    for card in range(lowest, lowest + RANKS):
        above = codes[card]
        codes[card] = card_code(above, below, kind_by_slot, slots[card])
        below = total - above
    return slot


@compiled
def _encode_table(
    observations: np.ndarray,
    suits: np.ndarray,
    columns: np.ndarray,
    first_round: np.ndarray,
    shown: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The table's features (N, TABLE_FEATURES), and the observer's lead in tricks (N,).

    `suits` is from `_encode_suits`, and the last three arguments are buffers of a `Featurizer`.
    """
    table = np.zeros((len(observations), TABLE_FEATURES), np.float32)
    lead = np.empty(len(observations), np.float32)
    for row, seen in enumerate(observations):
        is_single_round = 1 - seen[_MATCH]
        for index, column in enumerate(columns):
            table[row, index] = (seen[column] + is_single_round * first_round[index]) * shown[index]
        for suit in range(SUITS):
            for kind in range(KINDS):
                table[row, len(columns) + kind] += suits[row, suit, _COUNTS + kind] / 4
        lead[row] = TRICKS_TO_WIN * (seen[_TRICKS] - seen[_OPPONENT_TRICKS])
        table[row, -1] = lead[row] / 5
    return table, lead


@compiled
def _center_hidden_cards(hidden_cards: np.ndarray, slots: np.ndarray) -> np.ndarray:
    """The hidden cards' features (N, 4, HIDDEN_FEATURES), from their masks (N, 3, 52)."""
    hidden = np.zeros((len(slots), SUITS, HIDDEN_FEATURES), np.float32)
    chances = np.empty(HIDDEN_PLACES, np.float32)
    for row in range(len(slots)):
        for place in range(HIDDEN_PLACES):
            chances[place] = hidden_cards[row, place].sum()
        chances /= max(chances[0] + chances[1] + chances[2], np.float32(1))
        for suit in range(SUITS):
            for card in range(suit * RANKS, (suit + 1) * RANKS):
                places = hidden_cards[row, :, card]
                is_unseen = np.float32(places[0] + places[1] + places[2])
                for place in range(HIDDEN_PLACES):
                    centered = np.float32(places[place]) - is_unseen * chances[place]
                    hidden[row, suit, place * RANKS + slots[row, card]] += centered
    return hidden


@compiled
def _write_one_hots(codes: np.ndarray, one_hots: np.ndarray, one: int) -> None:
    """For each digit of `codes` (M,), write `one` at its index in `one_hots` (M, CARD_FEATURES)."""
    for row, code in enumerate(codes):
        for place in range(len(_DIGIT_STARTS)):
            digit = (code >> (4 * place)) & 0xF
            one_hots[row, _DIGIT_STARTS[place] + min(digit, _DIGIT_LIMITS[place])] = one
