"""The `search` agent, which improves on a network by searching at play time."""

from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import torch

from turnover_agents.core.checkpoint_files import (
    STRONGEST_NETWORK,
    checkpoint_file,
    default_network,
)
from turnover_agents.networks import checkpoint
from turnover_agents.networks.network import OUTCOMES, Network
from turnover_agents.search.card_values import CardSearch
from turnover_agents.search.model import Model
from turnover_agents.search.objectives import Objective
from turnover_agents.search.policy_model import PolicyModel
from turnover_agents.search.sampled_deals import playable_rows
from turnover_agents.search.searcher import Searcher
from turnover_agents.search.value_model import ValueModel
from turnover_env import rules
from turnover_env.cards import CARDS
from turnover_env.devices import checked_device
from turnover_env.engine.startup import startup_work
from turnover_env.errors import count
from turnover_env.options import STANDARD_SETUP, Setup
from turnover_env.view import by_setup

MAX_BUDGET = 10_000
_MODELS: dict[str, Callable[..., Model]] = {"policy": PolicyModel, "value": ValueModel}


def new_model(network: Network, depth: int | None = None) -> Model:
    """The `Model` through which search uses `network`."""
    return _MODELS[network.kind](network, depth)


class SearchAgent(Searcher):
    """Tries the network's likeliest cards in sampled deals, and solves endings exactly.

    In a sampled deal, each side chooses its cards from its own observation only.

    Args:
        seed: Fixes the sampled deals.
        network: A checkpoint, or a loaded network. By default it is `champion` in the standard
            game or with a `depth`, and otherwise `expectimax`.
        budget: The most deals in which one card is tried.
        width: The most cards that are tried.
        depth: How many more cards the network plays after a tried card, before it estimates the
            result. The default is 8. A value network takes no depth, and looks to the end of the
            trick.
        module: The `file:Class` of the network, if it is a user's own module.
        objective: `"margin"`, `"stake"` or `"match"`. The last two need an outcome head. By
            default it is the match in a match, if there is that head, and otherwise the margin.
        endings: The solver is tried with this many cards left, or fewer. With 0, the network
            values every card.
        device: Where the network runs. The deals and the solver stay on the CPU.
    """

    def __init__(
        self,
        seed: int | None = None,
        network: Network | Path | None = None,
        budget: int = 128,
        width: int = 5,
        depth: int | None = None,
        module: str | Callable[..., Any] = "",
        objective: str | None = None,
        device: str | torch.device | None = None,
        endings: int = 14,
    ) -> None:
        self._endings = count("endings", endings, 0, CARDS)
        self._budget = count("budget", budget, 1, MAX_BUDGET)
        self._width = count("width", width, 1, rules.MAX_LEGAL)
        self._depth = depth
        self._module = module
        self._objective = objective
        self._device = None if device is None else checked_device(device)
        if network is None and depth is not None:
            network = checkpoint_file(STRONGEST_NETWORK)
        self._given_network = network
        # The key is the name of a default network, or "" for a network that was given.
        self._searches: dict[str, CardSearch] = {}
        self.seed(seed)
        self.search_for(STANDARD_SETUP)  # Building a search checks the remaining options.

    def seed(self, n: int | None) -> None:
        """Restart the random streams."""
        super().seed(n)
        self._model_seed = None if n is None else n + 1
        for search in self._searches.values():
            search.model.seed(self._model_seed)

    def search_for(self, setup: Setup) -> CardSearch:
        """The search that it uses in this game. A default network is loaded when first needed."""
        key = default_network(setup) if self._given_network is None else ""
        if key not in self._searches:
            source = checkpoint_file(key) if self._given_network is None else self._given_network
            self._searches[key] = self._new_search(checkpoint.as_network(source, self._module))
        return self._searches[key]

    def searches(self, rows: np.ndarray) -> Iterator[tuple[CardSearch, np.ndarray]]:
        """Each search that the observations `rows` (N, D) need, and the indices of its rows."""
        # Several games can share one search, and their rows are then searched together.
        groups_by_search: dict[CardSearch, list[np.ndarray]] = {}
        for setup, group in by_setup(rows):
            groups_by_search.setdefault(self.search_for(setup), []).append(group)
        for search, groups in groups_by_search.items():
            yield search, np.sort(np.concatenate(groups))

    def check_game(self, setup: Setup) -> None:
        """Warn if the network was trained for another game."""
        self.search_for(setup).model.network.warn_of_other_game(setup)

    def networks(self, setup: Setup) -> list[str]:
        """The checkpoints whose networks it plays this game with."""
        return checkpoint.origin_names(self.search_for(setup).model.network)

    def expected_margin(self, observations: np.ndarray) -> np.ndarray:
        """The final margin (N,) as the network estimates it, without search."""
        rows = playable_rows(observations)
        margins = np.empty(len(rows), np.float32)
        for search, group in self.searches(rows):
            margins[group] = search.model.expected_margin(rows[group])
        return margins

    def outcome_probabilities(self, observations: np.ndarray) -> np.ndarray:
        """The chance (N, 29) of each final margin as the network predicts it, without search."""
        rows = playable_rows(observations)
        outcomes = np.empty((len(rows), OUTCOMES), np.float32)
        for search, group in self.searches(rows):
            outcomes[group] = search.model.outcome_probabilities(rows[group])
        return outcomes

    def _search(self, rows: np.ndarray, legal: np.ndarray) -> np.ndarray:
        cards = np.empty(len(rows), np.int64)
        for search, group in self.searches(rows):
            policy = search.model.priors(rows[group], legal[group])
            cards[group] = search.choose(rows[group], policy, legal[group], self._rng)
        # The chosen card scores 1, and every other card 0.
        return cards[:, None] == np.arange(CARDS)

    @startup_work()
    def _new_search(self, network: Network) -> CardSearch:
        network.require_trained("margin", "search")
        # Networks compute their features with these faster kernels only if they are imported.
        import_module("turnover_agents.networks.feature_kernels")
        if self._device is not None:
            network.to(self._device)
        model = new_model(network, self._depth)
        search = CardSearch(
            model=model,
            objective=Objective(model, self._objective),
            budget=self._budget,
            hands=(self._budget + 1) // 2,
            width=self._width,
            endings=self._endings,
        )
        model.seed(self._model_seed)
        return search
