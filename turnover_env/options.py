"""A game's options: its cards and rules of play, when an episode ends, and its rewards.

`GameOptions` declares and checks every option. `Setup` is the part of them that an observation
shows.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import Field, asdict, dataclass, field, fields
from functools import cache, cached_property
from itertools import product
from numbers import Real
from typing import Any, TypeVar

import numpy as np

from turnover_env import rules, step
from turnover_env.cards import RANKS, SUITS, as_set
from turnover_env.errors import InputError, count, one_of, suggestion

EPISODES = ("match", "round")
MAX_TARGET = 10_000

# The options that give the deck and its layout, each with its lowest and highest value.
LIMITS = {
    "suits": (1, SUITS),
    "ranks": (1, RANKS),
    "piles": (0, rules.MAX_PILES),
    "hand_cards": (0, rules.MAX_HAND_CARDS),
}
LAYOUT_OPTIONS = "piles", "hand_cards"  # for a given deck, either decides the other
# The rules of play. Each has its standard value, and then the value that sets its flag in `rules`.
CHOICES = {"follow": ("playable", "hand"), "trump": ("spades", "none")}
VARIANT_FLAGS = {"follow": rules.HAND_FOLLOWS, "trump": rules.NO_TRUMP}

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _option(default: Any, description: str, **limits: Any) -> Any:
    """A field of `GameOptions`, with its description and its limits as metadata."""
    return field(default=default, metadata={"description": description, **limits})


def _within(name: str) -> dict[str, int]:
    """The `LIMITS` of the option `name`, as `_option` takes them."""
    low, high = LIMITS[name]
    return {"ge": low, "le": high}


def _checked_value(option: Field[Any], value: Any) -> Any:
    """`value` in the type of `option`. Raises InputError if it is outside the option's limits."""
    limits = option.metadata
    if option.type is str:
        one_of(option.name, value, limits["choices"])
        return value
    if option.type is int:
        return count(option.name, value, limits["ge"], limits["le"])
    if isinstance(value, Real) and limits["gt"] < value <= limits["le"]:
        return float(value)
    raise InputError(
        f"{option.name} must be above {limits['gt']} and at most {limits['le']:g}, not {value!r}"
    )


@dataclass(frozen=True, kw_only=True)
class GameOptions:
    """The checked options of a game. The envs and the training config take theirs from here.

    Each field's metadata has a `description`, and its limits: `choices` for a string, `ge` and
    `le` for an integer, or `gt` and `le` for a float. `asdict(options)` gives an env's keyword
    arguments.

    Raises:
        ValueError: An option is outside its limits, or the four sizes do not fit together.
    """

    episode: str = _option("match", "An episode is a match or one round.", choices=EPISODES)
    reward: str = _option(
        "win", "Pays for the episode's win, each trick, or each round's stake.",
        choices=step.REWARDS,
    )  # fmt: skip
    target: int = _option(100, "Points that end a match.", ge=1, le=MAX_TARGET)
    stake: float = _option(1.0, "What a round pays under the `stake` reward.", gt=0, le=1e9)
    illegal: str = _option(
        "raise", "An illegal card is an error, or loses the episode.", choices=("raise", "forfeit")
    )
    suits: int = _option(SUITS, "Suits in the deck.", **_within("suits"))
    ranks: int = _option(RANKS, "Ranks in each suit.", **_within("ranks"))
    piles: int = _option(
        None, "Piles in each row: 12, or as many as hand_cards leaves.", **_within("piles")
    )
    hand_cards: int = _option(
        None, "Cards in each hand: 2, or as many as piles leaves.", **_within("hand_cards")
    )
    follow: str = _option(
        "playable", "Which cards must follow suit: all that are playable, or only the hand.",
        choices=CHOICES["follow"],
    )  # fmt: skip
    trump: str = _option("spades", "The trump suit.", choices=CHOICES["trump"])

    def __post_init__(self) -> None:
        given = dict(vars(self))
        for name in LAYOUT_OPTIONS:
            if given[name] is None:
                del given[name]
        values = {"piles": rules.PILES, "hand_cards": rules.HAND_CARDS} | with_whole_layout(given)
        for option in fields(GameOptions):
            object.__setattr__(self, option.name, _checked_value(option, values[option.name]))

        places = 4 * self.piles + 2 * self.hand_cards
        if self.suits * self.ranks != places:
            raise InputError(
                f"{self.suits} suits of {self.ranks} ranks are {self.suits * self.ranks} cards, "
                f"but {self.piles} piles and {self.hand_cards} hand cards each take "
                f"{places}: suits * ranks must equal 4 * piles + 2 * hand_cards"
            )

    @cached_property
    def setup(self) -> "Setup":
        """The options that decide how a round is dealt and played."""
        return Setup(**{name: getattr(self, name) for name in SETUP_OPTIONS})

    @property
    def is_match(self) -> bool:
        """Whether an episode is a match, and not one round."""
        return self.episode == "match"

    @cached_property
    def for_step(self) -> step.StepOptions:
        """The options in the form that the functions of `step` take."""
        target = self.target if self.is_match else 0
        reward = step.REWARDS.index(self.reward)
        return step.StepOptions(self.setup.variant, self.setup.tricks, target, reward)

    @property
    def reward_unit(self) -> float:
        """What one unit of a step's reward pays."""
        return self.stake if self.reward == "stake" else 1.0


