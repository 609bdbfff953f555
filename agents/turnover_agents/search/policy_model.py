"""A policy network as a guide for search."""

import numpy as np

from turnover_agents.networks.network import Network
from turnover_agents.networks.network_agent import NetworkAgent
from turnover_agents.search.lookahead import try_cards
from turnover_agents.search.model import Model
from turnover_agents.search.predictions import log_policies
from turnover_env import BatchEnv
from turnover_env.cards import CARDS
from turnover_env.engine.games import Games
from turnover_env.errors import count

_DEFAULT_DEPTH = 8


class PolicyModel(Model):
    """Values a card by playing `depth` more of the network's likeliest cards for both sides."""

    explains_leads = True
    may_repeat_hands = False  # each hand costs several passes through the network

    def __init__(self, network: Network, depth: int | None = None) -> None:
        self.network = network
        self._depth = _DEFAULT_DEPTH if depth is None else count("depth", depth, 0, CARDS)
        self._agent = NetworkAgent(network, seed=0, deterministic=True)

    def seed(self, n: int | None) -> None:
        self._agent.seed(n)

    def priors(self, rows: np.ndarray, legal: np.ndarray) -> np.ndarray:
        return self._agent.probabilities(rows, legal)

    def play_chances(self, worlds: Games, cards: np.ndarray, roots: np.ndarray) -> np.ndarray:
        every_world = np.arange(len(worlds))
        log_probabilities = log_policies(self.network, worlds, every_world)
        return np.exp(log_probabilities[every_world, cards])

    def values_after(
        self, worlds: Games, cards: np.ndarray, roots: np.ndarray, *, with_outcomes: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        return try_cards(
            self.network, worlds, roots, cards, depth=self._depth, with_outcomes=with_outcomes
        )

    def opening_outcomes(self, openings: BatchEnv) -> np.ndarray:
        return self.outcome_probabilities(openings.current().observation)

    def expected_margin(self, rows: np.ndarray) -> np.ndarray:
        return self._agent.expected_margin(rows)

    def outcome_probabilities(self, rows: np.ndarray) -> np.ndarray:
        return self._agent.outcome_probabilities(rows)
