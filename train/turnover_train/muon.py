"""Muon: momentum whose update to each weight matrix is orthogonalized.

torch's own version works in bfloat16, which most CPUs emulate slowly. This one stays in float32.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.9
_QUINTIC = 3.4445, -4.7750, 2.0315  # drives every singular value to between about 0.7 and 1.2
_ITERATIONS = 5


def orthogonalize(matrix: Tensor) -> Tensor:
    """`matrix` (R, C) with its singular values brought near 1, by Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalize(matrix.T).T
    a, b, c = _QUINTIC
    x = matrix / (matrix.norm() + 1e-12)
    for _ in range(_ITERATIONS):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


class Muon(torch.optim.Optimizer):
    """For 2-D weights. Updates are sized like Adam's, so that one learning rate serves both."""

    def __init__(self, weights: Iterable[Tensor], lr: float) -> None:
        super().__init__(weights, {"lr": lr})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in group["params"]:
                state = self.state[weight]
                if not state:
                    state["momentum"] = torch.zeros_like(weight)
                state["momentum"].lerp_(weight.grad, 1 - _MOMENTUM)
                update = orthogonalize(weight.grad.lerp(state["momentum"], _MOMENTUM))
                weight.sub_(update, alpha=group["lr"] * 0.2 * max(weight.shape) ** 0.5)