@dataclass(frozen=True)
class Setup:
    """The part of `GameOptions` that decides how a round is dealt and played.

    An observation shows all of it. Two games with equal setups differ only in when an episode ends
    and in what it pays. A smaller deck has the highest cards.

    Raises:
        ValueError: An option is outside its limits, or the deck does not fit the layout.
    """

    suits: int = GameOptions.suits
    ranks: int = GameOptions.ranks
    piles: int = rules.PILES
    hand_cards: int = rules.HAND_CARDS
    follow: str = GameOptions.follow
    trump: str = GameOptions.trump

    def __post_init__(self) -> None:
        checked = GameOptions(**vars(self))
        for name in SETUP_OPTIONS:
            object.__setattr__(self, name, getattr(checked, name))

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
            if value != getattr(STANDARD_SETUP, name) or (is_small and name in LIMITS)
        }

    @cached_property
    def variant(self) -> int:
        """The rules of play, as the functions of `rules` take them."""
        variant = rules.STANDARD
        for name, (standard, _) in CHOICES.items():
            if getattr(self, name) != standard:
                variant |= VARIANT_FLAGS[name]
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


SETUP_OPTIONS = tuple(option.name for option in fields(Setup))


def every_rule_set() -> list[dict[str, Any]]:
    """Each combination of the rules of play, as options. The standard one is first."""
    return [dict(zip(CHOICES, values, strict=True)) for values in product(*CHOICES.values())]


@cache
def every_layout() -> dict[tuple[int, int], list[Setup]]:
    """Every way to lay out each deck under the standard rules, by its suits and ranks."""
    layouts: dict[tuple[int, int], list[Setup]] = {}
    ranges = (range(low, high + 1) for low, high in LIMITS.values())
    for suits, ranks, piles, hand_cards in product(*ranges):
        if suits * ranks == 4 * piles + 2 * hand_cards:
            layouts.setdefault((suits, ranks), []).append(Setup(suits, ranks, piles, hand_cards))
    return layouts


def with_whole_layout(options: Mapping[str, Any]) -> dict[str, Any]:
    """`options`, in which `piles` or `hand_cards` is worked out if only the other one is given."""
    given = [name for name in LAYOUT_OPTIONS if name in options]
    if len(given) != 1:
        return dict(options)
    (name,) = given
    suits = count("suits", options.get("suits", SUITS), *LIMITS["suits"])
    ranks = count("ranks", options.get("ranks", RANKS), *LIMITS["ranks"])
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


def checked_setup(options: Mapping[str, Any]) -> Setup:
    """The setup that a function's `**setup` arguments give. Raises InputError for other names."""
    unknown = sorted(options.keys() - SETUP_OPTIONS)
    if unknown:
        raise InputError(f"unknown argument {unknown[0]!r}{suggestion(unknown[0], SETUP_OPTIONS)}")
    return Setup(**with_whole_layout(options))


def stored_setup(stored: Mapping[str, Any]) -> Setup:
    """The setup in a stored table of options. Earlier releases left out `follow` and `trump`."""
    numbers = {name: stored[name] for name in LIMITS}
    choices = {name: stored[name] for name in CHOICES if name in stored}
    return Setup(**numbers, **choices)


def shows_game_options(function: _Function) -> _Function:
    """Show the fields of `GameOptions` in place of `**options` in a function's signature."""
    signature = inspect.signature(function)
    *own, _ = signature.parameters.values()  # the last is `**options`
    options = inspect.signature(GameOptions).parameters.values()
    vars(function)["__signature__"] = signature.replace(parameters=[*own, *options])
    return function


STANDARD_SETUP = Setup()
