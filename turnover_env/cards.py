"""Card numbers, their text form, and sets of cards held as the bits of one integer."""

from typing import Any, TypeAlias

import numpy as np

from turnover_env.errors import InputError, integer

# A Python int for one game, or an int64 array (N,) for many. The same code serves both.
Ints: TypeAlias = Any

SUITS = 4
RANKS = 13
CARDS = SUITS * RANKS
NO_CARD = CARDS
TRUMP = 3

SUIT_NAMES = ("clubs", "diamonds", "hearts", "spades")
_NAMES = [rank + suit for suit in "CDHS" for rank in "23456789TJQKA"]

ALL_CARDS = (1 << CARDS) - 1
CLUBS = (1 << RANKS) - 1
SPADES = CLUBS << RANKS * TRUMP


def card_name(card: int) -> str:
    """The text form of a card number: 0 is `2C` and 51 is `AS`."""
    return _NAMES[integer("a card", card, 0, CARDS - 1)]


def parse_card(text: str) -> int:
    """The number of a card in text form, in either letter case."""
    name = text.strip().upper()
    if name not in _NAMES:
        raise InputError(f"{text!r} is not a card: write rank then suit, as in 2C, TD or AS")
    return _NAMES.index(name)


def card_masks(sets: np.ndarray) -> np.ndarray:
    """Sets of cards, int64 (N,), as masks, int8 (N, 52)."""
    octets = np.ascontiguousarray(sets, dtype="<i8").view(np.uint8).reshape(-1, 8)
    return np.unpackbits(octets, axis=1, count=CARDS, bitorder="little").view(np.int8)


def card_mask(cards: int) -> np.ndarray:
    """One set of cards as a mask, int8 (52,)."""
    octets = np.frombuffer(cards.to_bytes(7, "little"), np.uint8)
    return np.unpackbits(octets, count=CARDS, bitorder="little").view(np.int8)
