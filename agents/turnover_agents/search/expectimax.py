"""A player that looks one trick ahead with a `ValueNetwork`, over the opponent's possible hands."""

from collections.abc import Callable
from pathlib import Path
from typing import cast

import numpy as np
import torch

from turnover_agents.core.validation import checked
from turnover_agents.networks import checkpoint
from turnover_agents.networks.network import OUTCOMES
from turnover_agents.networks.value_network import ValueNetwork
from turnover_agents.search.beliefs import ALL_HANDS, weigh_hands
from turnover_agents.search.equivalent_cards import representatives
from turnover_agents.search.sampled_deals import by_size, playable_rows
from turnover_agents.search.searcher import Searcher
from turnover_env import Positions
from turnover_env.cards import CARDS
from turnover_env.devices import checked_device
from turnover_env.engine.sampling import sample_worlds
from turnover_env.errors import count, one_of
from turnover_env.options import GameOptions
from turnover_env.positions import positions_of

# From M worlds, with the observer in seat 0, and the row (M,) that each is of: values (M, K).
Measure = Callable[[Positions, np.ndarray], np.ndarray]

_TIE = 1e-4  # tricks
_WORLDS = 2048  # at once, which bounds memory


class ExpectimaxAgent(Searcher):
    """Plays the card with the highest value, averaged over the hands that the opponent may have.

    Args:
        network: A checkpoint of `td`, or a loaded network.
        seed: Fixes the sampled hands.
        budget: The most hands that are considered.
        infer_hand: Whether to weight them by the opponent's latest replies.
        device: Where the network runs, by default the CPU for a checkpoint.
    """

    def __init__(
        self,
        network: Path | ValueNetwork,
        seed: int | None = None,
        budget: int = 26,
        infer_hand: bool = True,
        device: str | torch.device | None = None,
    ) -> None:
        self._budget = count("budget", budget, 1, ALL_HANDS)
        one_of("infer_hand", infer_hand, (True, False))
        self._infers_hand = infer_hand
        if not isinstance(network, ValueNetwork):
            network = cast(ValueNetwork, checkpoint.load(network).network)
        self.network = network if device is None else network.to(checked_device(device))
        self.seed(seed)

    def start_games(self, games: np.ndarray, options: GameOptions) -> None:
        """Refuse other rules than the standard ones."""
        options.size.require_standard_play("expectimax")

    def action_values(self, observations: np.ndarray, action_masks: np.ndarray) -> np.ndarray:
        """The expected final margin (N, 52) after each card, and NaN for one that is not legal."""
        rows, legal = checked(observations, action_masks)
        values = self._search(playable_rows(rows), legal)
        same = representatives(rows, np.zeros(legal.shape, np.float32), True)
        return np.where(legal, np.take_along_axis(values, same, axis=1), np.nan)

    def expected_margin(self, observations: np.ndarray) -> np.ndarray:
        """The final margin (N,) in this round, for observers who are to move."""
        self.network.require_trained("margin", "expected_margin")
        return self._averages(playable_rows(observations), self._card_values, CARDS).max(axis=1)

    def outcome_probabilities(self, observations: np.ndarray) -> np.ndarray:
        """The chance (N, 29) of each final margin from -14 to 14, for observers who are to move."""
        self.network.require_trained("outcome", "outcome_probabilities")
        rows = playable_rows(observations)
        best = self._averages(rows, self._card_values, CARDS).argmax(axis=1)
        return self._averages(
            rows, lambda worlds, row: self.network.outcomes(worlds.play(best[row]), 0), OUTCOMES
        )

    def _search(self, rows: np.ndarray, legal: np.ndarray) -> np.ndarray:
        values = self._averages(rows, self._card_values, CARDS)
        best = values.max(axis=1, keepdims=True)
        # Cards that mirror each other differ only by rounding, which depends on the batch.
        return np.where(values > best - _TIE, best, values)

    def _card_values(self, worlds: Positions, rows: np.ndarray) -> np.ndarray:
        return np.nan_to_num(self.network.card_values(worlds), copy=False, nan=-np.inf)

    def _averages(self, rows: np.ndarray, measure: Measure, columns: int) -> np.ndarray:
        """The mean (N, columns) of `measure` over the possible hands, for observations `rows`."""
        found, step = np.empty((len(rows), columns)), max(_WORLDS // self._budget, 1)
        model = self.network if self._infers_hand else None
        for _, group in by_size(rows):
            for part in np.split(group, range(step, len(group), step)):
                hands, weights = weigh_hands(model, rows[part], self._budget, self._rng)
                row, hand = np.nonzero(weights)
                worlds = positions_of(sample_worlds(rows[part], hands, self._rng))[
                    weights.ravel() > 0
                ]
                weighted = measure(worlds, part[row]) * weights[row, hand, None]
                found[part] = np.add.reduceat(weighted, np.flatnonzero(hand == 0))
        return found
