"""How many cards a game has, and how they are laid out. Smaller games use the highest cards."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property

import numpy as np

from turnover_env import rules
from turnover_env.cards import RANKS, SUITS
from turnover_env.errors import InputError, integer, suggestion


@dataclass(frozen=True)
class Size:
    """The size of a game. `piles` and `hand_cards` are counted for each player.

    Raises:
        ValueError: A number is larger than in the full game, or the deck does not fit the layout.
    """

    suits: int = SUITS
    ranks: int = RANKS
    piles: int = rules.PILES
    hand_cards: int = rules.HAND_CARDS

    def __post_init__(self) -> None:
        for name, low in (("suits", 1), ("ranks", 1), ("piles", 0), ("hand_cards", 0)):
            object.__setattr__(
                self, name, integer(name, vars(self)[name], low, getattr(Size, name))
            )
        if self.suits * self.ranks != 2 * self.tricks:
            raise InputError(
                f"{self.suits} suits of {self.ranks} ranks are {self.suits * self.ranks} cards, "
                f"but {self.piles} piles and {self.hand_cards} hand cards each take "
                f"{2 * self.tricks}: suits * ranks must equal 4 * piles + 2 * hand_cards"
            )

    def __str__(self) -> str:
        layout = ", ".join(f"{name} {value}" for name, value in asdict(self).items())
        return f"{len(self.cards)} cards" + ("" if self == FULL else f" ({layout})")

    @cached_property
    def tricks(self) -> int:
        """The tricks in a round that is played to the last card."""
        return 2 * self.piles + self.hand_cards

    @cached_property
    def cards(self) -> np.ndarray:
        """The deck's cards in ascending order, int64 (2 * tricks,)."""
        return np.arange(SUITS * RANKS).reshape(SUITS, RANKS)[-self.suits :, -self.ranks :].ravel()

    @cached_property
    def deck(self) -> int:
        """The deck's cards as a set."""
        return int((1 << self.cards).sum())

    @cached_property
    def flags(self) -> int:
        """The observation's flags for this deck: a bit for each suit, then one for each rank."""
        suits, ranks = (1 << self.suits) - 1, (1 << self.ranks) - 1
        return suits << SUITS - self.suits | ranks << SUITS + RANKS - self.ranks


FULL = Size()


def checked_size(options: Mapping[str, int]) -> Size:
    """The size that a function's `**size` arguments give. Raises InputError for other names."""
    for name in options.keys() - asdict(FULL).keys():
        raise InputError(f"unknown argument {name!r}{suggestion(name, asdict(FULL))}")
    return Size(**options)
