"""The interface between a learning algorithm and the trainer."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map_only

from turnover_agents.networks.network import Network, Output
from turnover_train.algorithms.optimizer import Optimizer
from turnover_train.config.keys import Config, Schedule
from turnover_train.rollout.engines import Engine
from turnover_train.rollout.rollout import Batch, Rollout, Turn
from turnover_train.runtime.cluster import Cluster
from turnover_train.runtime.hardware import arithmetic

Metrics = dict[str, Tensor]  # numbers () by tag
Loss = Callable[[Batch], tuple[Tensor, Metrics]]


class Algorithm(nn.Module):
    """How cards are chosen in training, and how a network learns from them."""

    def __init__(self, config: Config, network: Network, engine: Engine, cluster: Cluster) -> None:
        super().__init__()
        self.config, self.network = config, network
        self._engine, self._cluster = engine, cluster
        self.optimizer = Optimizer(config, network)
        self.schedule = Schedule(*(torch.zeros((), device=engine.device) for _ in Schedule._fields))
        self._gradient = engine.graphed(self.optimizer.gradient_of(engine.compiled(self.loss)))
        self._step = engine.graphed(self.optimizer.step)

    def act(self, turn: Turn) -> Output:
        """The logits that cards are drawn from, and the values, for the games of `turn`."""
        return self.predict(turn.features, turn.action_masks)

    def targets(self, rollout: Rollout) -> Batch:
        """All that `loss` needs of `rollout`, as `rollout.batch` arranges it."""
        raise NotImplementedError

    def loss(self, batch: Batch) -> tuple[Tensor, Metrics]:
        """The loss () on some rows of what `targets` gave, and metrics to log."""
        raise NotImplementedError

    def update(self, rollout: Rollout) -> Metrics:
        """Learn from `rollout`. Returns metrics to log."""
        return self.fit(self.targets(rollout))

    def predict(self, features: Any, action_masks: Tensor) -> Output:
        """The network's output, at the config's precision."""
        with arithmetic(self.config.precision, self._engine.device):
            return self.network.predict(
                features, action_masks, fixed_shapes=self._engine.fixed_shapes
            )

    def fit(self, batch: Batch) -> Metrics:
        """Gradient steps on `epochs` passes over `batch`, in shuffled minibatches.

        Returns the mean of each metric. Nothing is read back from the device.
        """
        history = []
        self.network.train()
        for _ in range(self.config.epochs):
            order = self._engine.permutation(len(tree_leaves(batch)[0]), self.rng)
            for rows in order.split(math.ceil(self.config.minibatch / self._cluster.size)):
                metrics = self._gradient(_select(batch, rows))
                self._cluster.average_(self.optimizer.gradient)
                metrics = {**metrics, "ppo/gradient_norm": self._step(self.schedule.learning_rate)}
                history.append(torch.stack(list(metrics.values())))
        self.network.eval()
        return dict(zip(metrics, torch.stack(history).mean(dim=0), strict=True))

    def moments(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and the variance, float64 (), of `values` over all ranks."""
        wide = values.double()
        moments = torch.stack([wide.mean(), wide.square().mean()])
        self._cluster.average_(moments)
        mean, square = moments
        return mean, (square - mean * mean).clamp(min=0)

    def _begin_update(self, step: int, rng: np.random.Generator) -> None:
        self.rng, schedule = rng, self.config.schedule(step)
        if self._engine.fixed_shapes:
            # In place, since compiled code and CUDA graphs would keep a float's first value.
            for tensor, value in zip(self.schedule, schedule, strict=True):
                tensor.fill_(value)
        else:
            self.schedule = schedule


def _select(batch: Batch, rows: Tensor) -> Batch:
    return tree_map_only(Tensor, lambda field: field.index_select(0, rows), batch)
