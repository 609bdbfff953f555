"""A game's cards, their layout and its rules of play. Smaller games use the highest cards."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cache, cached_property
from itertools import product
from typing import Any

import numpy as np

from turnover_env import rules
from turnover_env.cards import RANKS, SUITS
from turnover_env.errors import InputError, count, integer, one_of, suggestion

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
        """The observation's `deck_suits` and `deck_ranks` as bits, with its two `RULE_FLAGS`."""
        suits = sum(1 << suit for suit in range(SUITS - self.suits, SUITS - 1))
        ranks = sum(1 << rank for rank in range(RANKS - self.ranks, RANKS - 1))
        suits |= (self.trump == "spades") << SUITS - 1
        ranks |= (self.follow == "playable") << RANKS - 1
        return suits | ranks << SUITS


FULL = Size()


@cache
def every_layout() -> dict[tuple[int, int], list[Size]]:
    """Every way to lay out each deck under the standard rules, by its suits and ranks."""
    layouts: dict[tuple[int, int], list[Size]] = {}
    ranges = (range(low, high + 1) for low, high in LIMITS.values())
    for suits, ranks, piles, hand_cards in product(*ranges):
        if suits * ranks == 4 * piles + 2 * hand_cards:
            layouts.setdefault((suits, ranks), []).append(Size(suits, ranks, piles, hand_cards))
    return layouts


def with_whole_layout(options: Mapping[str, Any]) -> dict[str, Any]:
    """`options`, in which `piles` or `hand_cards` is worked out if only the other one is given."""
    given = [name for name in ("piles", "hand_cards") if name in options]
    if len(given) != 1:
        return dict(options)
    suits, ranks, number = (
        count(name, options.get(name, getattr(FULL, name)), *LIMITS[name])
        for name in ("suits", "ranks", *given)
    )
    layouts = every_layout().get((suits, ranks), [])
    if not layouts:
        raise InputError(f"{suits} suits of {ranks} ranks cannot be dealt equally to two players")
    for layout in layouts:
        if getattr(layout, given[0]) == number:
            return {"piles": layout.piles, "hand_cards": layout.hand_cards, **options}
    possible = ", ".join(map(str, sorted(getattr(layout, given[0]) for layout in layouts)))
    raise InputError(
        f"with {suits * ranks} cards, {given[0]} must be one of {possible}, not {number}"
    )


def overridden(options: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`options` with `changes`. A new `piles` or `hand_cards` drops the old value of both."""
    is_new_layout = "piles" in changes or "hand_cards" in changes
    dropped = ("piles", "hand_cards") if is_new_layout else ()
    return {name: value for name, value in options.items() if name not in dropped} | dict(changes)


def checked_size(options: Mapping[str, Any]) -> Size:
    """The size that a function's `**size` arguments give. Raises InputError for other names."""
    if unknown := sorted(options.keys() - asdict(FULL).keys()):
        raise InputError(f"unknown argument {unknown[0]!r}{suggestion(unknown[0], asdict(FULL))}")
    return Size(**with_whole_layout(options))


def stored_size(stored: Mapping[str, Any]) -> Size:
    """The size in a stored table of options. Earlier releases left out `follow` and `trump`."""
    return Size(**{name: stored[name] for name in (*LIMITS, *(CHOICES.keys() & stored.keys()))})
