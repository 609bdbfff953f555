"""The kind of game that an evaluation plays."""

from dataclasses import asdict, dataclass, replace
from typing import Any

from turnover_env.engine import inputs
from turnover_env.options import GameOptions
from turnover_env.size import checked_size


@dataclass(frozen=True)
class Conditions:
    """A game's options, and the scores of seats 0 and 1 at the start of a match."""

    game: GameOptions  # its reward is the main figure, so that agents can play for that
    scores: tuple[int, int] = (0, 0)

    @classmethod
    def of(
        cls,
        *,
        episode: str = "round",
        target: int = 100,
        stake: float | None = None,
        scores: Any = (0, 0),
        **size: Any,
    ) -> "Conditions":
        """The conditions for these arguments of `evaluate`. Raises InputError for a wrong one."""
        paid: dict[str, Any] = {"reward": "tricks" if episode == "round" else "win"}
        if stake is not None:
            paid = {"reward": "stake", "stake": stake}
        game = GameOptions(episode=episode, target=target, **paid, **asdict(checked_size(size)))
        return cls(game, inputs.starting_scores(scores, game))

    def for_share(self) -> "Conditions":
        """These conditions, where the main figure is the share of wins."""
        return self if self.stake else replace(self, game=replace(self.game, reward="win"))

    @property
    def stake(self) -> float | None:
        return self.game.stake if self.game.reward == "stake" else None

    def keywords(self) -> dict[str, Any]:
        """The reverse of `of`."""
        kind = {"episode": self.game.episode, "target": self.game.target, "stake": self.stake}
        return kind | {"scores": self.scores, **asdict(self.game.size)}
