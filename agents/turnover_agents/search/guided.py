"""A network with search at play time."""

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
from turnover_env.size import FULL, Size
from turnover_env.view import by_size

MAX_BUDGET = 10_000
_MODELS: dict[str, Callable[..., Model]] = {"policy": PolicyModel, "value": ValueModel}


def new_model(network: Network, depth: int | None = None) -> Model:
    """`network` as a guide for search."""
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
        depth: The cards that the network plays after each, before it estimates the result: 8 by
            default. A value network takes none, and looks to the end of the trick.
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
        self._depth, self._module, self._objective = depth, module, objective
        self._device = None if device is None else checked_device(device)
        if network is None and depth is not None:
            network = checkpoint_file(STRONGEST_NETWORK)
        self._given = network
        self._searches: dict[str, CardSearch] = {}  # by default network, or under "" for `network`
        self.seed(seed)
        self.search_for(FULL)  # so that a wrong option is refused at once

    def seed(self, n: int | None) -> None:
        """Restart the random streams."""
        super().seed(n)
        self._model_seed = None if n is None else n + 1
        for search in self._searches.values():
            search.model.seed(self._model_seed)

    def search_for(self, size: Size) -> CardSearch:
        """The search that it uses in this game. A default network is loaded when first needed."""
        default = default_network(size) if self._given is None else ""
        if default not in self._searches:
            source = checkpoint_file(default) if self._given is None else self._given
            self._searches[default] = self._new_search(checkpoint.as_network(source, self._module))
        return self._searches[default]

    def searches(self, rows: np.ndarray) -> Iterator[tuple[CardSearch, np.ndarray]]:
        """Each search that the observations `rows` (N, D) need, and the indices of its rows."""
        groups: dict[int, tuple[CardSearch, list[np.ndarray]]] = {}
        for size, group in by_size(rows):
            search = self.search_for(size)
            groups.setdefault(id(search), (search, []))[1].append(group)
        for search, parts in groups.values():
            yield search, np.sort(np.concatenate(parts))

    def check_game(self, size: Size) -> None:
        self.search_for(size).model.network.warn_of_other_game(size)

    def networks(self, size: Size) -> list[str]:
        return checkpoint.origin_names(self.search_for(size).model.network)

    def expected_margin(self, observations: np.ndarray) -> np.ndarray:
        """The network's own estimate (N,), without search."""
        rows = playable_rows(observations)
        margins = np.empty(len(rows), np.float32)
        for search, group in self.searches(rows):
            margins[group] = search.model.expected_margin(rows[group])
        return margins

    def outcome_probabilities(self, observations: np.ndarray) -> np.ndarray:
        """The network's own prediction (N, 29), without search."""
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
        return cards[:, None] == np.arange(CARDS)

    @startup_work()
    def _new_search(self, network: Network) -> CardSearch:
        network.require_trained("margin", "search")
        import_module("turnover_agents.networks.feature_kernels")  # networks use it once loaded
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
