"""OpenSpiel's Python ISMCTS bot as an agent. The C++ version crashes on games written in Python.

turnover eval examples.openspiel_ismcts:Player,simulations=30 random --deals 10
"""

import numpy as np

from turnover_env.openspiel import state_from_observation

# isort: split
# The import above registers the game, or names the extra that is missing.
import pyspiel
from open_spiel.python.algorithms import ismcts, mcts


class Player:
    """Information set Monte Carlo tree search, with `simulations` random playouts for a card."""

    def __init__(self, seed: int | None = None, simulations: int = 100) -> None:
        self.game = pyspiel.load_game("turnover_bridge", {"reward": "tricks"})
        rng = np.random.RandomState(seed)
        self.rng = rng
        self.bot = ismcts.ISMCTSBot(
            self.game,
            mcts.RandomRolloutEvaluator(random_state=rng),
            uct_c=6.0,
            max_simulations=simulations,
            random_state=rng,
        )
        # The bot's default resampler would draw the hidden cards without our seed.
        self.bot.set_resampler(lambda state, seat: state.resample_from_infostate(seat, rng.rand))

    def act(self, observations: np.ndarray, action_masks: np.ndarray) -> np.ndarray:
        states = (state_from_observation(self.game, seen, self.rng.rand) for seen in observations)
        return np.array([self.bot.step(state) for state in states])
