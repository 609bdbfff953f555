"""The optimizer step: clipping, weight decay, Muon and Adam. It knows nothing of the loss."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from turnover_agents.networks.checkpoint import prefixed, under
from turnover_agents.networks.network import Network
from turnover_env.errors import InputError
from turnover_train.algorithms.muon import Muon
from turnover_train.config.keys import Config


class Optimizer:
    """A module's optimizers. Its weights' gradients are views of the one vector `gradient`."""

    gradient: Tensor

    def __init__(self, config: Config, module: nn.Module, rate_factor: float = 1.0) -> None:
        self._config, self.module, self.rate_factor = config, module, rate_factor
        self._weights: dict[str, nn.Parameter] = {}
        self._layout: list[Any] | None = None
        self._optimizers: list[torch.optim.Optimizer] = []
        self._moments: dict[
            str, Tensor
        ] = {}  # as of the last rebuilding; frozen weights keep theirs

    def prepare(self) -> bool:
        """Follow any weights that were frozen, released or replaced. Returns whether there were."""
        weights = {name: w for name, w in self.module.named_parameters() if w.requires_grad}
        if self._layout == _layout(weights):
            return False
        if not weights:
            raise InputError(f"every weight of this {type(self.module).__name__} is frozen")
        self._moments, self._weights = self.state(), weights
        self._lay_out_gradients()
        self._make_optimizers()
        self._layout = _layout(weights)
        return True

    def _lay_out_gradients(self) -> None:
        weights = list(self._weights.values())
        sizes = [weight.numel() for weight in weights]
        self.gradient, self._views = torch.zeros(sum(sizes), device=weights[0].device), []
        for weight, part in zip(weights, self.gradient.split(sizes), strict=True):
            # Fused Adam pairs elements by their place in memory, so all must be laid out alike.
            if (strides := torch.empty_like(weight).stride()) != weight.stride():
                weight.data = weight.data.clone()  # it has gaps or overlaps
            self._views.append((weight, part.as_strided(weight.shape, strides)))

    def _make_optimizers(self) -> None:
        config, names = self._config, {weight: name for name, weight in self._weights.items()}
        matrices = self.module.hidden_matrices() if isinstance(self.module, Network) else []
        self._decaying: list[Tensor] = [w for w in dict.fromkeys(matrices) if w in names]
        hidden = self._decaying if config.optimizer == "muon" else []
        rate, self._optimizers = config.learning_rate, []
        is_captured = self.gradient.is_cuda and config.compile  # in a CUDA graph
        if rest := [weight for weight in names if all(weight is not h for h in hidden)]:
            adam = torch.optim.Adam(
                rest, rate, betas=(0.9, 0.99), fused=True, capturable=is_captured
            )
            self._optimizers.append(adam)
        if hidden:
            dtype = torch.bfloat16 if config.precision == "bfloat16" else torch.float32
            self._optimizers.append(Muon(hidden, rate, dtype))
        for optimizer in self._optimizers:
            for weight in (w for group in optimizer.param_groups for w in group["params"]):
                moments = under(f"{names[weight]}/", self._moments)
                if all(k == "step" or t.shape == weight.shape for k, t in moments.items()):
                    optimizer.state[weight] = {
                        name: t.to(weight.device)
                        if name == "step"
                        else torch.empty_like(weight).copy_(t)
                        for name, t in moments.items()
                    }

    def gradient_of(self, loss: Callable[[Any], Any]) -> Callable[[Any], dict[str, Tensor]]:
        """A function of a minibatch that fills `gradient` from `loss`, and returns its metrics."""

        def backward(batch: Any) -> dict[str, Tensor]:
            answer = loss(batch)
            total, metrics = (answer, {}) if isinstance(answer, Tensor) else answer
            # zero_grad(), or another optimizer of a shared weight, may have replaced the views.
            for weight, view in self._views:
                weight.grad = view
            self.gradient.zero_()
            total.backward()
            return {tag: x.detach().float() for tag, x in {"loss/total": total, **metrics}.items()}

        return backward

    @torch.no_grad()
    def step(self, learning_rate: Any) -> Tensor:
        """Apply `gradient`, at a rate from a `Schedule`. Returns its norm () before clipping."""
        learning_rate = learning_rate * self.rate_factor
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
        tensors = dict(self._moments)
        for optimizer in self._optimizers:
            for name, weight in self._weights.items():
                tensors |= prefixed(f"{name}/", optimizer.state.get(weight, {}))
        return tensors

    def load_state(self, tensors: Mapping[str, Tensor]) -> None:
        """Take what `state` gave. The next `prepare` puts it into effect."""
        self._moments, self._optimizers, self._layout = dict(tensors), [], None


def _layout(weights: Mapping[str, Tensor]) -> list[Any]:
    return [(name, id(w), w.shape, w.stride()) for name, w in weights.items()]
