"""The games that an evaluation plays: their options, and the scores at which they start."""

from dataclasses import asdict, dataclass, replace
from typing import Any

from turnover_env.engine import inputs
from turnover_env.options import GameOptions, checked_setup


@dataclass(frozen=True)
class Conditions:
    """A game's options, and the scores of seats 0 and 1 at the start of a match.

    The scores are not in `GameOptions`, because an env takes them at each reset.
    """

    game: GameOptions  # its reward matches the result's main figure, so agents can play for that
    scores: tuple[int, int] = (0, 0)

    @classmethod
    def of(
        cls,
        *,
        episode: str = "round",
        target: int = 100,
        stake: float | None = None,
        scores: Any = (0, 0),
        **setup: Any,
    ) -> "Conditions":
        """The conditions for these arguments of `evaluate`. Raises InputError for a wrong one."""
        payment: dict[str, Any]
        if stake is not None:
            payment = {"reward": "stake", "stake": stake}
        else:
            payment = {"reward": "tricks" if episode == "round" else "win"}
        game = GameOptions(
            episode=episode, target=target, **payment, **asdict(checked_setup(setup))
        )
        return cls(game, inputs.starting_scores(scores, game))

    def for_share(self) -> "Conditions":
        """These conditions with the share of wins as the main figure, unless there is a stake."""
        return self if self.stake else replace(self, game=replace(self.game, reward="win"))

    @property
    def stake(self) -> float | None:
        """What each player bets on a round, or None if they do not play for money."""
        return self.game.stake if self.game.reward == "stake" else None

    def keywords(self) -> dict[str, Any]:
        """The arguments for which `of` gives these conditions."""
        return {
            "episode": self.game.episode,
            "target": self.game.target,
            "stake": self.stake,
            "scores": self.scores,
            **asdict(self.game.setup),
        }
