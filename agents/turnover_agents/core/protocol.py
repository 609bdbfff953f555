"""What an agent is."""

from typing import Protocol

import numpy as np


class Agent(Protocol):
    """A player that sees observations and nothing else, and keeps no memory of a game.

    Only `act` is required. An agent may also have:

    - `probabilities(observations, action_masks)`: its policy, (N, 52)
    - `expected_margin(observations)`: the observer's final margin in this round, (N,)
    - `outcome_probabilities(observations)`: the chance of each such margin, -14 to 14, (N, 29)
    - `seed(n)`: restarts its random stream
    """

    def act(self, observations: np.ndarray, action_masks: np.ndarray) -> np.ndarray:
        """A legal card (N,) for each row of `observations` (N, D) and `action_masks` (N, 52)."""
        ...
