"""The base class of the shipped agents."""

from typing import Any, Self

import numpy as np

from turnover_env.errors import InputError
from turnover_env.options import GameOptions
from turnover_env.size import Size


class ShippedAgent:
    """It reads the rules from each observation, so one object can play any games, in any order."""

    def for_seat(self) -> Self:
        """The object that plays in one seat. It shares this one's random stream."""
        return self

    def start_games(self, games: np.ndarray, options: GameOptions) -> None:
        """Refuse or warn of the game, as `check_game` does."""
        self.check_game(options.size)

    def check_game(self, size: Size) -> None:
        """Raise an InputError if it cannot play this game. Warn if it was trained for another."""

    def networks(self, size: Size) -> list[str]:
        """The names of the checkpoints whose networks it plays this game with."""
        return []

    def nash_rewards(self, options: GameOptions) -> list[str]:
        """What each equilibrium that it follows is solved for, in this game."""
        return []

    def only_network(self) -> Any:
        """The network that is all there is to this agent. Raises an InputError if there is none."""
        raise InputError(f"a trained network is needed here, not a {type(self).__name__}")
