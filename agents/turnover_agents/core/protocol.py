"""The agent interface, and the base class of the shipped agents."""

from typing import Any, Protocol, Self

import numpy as np

from turnover_env.errors import InputError
from turnover_env.options import GameOptions, Setup

FORFEIT = -100
"""An agent that finds no legal card may return this in its place. It loses that episode."""


class ServiceError(OSError):
    """A service that an agent needs has failed. This stops an evaluation, and is not a forfeit."""


class Agent(Protocol):
    """A player that receives only observations.

    The rows of one call may come from any games, in any order. An agent need not inherit from this
    class, and only `act` is required. These are optional:

    - `probabilities(observations, action_masks)`: the policy, (N, 52).
    - `action_values(observations, action_masks)`: the expected final margin after each legal card,
      (N, 52).
    - `expected_margin(observations)`: the observer's expected final margin in this round, (N,).
    - `outcome_probabilities(observations)`: the probability of each final margin from -14 to 14,
      (N, 29).
    - `ignores_history = True`: the policy depends on the cards that are left, the voids and the
      tricks, and not on who played what when. `exploitability` then asks far fewer questions.
    - `seed(n)`: resets the agent's random number generator.
    - `start_games(games, options)`: episodes begin, with the numbers `games`, int64 (K,), and these
      `GameOptions`. If `act` has a parameter `games` too, it gets each row's number, so the agent
      can have a memory. A number says nothing of the deal, and is used again once its episode ends.
    - `get_state(games)` and `set_state(games, state)`: that memory as a dict of arrays, for a
      training run to save.
    """

    def act(self, observations: np.ndarray, action_masks: np.ndarray) -> np.ndarray:
        """Choose a card in each of N games.

        Args:
            observations: float32 (N, 560), each from the player to move.
            action_masks: (N, 52), nonzero for the legal cards.

        Returns:
            Integers (N,): a legal card number for each row.
        """
        ...


class ShippedAgent:
    """The base class of the shipped agents.

    They read the rules from each observation, so one object can play any games, in any order.
    """

    def for_seat(self) -> Self:
        """The object that plays in one seat. It shares this one's random stream."""
        return self

    def start_games(self, games: np.ndarray, options: GameOptions) -> None:
        """Check that it can play games with these `options`."""
        self.check_game(options.setup)

    def check_game(self, setup: Setup) -> None:
        """Raise an InputError if it cannot play this game. Warn if it was trained for another."""

    def networks(self, setup: Setup) -> list[str]:
        """The names of the checkpoints whose networks it plays this game with."""
        return []

    def nash_rewards(self, options: GameOptions) -> list[str]:
        """The reward that each equilibrium that it plays is solved for, in this game."""
        return []

    def only_network(self) -> Any:
        """The network of an agent that consists of just one. Any other raises an InputError."""
        raise InputError(f"a trained network is needed here, not a {type(self).__name__}")
