"""The kind of game that an evaluation plays."""

from dataclasses import asdict, dataclass
from typing import Any

from turnover_env.engine import inputs
from turnover_env.options import GameOptions
from turnover_env.size import FULL, Size


@dataclass(frozen=True, kw_only=True)
class Conditions:
    """The checked settings that all games of an evaluation share.

    Raises:
        ValueError: A setting is invalid, or the scores are not those of a match in progress.
    """

    episode: str = "round"
    target: int = 100
    stake: float | None = None  # what each player bets on a round, if the games are for money
    scores: tuple[int, int] = (0, 0)  # at the start of a match, by seat
    size: Size = FULL

    def __post_init__(self) -> None:
        object.__setattr__(self, "target", self.options.target)
        object.__setattr__(self, "scores", inputs.starting_scores(self.scores, self.options))
        if self.stake is not None:
            object.__setattr__(self, "stake", GameOptions(stake=self.stake).stake)

    @property
    def options(self) -> GameOptions:
        """The options of the env that plays these games."""
        kind = {"episode": self.episode, "target": self.target, **asdict(self.size)}
        return GameOptions(reward="tricks", illegal="forfeit", **kind)

    def keywords(self) -> dict[str, Any]:
        """The arguments of `evaluate` that play these games."""
        values = asdict(self)
        size = values.pop("size")
        return values | size
