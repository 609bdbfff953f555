"""The base class of the shipped agents."""

from typing import Any, Self

import numpy as np

from turnover_env.errors import InputError
from turnover_env.options import GameOptions
from turnover_env.size import Size


class ShippedAgent:
    """The base class of the shipped agents.

    They read the rules from each observation, so one object can play any games, in any order.
    """

    def for_seat(self) -> Self:
        """The object that plays in one seat. It shares this one's random stream."""
        return self

    def start_games(self, games: np.ndarray, options: GameOptions) -> None:
        """Check that it can play games with these `options`."""
        self.check_game(options.size)

    def check_game(self, size: Size) -> None:
        """Raise an InputError if it cannot play this game. Warn if it was trained for another."""

    def networks(self, size: Size) -> list[str]:
        """The names of the checkpoints whose networks it plays this game with."""
        return []

    def nash_rewards(self, options: GameOptions) -> list[str]:
        """The reward that each equilibrium that it plays is solved for, in this game."""
        return []

    def only_network(self) -> Any:
        """The network of an agent that consists of just one. Any other raises an InputError."""
        raise InputError(f"a trained network is needed here, not a {type(self).__name__}")
