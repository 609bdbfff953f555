"""`embedding_bag` for indices in numpy arrays, with a gradient that is faster on a CPU."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn


def summed_rows(table: Tensor, rows: np.ndarray, starts: np.ndarray | None = None) -> Tensor:
    """Sums (N, C) of rows of `table` (R, C).

    `rows` is (N, K), or else (M,) in groups that begin at `starts` (N,).
    """
    starts = np.arange(len(rows)) * rows.shape[1] if starts is None else starts
    return _RowSums.apply(table.float(), rows.ravel(), starts)


def _sums(table: Tensor, rows: np.ndarray, starts: np.ndarray) -> Tensor:
    indices, offsets = (torch.from_numpy(x).to(table.device) for x in (rows, starts))
    return nn.functional.embedding_bag(indices, table.detach(), offsets, mode="sum")


class _RowSums(torch.autograd.Function):
    """The gradient is the same kind of sum, with the roles of rows and groups exchanged."""

    @staticmethod
    def forward(context: Any, table: Tensor, rows: np.ndarray, starts: np.ndarray) -> Tensor:
        context.given = len(table), rows, starts
        return _sums(table, rows, starts)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        count, rows, starts = context.given
        groups = np.arange(len(starts)).repeat(np.diff(starts, append=len(rows)))
        # numpy sorts integers of 16 bits in linear time.
        order = rows.astype(np.min_scalar_type(count)).argsort(kind="stable")
        uses = np.bincount(rows, minlength=count)
        return _sums(gradient.contiguous(), groups[order], uses.cumsum() - uses), None, None
