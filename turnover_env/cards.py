"""Card numbers, their text form, and sets of cards held as the bits of one integer."""

from collections.abc import Iterable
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
SUIT_SYMBOLS = "♣♦♥♠"
# Turns a suit's symbol into its letter, and drops the variation selector that phones add after it.
_SYMBOLS_TO_LETTERS = str.maketrans(SUIT_SYMBOLS + "♧♢♡♤", "CDHS" * 2, "\ufe0e\ufe0f")

ALL_CARDS = (1 << CARDS) - 1
CLUBS = (1 << RANKS) - 1
SPADES = CLUBS << (RANKS * TRUMP)


def card_name(card: int) -> str:
    """The text form of a card: 0 is `2C` and 51 is `AS`.

    Args:
        card: 13 * suit + rank. The suits are clubs, diamonds, hearts, spades; the ranks 2 to ace.

    Raises:
        ValueError: `card` is not an integer in 0..51.
    """
    return _NAMES[integer("a card", card, 0, CARDS - 1)]


def card_names(cards: Iterable[int]) -> str:
    """The text forms of `cards`, separated by spaces."""
    return " ".join(map(card_name, cards))


def card_label(card: int) -> str:
    """A card as it is shown to people, such as `10♥`."""
    return card_name(card)[0].replace("T", "10") + SUIT_SYMBOLS[card // RANKS]


def parse_card(text: str) -> int:
    """The number of a card, in 0..51.

    Args:
        text: A rank and a suit, in either order and case: `AS`, `10h`, `A♠`, `SA` or `♥10`.

    Raises:
        ValueError: `text` names no card.
    """
    letters = text.upper().translate(_SYMBOLS_TO_LETTERS)
    name = "".join(letters.split()).replace("10", "T")
    if name not in _NAMES:
        name = name[::-1]  # the suit may come first
    if name not in _NAMES:
        raise InputError(
            f"{text[:20]!r} is not a card: write a rank and a suit, as in 2C, 10h or A♠"
        )
    return _NAMES.index(name)


def members(cards: int) -> list[int]:
    """The cards of a set, in ascending order."""
    found = []
    rest = int(cards) & ALL_CARDS
    while rest:
        lowest_bit = rest & -rest
        found.append(lowest_bit.bit_length() - 1)
        rest ^= lowest_bit
    return found


def as_set(numbers: Iterable[int]) -> int:
    """Distinct cards or suits as a set. It is the inverse of `members`."""
    return sum(1 << number for number in numbers)


def has_card(cards: int, card: int) -> bool:
    """Whether the set `cards` of one game holds `card`."""
    return bool((cards >> card) & 1)


def card_masks(sets: np.ndarray) -> np.ndarray:
    """Sets of cards, int64 (N,), as masks, int8 (N, 52)."""
    octets = np.ascontiguousarray(sets, dtype="<i8").view(np.uint8).reshape(-1, 8)
    return np.unpackbits(octets, axis=1, count=CARDS, bitorder="little").view(np.int8)


def card_mask(cards: int) -> np.ndarray:
    """One set of cards as a mask, int8 (52,)."""
    octets = np.frombuffer(cards.to_bytes(7, "little"), np.uint8)
    return np.unpackbits(octets, count=CARDS, bitorder="little").view(np.int8)
