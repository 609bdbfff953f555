"""What `Featurizer` gives, from compiled code. A test holds the two equal."""

import numpy as np
import torch
from torch import Tensor

from turnover_agents.features import (
    KINDS,
    PLANE_SHIFTS,
    SUIT_FEATURES,
    TABLE_FEATURES,
    UNSEEN,
    Features,
    Featurizer,
)
from turnover_env import LAYOUT
from turnover_env.cards import CARDS, RANKS, SUITS, TRUMP
from turnover_env.jit import compiled
from turnover_env.rules import TRICKS_TO_WIN

_SUITS, _RANKS, _LED, _VOIDS, _OPPONENT_VOIDS, _MATCH, _TRICKS, _OPPONENT_TRICKS = (
    LAYOUT[name].start
    for name in (
        "deck_suits", "deck_ranks", "led", "voids", "opponent_voids", "match",
        "tricks", "opponent_tricks",
    )
)  # fmt: skip
_PLANES = tuple((LAYOUT[name].start, shift) for name, shift in PLANE_SHIFTS.items())
_COUNTS_AT, _MARKS_AT = RANKS * KINDS, RANKS * KINDS + KINDS


@compiled
def _encode_suits(
    observations: np.ndarray, digit_sums: np.ndarray, beats: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The suits' features (4, N, SUIT_FEATURES), and each card's surroundings and slot (N, 52)."""
    n = len(observations)
    suits = np.zeros((SUITS, n, SUIT_FEATURES), np.float32)
    cards, slots = np.empty((n, CARDS), np.int64), np.empty((n, CARDS), np.int64)
    kinds, digits = np.empty(CARDS, np.float32), np.empty(RANKS, np.int64)
    for row in range(n):
        seen = observations[row]
        for card in range(CARDS):
            kinds[card] = UNSEEN * seen[_SUITS + card // RANKS] * seen[_RANKS + card % RANKS]
        for start, shift in _PLANES:
            plane = seen[start : start + CARDS]
            for card in range(CARDS):
                kinds[card] += np.float32(shift) * plane[card]
        for suit in range(SUITS):
            out, slot, first = suits[suit, row], 0, suit * RANKS
            digits[:] = 0
            for card in range(first + RANKS - 1, first - 1, -1):
                slots[row, card] = slot
                if 1 <= kinds[card] <= KINDS:
                    kind = int(kinds[card]) - 1
                    out[slot * KINDS + kind] = 1
                    out[_COUNTS_AT + kind] += 0.5
                    for other in range(RANKS):
                        digits[other] += digit_sums[slot * KINDS + kind, other]
                    slot += 1
            for card in range(first, first + RANKS):
                cards[row, card] = digits[slots[row, card]] + slots[row, card] * 16**11
            out[_MARKS_AT] = suit == TRUMP
            out[_MARKS_AT + 1] = seen[_VOIDS + suit]
            out[_MARKS_AT + 2] = seen[_OPPONENT_VOIDS + suit]
            out[_MARKS_AT + 3] = out[_COUNTS_AT] + out[_COUNTS_AT + 1] + out[_COUNTS_AT + 2] > 0
            out[_MARKS_AT + 4] = out[_COUNTS_AT + 3] + out[_COUNTS_AT + 4] > 0
            out[_MARKS_AT + 5] = slot / 6
        for led in range(CARDS):
            if seen[_LED + led]:
                for card in range(CARDS):
                    cards[row, card] += int(beats[led, card]) * 16**10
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
                table[row, len(columns) + kind] += suits[suit, row, _COUNTS_AT + kind] / 4
        lead[row] = TRICKS_TO_WIN * (seen[_TRICKS] - seen[_OPPONENT_TRICKS])
        table[row, -1] = lead[row] / 5
    return table, lead


class FrozenFeaturizer:
    """Stands in for `original`, on the CPU."""

    def __init__(self, original: Featurizer) -> None:
        tallies, nearby = original.digit_sums.long().split(RANKS, dim=1)
        self._suit_terms = (tallies + nearby * 16**5).numpy(), original.beats.numpy()
        gauges = original.columns, original.first_round, original.shown
        self._table_terms = [tensor.numpy() for tensor in gauges]
        self._surprises = original.surprises

    def __call__(self, observations: Tensor, hidden_cards: Tensor | None = None) -> Features:
        rows = observations.numpy()
        suits, cards, slots = _encode_suits(rows, *self._suit_terms)
        table, lead = _encode_table(rows, suits, *self._table_terms)
        return Features(
            table=torch.from_numpy(table),
            suits=torch.from_numpy(suits.transpose(1, 0, 2)),
            cards=torch.from_numpy(cards),
            hidden=self._surprises(hidden_cards, torch.from_numpy(slots).view(-1, SUITS, RANKS)),
            lead=torch.from_numpy(lead),
        )
