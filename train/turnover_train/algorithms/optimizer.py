"""The optimizer step: clipping, weight decay, Muon and Adam. It knows nothing of the loss."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from turnover_agents.networks.checkpoint import prefixed, under
from turnover_agents.networks.network import Network
from turnover_train.algorithms.muon import Muon
from turnover_train.config.keys import Config


class Optimizer:
    """A module's optimizers. Its weights' gradients are views of the one vector `gradient`."""

    def __init__(self, config: Config, network: nn.Module) -> None:
        self._config, self.module = config, network
        self._weights = {name: w for name, w in network.named_parameters() if w.requires_grad}
        weights = self._weights.values()
        matrices = network.hidden_matrices() if isinstance(network, Network) else []
        self._decaying: list[Tensor] = [w for w in matrices if w.requires_grad]
        hidden = self._decaying if config.optimizer == "muon" else []
        rest = [weight for weight in weights if all(weight is not h for h in hidden)]
        device = next(iter(weights)).device
        on_gpu, rate = device.type == "cuda", config.learning_rate
        self._optimizers: list[torch.optim.Optimizer] = [
            torch.optim.Adam(rest, rate, betas=(0.9, 0.99), fused=True, capturable=on_gpu)
        ]
        if hidden:
            dtype = torch.bfloat16 if config.precision == "bfloat16" else torch.float32
            self._optimizers.append(Muon(hidden, rate, dtype))
        sizes = [weight.numel() for weight in weights]
        self.gradient = torch.zeros(sum(sizes), device=device)
        for weight, part in zip(weights, self.gradient.split(sizes), strict=True):
            # Fused Adam pairs elements by their place in memory, so all must be laid out alike.
            if (strides := torch.empty_like(weight).stride()) != weight.stride():
                weight.data = weight.data.clone()  # it has gaps or overlaps
            weight.grad = part.as_strided(weight.shape, strides)

    def gradient_of(self, loss: Callable[[Any], Any]) -> Callable[[Any], dict[str, Tensor]]:
        """A function of a minibatch that fills `gradient` from `loss`, and returns its metrics."""

        def backward(batch: Any) -> dict[str, Tensor]:
            answer = loss(batch)
            total, metrics = (answer, {}) if isinstance(answer, Tensor) else answer
            self.gradient.zero_()
            total.backward()
            return {tag: x.detach().float() for tag, x in {"loss/total": total, **metrics}.items()}

        return backward

    @torch.no_grad()
    def step(self, learning_rate: Any) -> Tensor:
        """Apply `gradient`, at a rate from a `Schedule`. Returns its norm () before clipping."""
        norm = self.gradient.norm()
        self.gradient *= (self._config.max_grad_norm / (norm + 1e-12)).clamp(max=1)
        if self._decaying and self._config.weight_decay:
            torch._foreach_mul_(self._decaying, 1 - self._config.weight_decay * learning_rate)
        for optimizer in self._optimizers:
            for group in optimizer.param_groups:
                group["lr"] = learning_rate
            optimizer.step()
        return norm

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
                optimizer.state[weight] = {
                    name: t.to(weight.device)
                    if name == "step"
                    else torch.empty_like(weight).copy_(t)
                    for name, t in moments.items()
                }
