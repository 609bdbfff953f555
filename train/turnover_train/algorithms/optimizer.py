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

_ADAM_BETAS = 0.9, 0.99


def loss_and_metrics(result: Any) -> tuple[Tensor, dict[str, Any]]:
    """The two parts of what a loss function returned, which may have been the loss alone."""
    return (result, {}) if isinstance(result, Tensor) else result


class Optimizer:
    """Trains a module with Adam, and its hidden layers with Muon if the config says so.

    The gradients of the weights are views of the one vector `gradient`, so that a single operation
    can clip them or average them over the ranks.
    """

    gradient: Tensor

    def __init__(self, config: Config, module: nn.Module, rate_factor: float = 1.0) -> None:
        self.module = module
        self.rate_factor = rate_factor  # multiplies the scheduled learning rate
        self._config = config
        self._weights: dict[str, nn.Parameter] = {}  # those that are trained, by name
        self._layout: list[Any] | None = None
        self._gradient_views: list[tuple[nn.Parameter, Tensor]] = []
        self._decaying: list[Tensor] = []  # the weights to which weight decay applies
        self._optimizers: list[torch.optim.Optimizer] = []
        # The moments at the last rebuild. A frozen weight's moments wait here until it is unfrozen.
        self._moments: dict[str, Tensor] = {}

    def prepare(self) -> bool:
        """Rebuild if any weight was frozen, unfrozen or replaced. Returns whether it rebuilt."""
        weights = {
            name: weight for name, weight in self.module.named_parameters() if weight.requires_grad
        }
        if self._layout == _layout(weights):
            return False
        if not weights:
            raise InputError(f"every weight of this {type(self.module).__name__} is frozen")
        self._moments = self.state()
        self._weights = weights
        self._lay_out_gradients()
        self._make_optimizers()
        self._restore_moments()
        self._layout = _layout(weights)
        return True

    def _lay_out_gradients(self) -> None:
        """Allocate `gradient`, and give each weight a view of its part."""
        weights = list(self._weights.values())
        sizes = [weight.numel() for weight in weights]
        self.gradient = torch.zeros(sum(sizes), device=weights[0].device)
        self._gradient_views = []
        for weight, part in zip(weights, self.gradient.split(sizes), strict=True):
            # Fused Adam pairs elements by their place in memory, so a weight and its gradient need
            # the same strides. A weight whose memory has gaps or overlaps is first made dense.
            dense_strides = torch.empty_like(weight).stride()
            if weight.stride() != dense_strides:
                weight.data = weight.data.clone()
            self._gradient_views.append((weight, part.as_strided(weight.shape, dense_strides)))

    def _make_optimizers(self) -> None:
        """Divide the weights between Adam and Muon."""
        config = self._config
        trained = set(self._weights.values())
        matrices = self.module.hidden_matrices() if isinstance(self.module, Network) else []
        # Layers may share a matrix, which must still be updated only once.
        self._decaying = [matrix for matrix in dict.fromkeys(matrices) if matrix in trained]
        for_muon = self._decaying if config.optimizer == "muon" else []
        taken = set(for_muon)
        for_adam = [weight for weight in self._weights.values() if weight not in taken]
        self._optimizers = []
        if for_adam:
            in_cuda_graph = self.gradient.is_cuda and config.compile
            adam = torch.optim.Adam(
                for_adam, config.learning_rate, _ADAM_BETAS, fused=True, capturable=in_cuda_graph
            )
            self._optimizers.append(adam)
        if for_muon:
            dtype = torch.bfloat16 if config.precision == "bfloat16" else torch.float32
            self._optimizers.append(Muon(for_muon, config.learning_rate, dtype))

    def _restore_moments(self) -> None:
        """Give the new optimizers the moments that their weights had before."""
        names = {weight: name for name, weight in self._weights.items()}
        for optimizer in self._optimizers:
            for group in optimizer.param_groups:
                for weight in group["params"]:
                    saved = under(f"{names[weight]}/", self._moments)
                    optimizer.state[weight] = _moments_for(weight, saved)

    def gradient_of(self, loss: Callable[[Any], Any]) -> Callable[[Any], dict[str, Tensor]]:
        """A function of a minibatch that fills `gradient` from `loss`, and returns its metrics."""

        def backward(batch: Any) -> dict[str, Tensor]:
            total, metrics = loss_and_metrics(loss(batch))
            # zero_grad(), or another optimizer of a shared weight, may have replaced the views.
            for weight, view in self._gradient_views:
                weight.grad = view
            self.gradient.zero_()
            total.backward()
            metrics = {"loss/total": total, **metrics}
            return {tag: value.detach().float() for tag, value in metrics.items()}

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
        """The optimizers' moments, under names of the form `weight/moment`."""
        tensors = dict(self._moments)
        for optimizer in self._optimizers:
            for name, weight in self._weights.items():
                tensors |= prefixed(f"{name}/", optimizer.state.get(weight, {}))
        return tensors

    def load_state(self, tensors: Mapping[str, Tensor]) -> None:
        """Restore the result of `state`. It takes effect at the next call of `prepare`."""
        self._moments = dict(tensors)
        self._optimizers = []
        self._layout = None


def _layout(weights: Mapping[str, Tensor]) -> list[Any]:
    """A value that changes whenever the optimizers of `weights` must be rebuilt."""
    return [(name, id(weight), weight.shape, weight.stride()) for name, weight in weights.items()]


def _moments_for(weight: Tensor, saved: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The `saved` moments with the device and strides of `weight`, or none if its shape is new."""
    moments = {}
    for name, tensor in saved.items():
        if name == "step":  # Adam's count of steps, which has the shape ()
            moments[name] = tensor.to(weight.device)
        elif tensor.shape == weight.shape:
            moments[name] = torch.empty_like(weight).copy_(tensor)
        else:
            return {}
    return moments
