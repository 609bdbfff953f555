"""Rates a network against its own earlier snapshots, which shows progress past every baseline."""

from collections import deque
from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from turnover_agents import Result
from turnover_agents.evaluation.statistics import elo_difference
from turnover_agents.networks.checkpoint import build_network, prefixed, under
from turnover_agents.networks.network import Network

_SNAPSHOTS = 2  # the number of earlier snapshots that each rating is measured against


def _elo_gap(result: Result) -> float:
    """The agent's rating minus the opponent's."""
    return elo_difference(result.wins + result.draws / 2, result.losses + result.draws / 2)


class SnapshotRating:
    """The latest snapshots of `network`, with their Elo ratings. Its first weights are rated 0.

    `state` is what the method `state` returned before the run was stopped, or else is empty.
    """

    def __init__(self, network: Network, state: Mapping[str, Tensor]) -> None:
        self._network = network
        self._snapshots: deque[tuple[float, Network]] = deque(maxlen=_SNAPSHOTS)
        if state:
            for index, rating in enumerate(state["ratings"].tolist()):
                self._add(rating, under(f"{index}/", state))
        else:
            self._add(0.0, network.state_dict())

    def update(self, play: Callable[[Network], Result]) -> dict[str, float]:
        """Rate the network, keep it as a snapshot, and return the metrics by tag.

        `play(snapshot)` gives the network's result against one snapshot. The rating is the mean
        of those that the results imply.
        """
        results = [(rating, play(snapshot)) for rating, snapshot in self._snapshots]
        elo = sum(rating + _elo_gap(result) for rating, result in results) / len(results)
        self._add(elo, self._network.state_dict())
        _, latest = results[-1]
        low, high = latest.margin_ci
        return {
            "rating/elo": elo,
            "rating/margin": latest.margin,
            "rating/margin_low": low,
            "rating/margin_high": high,
        }

    def state(self) -> dict[str, Tensor]:
        """The ratings and the snapshots' weights, for a checkpoint."""
        ratings = [rating for rating, _ in self._snapshots]
        tensors = {"ratings": torch.tensor(ratings, dtype=torch.float64)}
        for index, (_, snapshot) in enumerate(self._snapshots):
            tensors |= prefixed(f"{index}/", snapshot.state_dict())
        return tensors

    def _add(self, rating: float, weights: Mapping[str, Tensor]) -> None:
        snapshot = build_network(self._network.config, weights).to(self._network.device)
        self._snapshots.append((rating, snapshot))
