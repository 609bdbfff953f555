"""Rates a network against its own earlier snapshots, which shows progress past every baseline."""

import math
from collections import deque
from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from turnover_agents import Result
from turnover_agents.networks.checkpoint import build_network, prefixed, under
from turnover_agents.networks.network import Network

_SNAPSHOTS = 2


def _elo_gap(result: Result) -> float:
    """One drawn game is added, so that a perfect score has a finite gap."""
    points = result.wins + result.draws / 2 + 0.5
    return 400 * math.log10(points / (2 * result.deals + 1 - points))


class SnapshotRating:
    """The latest measured snapshots of `network`, with their ratings. Its first weights rate 0."""

    def __init__(self, network: Network, state: Mapping[str, Tensor]) -> None:
        self._network = network
        self._snapshots: deque[tuple[float, Network]] = deque(maxlen=_SNAPSHOTS)
        for index, rating in enumerate(state["ratings"].tolist() if state else ()):
            self._add(rating, under(f"{index}/", state))
        if not state:
            self._add(0.0, network.state_dict())

    def update(self, play: Callable[[Network], Result]) -> dict[str, float]:
        """Rate the network by `play` against each snapshot, and add it. Returns metrics by tag."""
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
        ratings = [rating for rating, _ in self._snapshots]
        tensors = {"ratings": torch.tensor(ratings, dtype=torch.float64)}
        for index, (_, snapshot) in enumerate(self._snapshots):
            tensors |= prefixed(f"{index}/", snapshot.state_dict())
        return tensors

    def _add(self, rating: float, weights: Mapping[str, Tensor]) -> None:
        snapshot = build_network(self._network.config, weights).to(self._network.device)
        self._snapshots.append((rating, snapshot))
