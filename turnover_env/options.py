"""The options of a game: its size, when an episode ends, and its rewards."""

import inspect
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from numbers import Real
from typing import Any, TypeVar

from turnover_env import rules
from turnover_env.cards import Ints
from turnover_env.errors import InputError, count, one_of
from turnover_env.size import CHOICES, FULL, Size, checked_size

EPISODES = ("match", "round")
MAX_TARGET = 10_000

_Function = TypeVar("_Function", bound=Callable[..., Any])


# These two use only operators, so that they work on ints, arrays and tensors.
def _sign(x: Ints) -> Ints:
    return x // (abs(x) + (x == 0))


def _at_least(low: int, x: Ints) -> Ints:
    return x + (low - x) * (x < low)


def _option(default: Any, description: str, **limits: Any) -> Any:
    return field(default=default, metadata={"description": description, **limits})


@dataclass(frozen=True, kw_only=True)
class GameOptions:
    """The checked options of a game. The envs and the training config take theirs from here.

    Each field's metadata has a `description`, and its limits: `choices` for a string, `ge` and
    `le` for an integer, or `gt` and `le` for a float. `asdict(options)` gives an env's keyword
    arguments. Like the rules, the methods work on ints, arrays (N,) and tensors (N,).

    Raises:
        ValueError: An option is outside its limits, or the four sizes do not fit together.
    """

    episode: str = _option("match", "An episode is a match or one round.", choices=EPISODES)
    reward: str = _option(
        "win", "Pays for the episode's win, each trick, or each round's stake.",
        choices=("win", "tricks", "stake"),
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
        for name in "piles", "hand_cards":
            object.__setattr__(self, name, getattr(self.size, name))
        for option in fields(self):
            name, value, limits = option.name, getattr(self, option.name), option.metadata
            if option.type is str:
                one_of(name, value, limits["choices"])
            elif option.type is int:
                object.__setattr__(self, name, count(name, value, limits["ge"], limits["le"]))
            elif isinstance(value, Real) and limits["gt"] < value <= limits["le"]:
                object.__setattr__(self, name, float(value))
            else:
                raise InputError(
                    f"{name} must be above {limits['gt']} and at most {limits['le']:g}, "
                    f"not {value!r}"
                )

    @cached_property
    def size(self) -> Size:
        """The six options that decide how a round is dealt and played."""
        options = {name: getattr(self, name) for name in asdict(FULL)}
        left_out = [name for name in ("piles", "hand_cards") if options[name] is None]
        return checked_size({name: options[name] for name in options if name not in left_out})

    @property
    def is_match(self) -> bool:
        """Whether an episode is a match, and not one round."""
        return self.episode == "match"

    def points_needed(self, score: Ints) -> Ints:
        """The points that `score` lacks to reach the target; 0 past it, and 0 outside a match."""
        return _at_least(0, self.target - score) * self.is_match

    def trick_reward(self, p: rules.Position) -> Ints:
        """Seat 0's "tricks" reward for the card that led to `p`. A trick's winner moves next."""
        return (~p.count & 1) * (1 - 2 * p.mover) if self.reward == "tricks" else 0

    def settle(self, tricks0: Ints, tricks1: Ints, score0: Ints, score1: Ints) -> tuple[Ints, Ints]:
        """Whether the episode is over, and seat 0's reward, at the end of a round.

        The scores already include the round's tricks. The result leaves out `trick_reward`.
        """
        over = rules.match_over(score0, score1, self.target) | (not self.is_match)
        round_result = _sign(tricks0 - tricks1)
        if self.reward == "win":
            return over, _sign(score0 - score1) * over if self.is_match else round_result
        return over, round_result * (self.stake if self.reward == "stake" else 0)

    def forfeit(self, tricks: Ints, other_tricks: Ints, score: Ints, other_score: Ints) -> Ints:
        """A player's reward for an illegal card: that of losing every remaining trick."""
        if self.reward == "win":
            return tricks * 0 - 1
        to_win = rules.majority(self.size.tricks)
        other_final = to_win - _at_least(0, to_win - (self.size.tricks - tricks))
        other_score = other_score + other_final
        over, payment = self.settle(tricks, other_final, score + tricks, other_score)
        # A tie at or past the target needs no points, but still one more round.
        rounds_to_target = -(-self.points_needed(other_score) // to_win)
        later_rounds = (1 - over * 1) * _at_least(1, rounds_to_target)
        if self.reward == "stake":
            return payment - later_rounds * self.stake
        return other_tricks - other_final - later_rounds * to_win


def shows_game_options(function: _Function) -> _Function:
    """Show the fields of `GameOptions` in place of `**options` in a function's signature."""
    signature = inspect.signature(function)
    *own, _ = signature.parameters.values()
    options = inspect.signature(GameOptions).parameters.values()
    vars(function)["__signature__"] = signature.replace(parameters=[*own, *options])
    return function
