"""A player that looks one trick ahead with a `ValueNetwork`, over the opponent's possible hands."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch

from turnover_agents.core.validation import checked
from turnover_agents.networks import checkpoint
from turnover_agents.networks.network import Network
from turnover_agents.networks.network_agent import NetworkAgent, policy_agent
from turnover_agents.networks.value_network import ValueNetwork
from turnover_agents.search.beliefs import ALL_HANDS
from turnover_agents.search.model import PROBABILITY_FLOOR
from turnover_agents.search.sampled_deals import playable_rows
from turnover_agents.search.searcher import Searcher
from turnover_agents.search.value_model import DEFAULT_HANDS, ValueModel, with_exact_ties
from turnover_env.devices import checked_device
from turnover_env.errors import InputError, count, one_of
from turnover_env.options import Setup

_PRIOR_WEIGHT = 0.04  # the weight of the prior's log-probability, in tricks per nat


class ExpectimaxAgent(Searcher):
    """Plays the card with the highest value, averaged over the hands that the opponent may have.

    Args:
        network: A checkpoint of a `ValueNetwork`, or a loaded one.
        seed: Fixes the sampled hands.
        budget: The most hands that are considered.
        infer_hand: Whether to weight them by the opponent's latest replies.
        prior: A policy network, or its checkpoint. 0.04 times its log-probability of each card is
            added to that card's value.
        module: The `file:Class` of that prior, if it is a user's own module.
        device: Where the networks run, by default the CPU for a checkpoint.
    """

    def __init__(
        self,
        network: Network | Path,
        seed: int | None = None,
        budget: int = DEFAULT_HANDS,
        infer_hand: bool = True,
        prior: Network | Path | None = None,
        module: str | Callable[..., Any] = "",
        device: str | torch.device | None = None,
    ) -> None:
        hands = count("budget", budget, 1, ALL_HANDS)
        one_of("infer_hand", infer_hand, (True, False))
        if module and prior is None:
            raise InputError("a value network takes no module: that option is only for a prior")
        self.network = cast(ValueNetwork, checkpoint.as_network(network))
        if device is not None:
            self.network.to(checked_device(device))
        self.prior: NetworkAgent | None = None
        if prior is not None:
            self.prior = policy_agent(prior, module=module, device=self.network.device)
        self._model = ValueModel(self.network, hands=hands, infers_hand=infer_hand)
        self.seed(seed)

    def seed(self, n: int | None) -> None:
        """Restart the random streams."""
        self._model.seed(n)
        if self.prior:
            self.prior.seed(n)

    def check_game(self, setup: Setup) -> None:
        """Warn if a network was trained for another game."""
        self.network.warn_of_other_game(setup)
        if self.prior:
            self.prior.check_game(setup)

    def networks(self, setup: Setup) -> list[str]:
        """The checkpoints whose networks it plays with."""
        prior_names = self.prior.networks(setup) if self.prior else []
        return [*checkpoint.origin_names(self.network), *prior_names]

    def only_network(self) -> Network:
        """Its value network. With a prior it has two networks, so this raises InputError."""
        if self.prior:
            raise InputError("one network is needed here, so leave out the prior")
        return self.network

    def action_values(self, observations: np.ndarray, action_masks: np.ndarray) -> np.ndarray:
        """The expected final margin (N, 52) after each card, with any prior's term added.

        It is NaN for a card that is not legal.
        """
        rows, legal = checked(observations, action_masks)
        return np.where(legal, self._search(playable_rows(rows), legal), np.nan)

    def expected_margin(self, observations: np.ndarray) -> np.ndarray:
        """The final margin (N,) in this round, for observers who are to move."""
        return self._model.expected_margin(observations)

    def outcome_probabilities(self, observations: np.ndarray) -> np.ndarray:
        """The chance (N, 29) of each final margin from -14 to 14, for observers who are to move."""
        return self._model.outcome_probabilities(observations)

    def _search(self, rows: np.ndarray, legal: np.ndarray) -> np.ndarray:
        values = self._model.card_values(rows, legal)
        if self.prior is None:
            return values
        policy = np.maximum(self.prior.probabilities(rows, legal), PROBABILITY_FLOOR)
        return with_exact_ties(values + _PRIOR_WEIGHT * np.log(policy))
