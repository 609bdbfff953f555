"""Muon: momentum whose update to each weight matrix is orthogonalized.

torch's own version always works in bfloat16, which most CPUs emulate slowly.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.9
_QUINTIC = 3.4445, -4.7750, 2.0315  # drives every singular value to between about 0.7 and 1.2
_ITERATIONS = 5


def orthogonalize(matrices: Tensor) -> Tensor:
    """`matrices` (K, R, C) with their singular values brought near 1, by Newton-Schulz steps."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize(matrices.mT).mT
    a, b, c = _QUINTIC
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(_ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


class Muon(torch.optim.Optimizer):
    """For 2-D weights. Updates are sized like Adam's, so that one learning rate serves both."""

    def __init__(self, weights: Iterable[Tensor], lr: float, dtype: torch.dtype) -> None:
        self._dtype = dtype
        # A group for each shape, so that its small matrices are worked on as one batch.
        by_shape: dict[torch.Size, list[Tensor]] = defaultdict(list)
        for weight in weights:
            by_shape[weight.shape].append(weight)
        super().__init__([{"params": group} for group in by_shape.values()], {"lr": lr})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            directions = torch.stack([self._direction(w) for w in group["params"]])
            updates = orthogonalize(directions.to(self._dtype))
            for weight, update in zip(group["params"], updates, strict=True):
                weight.sub_(update, alpha=group["lr"] * 0.2 * max(weight.shape) ** 0.5)

    def _direction(self, weight: Any) -> Tensor:
        """Nesterov momentum."""
        state = self.state[weight]
        if not state:
            state["momentum"] = torch.zeros_like(weight)
        return weight.grad.lerp(state["momentum"].lerp_(weight.grad, 1 - _MOMENTUM), _MOMENTUM)
