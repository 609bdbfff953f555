"""The options of a game: its size, when an episode ends, and its rewards."""

import inspect
from collections.abc import Callable
from dataclasses import Field, asdict, dataclass, field, fields
from functools import cached_property
from numbers import Real
from typing import Any, TypeVar

from turnover_env import rules, step
from turnover_env.errors import InputError, count, one_of
from turnover_env.size import CHOICES, FULL, LAYOUT_OPTIONS, Size, checked_size

EPISODES = ("match", "round")
MAX_TARGET = 10_000

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _option(default: Any, description: str, **limits: Any) -> Any:
    """A field of `GameOptions`, with its description and its limits as metadata."""
    return field(default=default, metadata={"description": description, **limits})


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
    suits: int = _option(FULL.suits, "Suits in the deck.", ge=1, le=FULL.suits)
    ranks: int = _option(FULL.ranks, "Ranks in each suit.", ge=1, le=FULL.ranks)
    piles: int = _option(
        None, "Piles in each row: 12, or as many as hand_cards leaves.", ge=0, le=rules.MAX_PILES
    )
    hand_cards: int = _option(
        None, "Cards in each hand: 2, or as many as piles leaves.", ge=0, le=rules.MAX_HAND_CARDS
    )
    follow: str = _option(
        FULL.follow, "Which cards must follow suit: all that are playable, or only the hand.",
        choices=CHOICES["follow"],
    )  # fmt: skip
    trump: str = _option(FULL.trump, "The trump suit.", choices=CHOICES["trump"])

    def __post_init__(self) -> None:
        # These default to None, and `size` works out what was left out.
        for name in LAYOUT_OPTIONS:
            object.__setattr__(self, name, getattr(self.size, name))
        for option in fields(self):
            value = _checked_value(option, getattr(self, option.name))
            object.__setattr__(self, option.name, value)

    @cached_property
    def size(self) -> Size:
        """The six options that decide how a round is dealt and played."""
        options = {name: getattr(self, name) for name in asdict(FULL)}
        for name in LAYOUT_OPTIONS:
            if options[name] is None:
                del options[name]
        return checked_size(options)

    @property
    def is_match(self) -> bool:
        """Whether an episode is a match, and not one round."""
        return self.episode == "match"

    @cached_property
    def for_step(self) -> step.StepOptions:
        """The options in the form that the functions of `step` take."""
        target = self.target if self.is_match else 0
        reward = step.REWARDS.index(self.reward)
        return step.StepOptions(self.size.variant, self.size.tricks, target, reward)

    @property
    def reward_unit(self) -> float:
        """What one unit of a step's reward pays."""
        return self.stake if self.reward == "stake" else 1.0


def shows_game_options(function: _Function) -> _Function:
    """Show the fields of `GameOptions` in place of `**options` in a function's signature."""
    signature = inspect.signature(function)
    *own, _ = signature.parameters.values()  # the last is `**options`
    options = inspect.signature(GameOptions).parameters.values()
    vars(function)["__signature__"] = signature.replace(parameters=[*own, *options])
    return function
