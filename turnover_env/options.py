"""The options of an environment: when an episode ends and what it pays."""

from dataclasses import dataclass
from numbers import Real

from turnover_env import rules
from turnover_env.cards import Ints
from turnover_env.errors import InputError, count, one_of
from turnover_env.size import FULL, Size

EPISODES = ("match", "round")
REWARDS = ("win", "tricks", "stake")
MAX_TARGET = 10_000
MAX_STAKE = 1e9


# Written with operators alone, so that they take whole numbers as ints, arrays or tensors.
def _sign(x: Ints) -> Ints:
    return x // (abs(x) + (x == 0))


def _at_least(low: int, x: Ints) -> Ints:
    return x + (low - x) * (x < low)


@dataclass(frozen=True)
class Episode:
    """Checked options. The methods take plain ints, arrays or tensors (N,), like the rules."""

    kind: str
    reward: str
    target: int
    stake: float
    illegal: str
    size: Size = FULL

    def __post_init__(self) -> None:
        one_of("episode", self.kind, EPISODES)
        one_of("reward", self.reward, REWARDS)
        one_of("illegal", self.illegal, ("raise", "forfeit"))
        stake = self.stake
        if not (isinstance(stake, Real) and 0 < stake <= MAX_STAKE):
            raise InputError(f"stake must be above 0 and at most {MAX_STAKE:g}, not {stake!r}")
        object.__setattr__(self, "stake", float(self.stake))
        object.__setattr__(self, "target", count("target", self.target, 1, MAX_TARGET))

    @property
    def is_match(self) -> bool:
        return self.kind == "match"

    def points_needed(self, score: Ints) -> Ints:
        """Points short of the target: none once past it, and none outside a match."""
        return _at_least(0, self.target - score) * self.is_match

    def settle(self, tricks0: Ints, tricks1: Ints, score0: Ints, score1: Ints) -> tuple[Ints, Ints]:
        """At a round's end, with its tricks scored: (the episode is over, seat 0's payment).

        The payment leaves out the "tricks" reward, which is paid trick by trick.
        """
        over = rules.match_over(score0, score1, self.target) | (not self.is_match)
        round_result = _sign(tricks0 - tricks1)
        if self.reward == "win":
            return over, _sign(score0 - score1) * over if self.is_match else round_result
        return over, round_result * (self.stake if self.reward == "stake" else 0)

    def forfeit(self, tricks: Ints, other_tricks: Ints, score: Ints, other_score: Ints) -> Ints:
        """What a player is paid for an illegal card: the loss of every remaining trick."""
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
