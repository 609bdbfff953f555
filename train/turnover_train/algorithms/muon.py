"""Muon: momentum whose update to each weight matrix is orthogonalized.

torch's own version always works in bfloat16, which most CPUs emulate slowly.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.9
_QUINTIC = 3.4445, -4.7750, 2.0315  # drives every singular value to between about 0.7 and 1.2
_ITERATIONS = 5
_NEGLIGIBLE = 1e-15  # a smaller momentum is lost in rounding the weight


def orthogonalize(matrices: Tensor) -> Tensor:
    """`matrices` (K, R, C) with their singular values brought near 1, by Newton-Schulz steps.

    It is fastest when R is at most C.
    """
    a, b, c = _QUINTIC
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(_ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


def orthogonalize_each(matrices: Sequence[Tensor], dtype: torch.dtype) -> list[Tensor]:
    """`orthogonalize` in `dtype`, as one batch, for 2-D `matrices` of any shapes."""
    wide = [matrix.T if _is_tall(matrix) else matrix for matrix in matrices]
    rows, columns = map(max, zip(*(matrix.shape for matrix in wide), strict=True))
    # Padding with zeros changes no result.
    batch = wide[0].new_zeros(len(wide), rows, columns, dtype=dtype)
    corners = [(k, slice(m.shape[0]), slice(m.shape[1])) for k, m in enumerate(wide)]
    for corner, matrix in zip(corners, wide, strict=True):
        batch[corner] = matrix
    batch = orthogonalize(batch)
    pairs = zip(corners, matrices, strict=True)
    return [batch[corner].T if _is_tall(matrix) else batch[corner] for corner, matrix in pairs]


def _is_tall(matrix: Tensor) -> bool:
    return matrix.shape[0] > matrix.shape[1]


class Muon(torch.optim.Optimizer):
    """For 2-D weights. Updates are sized like Adam's, so that one learning rate serves both."""

    def __init__(self, weights: Iterable[Tensor], lr: float, dtype: torch.dtype) -> None:
        self._dtype = dtype
        # Each group is orthogonalized as one batch, at a cost that the shorter side decides. On a
        # GPU the number of kernels costs more than their size, so there is only one group.
        groups: dict[int, list[Tensor]] = defaultdict(list)
        for weight in weights:
            groups[min(weight.shape) if weight.is_cpu else 0].append(weight)
        super().__init__([{"params": group} for group in groups.values()], {"lr": lr})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            weights, rate = group["params"], group["lr"]
            updates = orthogonalize_each(self._directions(weights), self._dtype)
            for weight, update in zip(weights, updates, strict=True):
                scale = max(weight.shape) ** 0.5
                if isinstance(rate, Tensor):
                    weight.addcmul_(update, rate, value=-0.2 * scale)
                else:
                    weight.sub_(update, alpha=rate * 0.2 * scale)

    def _directions(self, weights: list[Any]) -> Sequence[Tensor]:
        """Nesterov momentum."""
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
