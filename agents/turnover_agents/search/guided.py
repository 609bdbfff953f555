"""A network with search at play time."""

from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np
import torch

from turnover_agents.core.checkpoint_header import holds_value_network
from turnover_agents.core.names import STRONGEST_NETWORK, checkpoint_file
from turnover_agents.networks.network_agent import NetworkAgent, load_network_agent
from turnover_agents.search.card_values import CardSearch
from turnover_agents.search.expectimax import ExpectimaxAgent
from turnover_agents.search.objectives import Model, Objective
from turnover_agents.search.searcher import Searcher
from turnover_env import BatchEnv, rules
from turnover_env.cards import CARDS
from turnover_env.errors import InputError, count
from turnover_env.options import GameOptions

MAX_BUDGET = 10_000
_DEPTH = 8
_TEMPERATURE = 0.1  # tricks: turns the values of `expectimax` into probabilities


class SearchAgent(Searcher):
    """Tries the network's likeliest cards in sampled deals, and solves endings exactly.

    In a sampled deal, each side chooses its cards from its own observation only.

    Args:
        seed: Fixes the sampled deals.
        network: A checkpoint, a run folder, the name of a shipped network, or a loaded one.
        budget: The most deals in which one card is tried.
        width: The most cards that are tried.
        depth: The cards that the network plays after each, before it estimates the result: 8 by
            default. A value network takes none, and looks to the end of the trick.
        module: The `file:Class` of the network, if it is a user's own module.
        objective: `"margin"`, `"stake"` or `"match"`. The last two need an outcome head. By
            default it is the match in a match, if there is that head, and otherwise the margin.
        device: Where the network runs. The deals and the solver stay on the CPU.
    """

    def __init__(
        self,
        seed: int | None = None,
        network: str | Path | Model = STRONGEST_NETWORK,
        budget: int = 128,
        width: int = 5,
        depth: int | None = None,
        module: str = "",
        objective: str | None = None,
        device: str | torch.device = "cpu",
    ) -> None:
        budget = count("budget", budget, 1, MAX_BUDGET)
        cards = _DEPTH if depth is None else count("depth", depth, 0, CARDS)
        self.width = count("width", width, 1, rules.MAX_LEGAL)
        if not isinstance(network, Model):
            file = checkpoint_file(str(network))
            if holds_value_network(file):
                network = ExpectimaxAgent(file, device=device)
            else:
                network = load_network_agent(file, module=module, device=device)
        network.network.require_trained("margin", "search")
        network.network.rules_of.require_standard_play("search")
        self.model: Model
        if isinstance(network, NetworkAgent):
            self.model = NetworkAgent(network.network, seed=0, deterministic=True)
        elif depth is None and not module:
            self.model = ExpectimaxAgent(network.network, seed=0, infer_hand=False)
        else:
            raise InputError("search with a value network takes no depth and no module")
        self.search = CardSearch(
            model=self.model,
            objective=Objective(self.model, objective),
            budget=budget,
            depth=cards,
            hands=(budget + 1) // 2,
        )
        self._compile()
        self.seed(seed)

    def seed(self, n: int | None) -> None:
        """Restart the random streams."""
        super().seed(n)
        self.model.seed(None if n is None else n + 1)

    def start_games(self, games: np.ndarray, options: GameOptions) -> None:
        """Refuse other rules than the standard ones."""
        options.size.require_standard_play("search")

    def expected_margin(self, observations: np.ndarray) -> np.ndarray:
        """The network's own estimate, without search."""
        return self.model.expected_margin(observations)

    def outcome_probabilities(self, observations: np.ndarray) -> np.ndarray:
        """The network's own prediction, without search."""
        return self.model.outcome_probabilities(observations)

    def priors(self, rows: np.ndarray, legal: np.ndarray) -> np.ndarray:
        """The network's probability (N, 52) for each card, which decides those that are tried."""
        if isinstance(self.model, NetworkAgent):
            return self.model.probabilities(rows, legal)
        values = self.model.action_values(rows, legal) / _TEMPERATURE
        return torch.from_numpy(np.nan_to_num(values, nan=-np.inf)).softmax(dim=1).numpy()

    def _compile(self) -> None:
        """Run the compiled parts once, so that this does not count against the time for a move."""
        import_module("turnover_agents.networks.feature_kernels")  # networks use it once loaded
        search, rng = replace(self.search, budget=1, depth=1, hands=2), np.random.default_rng(0)
        ending = BatchEnv(1, episode="round", suits=2, ranks=3, piles=1, hand_cards=1)
        for env in BatchEnv(1), ending:
            step = env.reset(seed=0)
            policy = self.priors(step.observation, step.action_mask)
            search.evaluate(step.observation, policy, step.action_mask != 0, rng)

    def _search(self, rows: np.ndarray, legal: np.ndarray) -> np.ndarray:
        policy = self.priors(rows, legal)
        cards = self.search.choose(rows, policy, legal, self.width, self._rng)
        return cards[:, None] == np.arange(CARDS)
