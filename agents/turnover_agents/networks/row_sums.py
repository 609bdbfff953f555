"""`embedding_bag` for indices in numpy arrays, with a gradient that is faster on a CPU."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn


def summed_rows(table: Tensor, rows: np.ndarray, starts: np.ndarray | None = None) -> Tensor:
    """The sums (N, C) of N groups of rows of `table` (R, C).

    Args:
        table: The rows to add up.
        rows: Indices in `table`: either (N, K) for groups of K, or (M,) with all groups in order.
        starts: In the second case, the index (N,) in `rows` at which each group begins.
    """
    if starts is None:
        starts = np.arange(len(rows)) * rows.shape[1]
    return _RowSums.apply(table.float(), rows.ravel(), starts)


def _embedding_bag(table: Tensor, rows: np.ndarray, starts: np.ndarray) -> Tensor:
    indices = torch.from_numpy(rows).to(table.device)
    offsets = torch.from_numpy(starts).to(table.device)
    return nn.functional.embedding_bag(indices, table.detach(), offsets, mode="sum")


class _RowSums(torch.autograd.Function):
    """A row's gradient is the sum of those of the groups that use it, which is again a row sum."""

    @staticmethod
    def forward(context: Any, table: Tensor, rows: np.ndarray, starts: np.ndarray) -> Tensor:
        context.inputs = len(table), rows, starts
        return _embedding_bag(table, rows, starts)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        table_length, rows, starts = context.inputs
        group_sizes = np.diff(starts, append=len(rows))
        groups = np.arange(len(starts)).repeat(group_sizes)
        # numpy sorts integers of up to 16 bits in linear time.
        by_row = rows.astype(np.min_scalar_type(table_length)).argsort(kind="stable")
        uses = np.bincount(rows, minlength=table_length)
        row_starts = uses.cumsum() - uses
        return _embedding_bag(gradient.contiguous(), groups[by_row], row_starts), None, None
