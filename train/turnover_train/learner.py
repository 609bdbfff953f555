"""Improves a network from its decisions, in step with the other ranks."""

import math
from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from turnover_agents.checkpoint import prefixed, under
from turnover_agents.network import Network
from turnover_train.cluster import Cluster
from turnover_train.collector import Decisions
from turnover_train.config import Config
from turnover_train.errors import DivergedError
from turnover_train.hardware import arithmetic
from turnover_train.loss import extra_loss, ppo_loss
from turnover_train.muon import Muon


class Learner:
    """A network's optimizers."""

    def __init__(self, config: Config, network: Network, cluster: Cluster) -> None:
        self._config, self._network, self._cluster = config, network, cluster
        self._weights = {name: w for name, w in network.named_parameters() if w.requires_grad}
        weights = self._weights.values()
        self._decaying = [weight for weight in network.hidden_matrices() if weight.requires_grad]
        hidden = self._decaying if config.optimizer == "muon" else []
        rest = [weight for weight in weights if all(weight is not h for h in hidden)]
        self._optimizers: list[torch.optim.Optimizer] = [
            torch.optim.Adam(rest, config.learning_rate, betas=(0.9, 0.99), fused=True)
        ]
        if hidden:
            dtype = getattr(torch, config.precision)
            self._optimizers.append(Muon(hidden, config.learning_rate, dtype))
        # Every gradient is a view of one buffer, which is summed over ranks and clipped whole.
        sizes = [weight.numel() for weight in self._weights.values()]
        self._gradient = torch.zeros(sum(sizes), device=network.device)
        for weight, part in zip(self._weights.values(), self._gradient.split(sizes), strict=True):
            weight.grad = part.view_as(weight)

    def update(self, decisions: Decisions, step: int, rng: np.random.Generator) -> dict[str, float]:
        """Train on `decisions`, with the schedules at `step`. Returns mean figures by tag."""
        config, cluster = self._config, self._cluster
        for optimizer in self._optimizers:
            for group in optimizer.param_groups:
                group["lr"] = config.scheduled("learning_rate", step)
        gain_mean, gain_variance = self._moments(decisions.advantage)
        _, return_variance = self._moments(decisions.value_target)
        scaled = (decisions.advantage - gain_mean) / (math.sqrt(gain_variance) + 1e-8)
        decisions = decisions._replace(advantage=scaled)
        history: dict[str, list[Tensor]] = defaultdict(list)
        self._network.train()
        for _ in range(config.epochs):
            order = torch.from_numpy(rng.permutation(len(scaled))).to(scaled.device)
            for index in order.split(math.ceil(config.minibatch / cluster.size)):
                for tag, figure in self._descend(decisions.rows(index), step).items():
                    history[tag].append(figure.detach())
        self._network.eval()
        means = cluster.mean([torch.stack(figures).mean().item() for figures in history.values()])
        weights_finite = all(weight.isfinite().all() for weight in self._weights.values())
        if not (weights_finite and np.isfinite(means).all()):
            raise DivergedError("the loss is not finite")
        return {
            **dict(zip(history, means, strict=True)),
            "ppo/explained_variance": 1 - gain_variance / (return_variance + 1e-12),
        }

    def state(self) -> dict[str, Tensor]:
        """The optimizers' moments, by weight."""
        tensors: dict[str, Tensor] = {}
        for optimizer in self._optimizers:
            for name, weight in self._weights.items():
                tensors |= prefixed(f"{name}/", optimizer.state.get(weight, {}))
        return tensors

    def load_state(self, tensors: Mapping[str, Tensor]) -> None:
        names = {weight: name for name, weight in self._weights.items()}
        for optimizer in self._optimizers:
            for weight in (w for group in optimizer.param_groups for w in group["params"]):
                moments = under(f"{names[weight]}/", tensors)
                optimizer.state[weight] = {k: t.to(weight.device) for k, t in moments.items()}

    def _moments(self, values: Tensor) -> tuple[float, float]:
        """The mean and variance of `values` (B,) over all ranks."""
        wide = values.double()
        mean, square = self._cluster.mean([wide.mean().item(), wide.square().mean().item()])
        return mean, max(square - mean * mean, 0.0)

    def _descend(self, batch: Decisions, step: int) -> dict[str, Tensor]:
        with arithmetic(self._config.precision, self._network.device):
            output = self._network(batch.features, batch.legal)
            extra = extra_loss(self._network, batch)
        loss, parts = ppo_loss(output, batch, self._config, step)
        if extra is not None:
            loss = loss + extra
            parts |= {"loss/total": loss, "loss/extra": extra}
        self._gradient.zero_()
        loss.backward()
        self._cluster.average_(self._gradient)
        norm = self._gradient.norm()
        self._gradient *= (self._config.max_grad_norm / (norm + 1e-12)).clamp(max=1)
        if decay := self._config.weight_decay * self._config.scheduled("learning_rate", step):
            for weight in self._decaying:
                weight.detach().mul_(1 - decay)
        for optimizer in self._optimizers:
            optimizer.step()
        return {**parts, "ppo/gradient_norm": norm}
