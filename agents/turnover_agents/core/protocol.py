"""The agent interface."""

from typing import Protocol

import numpy as np


class Agent(Protocol):
    """A player that receives only observations, and keeps no state about a game.

    The rows of one call may come from any games, in any order. An agent need not inherit from this
    class, and only `act` is required. These methods are optional:

    - `probabilities(observations, action_masks)`: the policy, (N, 52).
    - `action_values(observations, action_masks)`: the expected final margin after each legal card,
      (N, 52).
    - `expected_margin(observations)`: the observer's expected final margin in this round, (N,).
    - `outcome_probabilities(observations)`: the probability of each final margin from -14 to 14,
      (N, 29).
    - `seed(n)`: resets the agent's random number generator.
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
