"""Improves a network from its decisions, in step with the other ranks."""

import math

import numpy as np
import torch
from torch import Tensor

from turnover_agents.networks.network import Network
from turnover_train.algorithms.loss import extra_loss, ppo_loss
from turnover_train.algorithms.optimizer import Optimizer
from turnover_train.config.keys import Config, Schedule
from turnover_train.rollout.collector import Decisions
from turnover_train.rollout.engines import Engine
from turnover_train.runtime.cluster import Cluster
from turnover_train.runtime.hardware import arithmetic


class Learner:
    """PPO's passes over an update's decisions. It reads nothing back from the device."""

    def __init__(self, config: Config, engine: Engine, network: Network, cluster: Cluster) -> None:
        self._config, self._engine, self._network, self._cluster = config, engine, network, cluster
        self.optimizer = Optimizer(config, network)
        self._loss = engine.compiled(self._loss_and_parts)
        # Two graphs, since the ranks exchange their gradients between them.
        self._backward = engine.graphed(self._fill_gradient)
        self._step = engine.graphed(self.optimizer.step)

    def update(
        self, decisions: Decisions, step: int, rng: np.random.Generator
    ) -> dict[str, Tensor]:
        """Train on `decisions`, with the schedules at `step`. Returns mean figures () by tag."""
        config, cluster, engine = self._config, self._cluster, self._engine
        schedule = config.schedule(step)
        if engine.fixed_shapes:
            schedule = Schedule(*(torch.full((), x, device=engine.device) for x in schedule))
        gain_mean, gain_variance = self._moments(decisions.advantage)
        _, return_variance = self._moments(decisions.value_target)
        scaled = (decisions.advantage - gain_mean) / (gain_variance.sqrt() + 1e-8)
        decisions, history = decisions._replace(advantage=scaled), []
        self._network.train()
        for _ in range(config.epochs):
            order = engine.permutation(len(scaled), rng)
            for index in order.split(math.ceil(config.minibatch / cluster.size)):
                parts = self._backward(decisions.rows(index), schedule)
                cluster.average_(self.optimizer.gradient)
                parts = {**parts, "ppo/gradient_norm": self._step(schedule.learning_rate)}
                history.append(torch.stack(list(parts.values())))
        self._network.eval()
        return {
            **dict(zip(parts, torch.stack(history).mean(dim=0), strict=True)),
            "ppo/explained_variance": (1 - gain_variance / (return_variance + 1e-12)).float(),
        }

    def _moments(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and variance, float64 (), of `values` (B,) over all ranks."""
        wide = values.double()
        moments = torch.stack([wide.mean(), wide.square().mean()])
        self._cluster.average_(moments)
        mean, square = moments
        return mean, (square - mean * mean).clamp(min=0)

    def _fill_gradient(self, batch: Decisions, schedule: Schedule) -> dict[str, Tensor]:
        loss, parts = self._loss(batch, schedule)
        self.optimizer.gradient.zero_()
        loss.backward()
        return parts

    def _loss_and_parts(
        self, batch: Decisions, schedule: Schedule
    ) -> tuple[Tensor, dict[str, Tensor]]:
        engine = self._engine
        with arithmetic(self._config.precision, engine.device):
            output = self._network(batch.features, batch.legal, fixed_shapes=engine.fixed_shapes)
            extra = extra_loss(self._network, batch)
        loss, parts = ppo_loss(output, batch, self._config, schedule)
        if extra is not None:
            loss = loss + extra
            parts |= {"loss/total": loss, "loss/extra": extra}
        return loss, {tag: part.detach() for tag, part in parts.items()}
