"""Muon: momentum whose update to each weight matrix is orthogonalized.

torch's own version always works in bfloat16, which most CPUs emulate slowly.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.9
# The coefficients of a quintic that, iterated, takes each singular value to about 0.7 to 1.2.
_QUINTIC = 3.4445, -4.7750, 2.0315
_ITERATIONS = 5
# The root mean square of an update, which is chosen to be about that of Adam's.
_UPDATE_RMS = 0.2
# A momentum below this is too small to change a weight.
_NEGLIGIBLE = 1e-15


def orthogonalize(matrices: Tensor) -> Tensor:
    """`matrices` (K, R, C) with their singular values brought near 1, by Newton-Schulz steps.

    It is fastest when R is at most C.
    """
    a, b, c = _QUINTIC
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(_ITERATIONS):
        gram = x @ x.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)  # b * G + c * G @ G
        x = torch.baddbmm(x, polynomial, x, beta=a)  # a * X + polynomial @ X
    return x


def orthogonalize_each(matrices: Sequence[Tensor], dtype: torch.dtype) -> list[Tensor]:
    """Orthogonalize 2-D `matrices` of any shapes as one batch, computing in `dtype`."""
    wide = [matrix.T if _is_tall(matrix) else matrix for matrix in matrices]
    rows = max(matrix.shape[0] for matrix in wide)
    columns = max(matrix.shape[1] for matrix in wide)
    # Padding a matrix with zeros does not change its result.
    batch = wide[0].new_zeros(len(wide), rows, columns, dtype=dtype)
    for index, matrix in enumerate(wide):
        batch[index, : matrix.shape[0], : matrix.shape[1]] = matrix
    batch = orthogonalize(batch)
    results = []
    for index, matrix in enumerate(wide):
        result = batch[index, : matrix.shape[0], : matrix.shape[1]]
        results.append(result.T if _is_tall(matrices[index]) else result)
    return results


def _is_tall(matrix: Tensor) -> bool:
    return matrix.shape[0] > matrix.shape[1]


class Muon(torch.optim.Optimizer):
    """An optimizer for 2-D weights. Its updates are sized to share a learning rate with Adam."""

    def __init__(self, weights: Iterable[Tensor], lr: float, dtype: torch.dtype) -> None:
        self._dtype = dtype
        # Each group is orthogonalized as one batch. On a CPU the cost depends on the shorter side,
        # so weights are grouped by it. On a GPU the number of kernels matters more than their size,
        # so there is only one group.
        groups: dict[int, list[Tensor]] = defaultdict(list)
        for weight in weights:
            key = min(weight.shape) if weight.is_cpu else 0
            groups[key].append(weight)
        super().__init__([{"params": group} for group in groups.values()], {"lr": lr})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            weights = group["params"]
            rate = group["lr"]
            updates = orthogonalize_each(self._directions(weights), self._dtype)
            for weight, update in zip(weights, updates, strict=True):
                # An orthogonal matrix times this has a root mean square of 1.
                scale = max(weight.shape) ** 0.5
                if isinstance(rate, Tensor):
                    weight.addcmul_(update, rate, value=-_UPDATE_RMS * scale)
                else:
                    weight.sub_(update, alpha=rate * _UPDATE_RMS * scale)

    def _directions(self, weights: list[Any]) -> Sequence[Tensor]:
        """Update each weight's momentum, and return its direction with Nesterov's correction."""
        for weight in weights:
            if not self.state[weight]:
                self.state[weight]["momentum"] = torch.zeros_like(weight)
        momenta = [self.state[weight]["momentum"] for weight in weights]
        gradients = [weight.grad for weight in weights]
        torch._foreach_lerp_(momenta, gradients, 1 - _MOMENTUM)
        if weights[0].is_cpu:
            # A dead unit's momentum would decay to subnormal numbers and stay there. Intel CPUs
            # multiply those several times more slowly.
            for momentum in momenta:
                torch.hardshrink(momentum, _NEGLIGIBLE, out=momentum)
        return torch._foreach_lerp(gradients, momenta, _MOMENTUM)
