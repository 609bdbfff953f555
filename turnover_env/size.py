"""A game's cards, their layout and its rules of play. Smaller games use the highest cards."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cache, cached_property
from itertools import product
from typing import Any

import numpy as np

from turnover_env import rules
from turnover_env.cards import RANKS, SUITS, as_set
from turnover_env.errors import InputError, count, integer, one_of, suggestion

LIMITS = {
    "suits": (1, SUITS),
    "ranks": (1, RANKS),
    "piles": (0, rules.MAX_PILES),
    "hand_cards": (0, rules.MAX_HAND_CARDS),
}
CHOICES = {"follow": ("playable", "hand"), "trump": ("spades", "none")}  # the standard one first
LAYOUT_OPTIONS = "piles", "hand_cards"  # for a given deck, either decides the other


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
            object.__setattr__(self, name, integer(name, getattr(self, name), *limits))
        for name, choices in CHOICES.items():
            one_of(name, getattr(self, name), choices)
        if self.suits * self.ranks != 2 * self.tricks:
            raise InputError(
                f"{self.suits} suits of {self.ranks} ranks are {self.suits * self.ranks} cards, "
                f"but {self.piles} piles and {self.hand_cards} hand cards each take "
                f"{2 * self.tricks}: suits * ranks must equal 4 * piles + 2 * hand_cards"
            )

    def __str__(self) -> str:
        cards = f"{len(self.cards)} cards"
        stated = ", ".join(f"{name} {value}" for name, value in self.stated().items())
        return f"{cards} ({stated})" if stated else cards

    def stated(self) -> dict[str, Any]:
        """The options that are not standard, and in a smaller game all four numbers."""
        is_small = self.tricks < rules.TRICKS
        return {
            name: value
            for name, value in asdict(self).items()
            if value != getattr(FULL, name) or (is_small and name in LIMITS)
        }

    @cached_property
    def variant(self) -> int:
        """`follow` and `trump`, as the functions of `rules` take them."""
        variant = rules.STANDARD
        if self.trump == "none":
            variant |= rules.NO_TRUMP
        if self.follow == "hand":
            variant |= rules.HAND_FOLLOWS
        return variant

    @cached_property
    def tricks(self) -> int:
        """The tricks in a round that is played to the last card."""
        return 2 * self.piles + self.hand_cards

    @cached_property
    def cards(self) -> np.ndarray:
        """The deck's cards in ascending order, int64 (2 * tricks,)."""
        by_suit = np.arange(SUITS * RANKS).reshape(SUITS, RANKS)
        return by_suit[-self.suits :, -self.ranks :].ravel()

    @cached_property
    def deck(self) -> int:
        """The deck's cards as a set."""
        return as_set(self.cards.tolist())

    @cached_property
    def flags(self) -> int:
        """The observation's `deck_suits` and `deck_ranks` as bits, with its two `RULE_FLAGS`."""
        # Every deck has spades and aces, so their bits show the rules instead.
        spades, ace = SUITS - 1, RANKS - 1
        suits = as_set(range(SUITS - self.suits, spades))
        ranks = as_set(range(RANKS - self.ranks, ace))
        if self.trump == "spades":
            suits |= 1 << spades
        if self.follow == "playable":
            ranks |= 1 << ace
        return suits | (ranks << SUITS)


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
    given = [name for name in LAYOUT_OPTIONS if name in options]
    if len(given) != 1:
        return dict(options)
    (name,) = given
    suits = count("suits", options.get("suits", FULL.suits), *LIMITS["suits"])
    ranks = count("ranks", options.get("ranks", FULL.ranks), *LIMITS["ranks"])
    number = count(name, options[name], *LIMITS[name])
    layouts = {getattr(layout, name): layout for layout in every_layout().get((suits, ranks), [])}
    if not layouts:
        raise InputError(f"{suits} suits of {ranks} ranks cannot be dealt equally to two players")
    if number not in layouts:
        possible = ", ".join(map(str, sorted(layouts)))
        raise InputError(
            f"with {suits * ranks} cards, {name} must be one of {possible}, not {number}"
        )
    layout = layouts[number]
    return {"piles": layout.piles, "hand_cards": layout.hand_cards, **options}


def overridden(options: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`options` with `changes`. A new `piles` or `hand_cards` drops the old value of both."""
    kept = dict(options)
    if any(name in changes for name in LAYOUT_OPTIONS):
        for name in LAYOUT_OPTIONS:
            kept.pop(name, None)
    return kept | dict(changes)


def checked_size(options: Mapping[str, Any]) -> Size:
    """The size that a function's `**size` arguments give. Raises InputError for other names."""
    known = asdict(FULL).keys()
    unknown = sorted(options.keys() - known)
    if unknown:
        raise InputError(f"unknown argument {unknown[0]!r}{suggestion(unknown[0], known)}")
    return Size(**with_whole_layout(options))


def stored_size(stored: Mapping[str, Any]) -> Size:
    """The size in a stored table of options. Earlier releases left out `follow` and `trump`."""
    numbers = {name: stored[name] for name in LIMITS}
    choices = {name: stored[name] for name in CHOICES if name in stored}
    return Size(**numbers, **choices)
