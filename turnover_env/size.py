"""A game's cards, their layout and its rules of play. Smaller games use the highest cards."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from turnover_env import rules
from turnover_env.cards import RANKS, SUITS
from turnover_env.errors import InputError, integer, one_of, suggestion

LIMITS = {
    "suits": (1, SUITS),
    "ranks": (1, RANKS),
    "piles": (0, rules.MAX_PILES),
    "hand_cards": (0, rules.MAX_HAND_CARDS),
}
CHOICES = {"follow": ("playable", "hand"), "trump": ("spades", "none")}  # the standard one first


@dataclass(frozen=True)
class Size:
    """The options that decide how a round is dealt and played.

    `piles` and `hand_cards` are counted for each player.

    Raises:
        ValueError: An option is outside its limits, or the deck does not fit the layout.
    """

    suits: int = SUITS
    ranks: int = RANKS
    piles: int = rules.PILES
    hand_cards: int = rules.HAND_CARDS
    follow: str = "playable"
    trump: str = "spades"

    def __post_init__(self) -> None:
        for name, limits in LIMITS.items():
            object.__setattr__(self, name, integer(name, vars(self)[name], *limits))
        for name, choices in CHOICES.items():
            one_of(name, vars(self)[name], choices)
        if self.suits * self.ranks != 2 * self.tricks:
            raise InputError(
                f"{self.suits} suits of {self.ranks} ranks are {self.suits * self.ranks} cards, "
                f"but {self.piles} piles and {self.hand_cards} hand cards each take "
                f"{2 * self.tricks}: suits * ranks must equal 4 * piles + 2 * hand_cards"
            )

    def __str__(self) -> str:
        layout = ", ".join(f"{name} {value}" for name, value in self.stated().items())
        return f"{len(self.cards)} cards" + (f" ({layout})" if layout else "")

    def stated(self) -> dict[str, Any]:
        """The options that are not standard, and in a smaller game all four numbers."""
        always = LIMITS if self.tricks < rules.TRICKS else ()
        return {k: v for k, v in asdict(self).items() if k in always or v != getattr(Size, k)}

    def require_standard_play(self, who: str) -> None:
        """Raises an InputError that names `who`, unless `follow` and `trump` are standard."""
        if others := [f"{k} = {v}" for k, v in self.stated().items() if k in CHOICES]:
            raise InputError(f"{who} knows only the standard rules, and not {' or '.join(others)}")

    @cached_property
    def variant(self) -> int:
        """`follow` and `trump`, as the functions of `rules` take them."""
        return rules.NO_TRUMP * (self.trump == "none") | rules.HAND_FOLLOWS * (
            self.follow == "hand"
        )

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


def checked_size(options: Mapping[str, Any]) -> Size:
    """The size that a function's `**size` arguments give. Raises InputError for other names."""
    for name in options.keys() - asdict(FULL).keys():
        raise InputError(f"unknown argument {name!r}{suggestion(name, asdict(FULL))}")
    return Size(**options)


def stored_size(stored: Mapping[str, Any]) -> Size:
    """The size in a stored table of options. Earlier releases left out `follow` and `trump`."""
    return Size(**{name: stored[name] for name in (*LIMITS, *(CHOICES.keys() & stored.keys()))})
