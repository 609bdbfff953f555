"""Checks and slices the batches that `fit` takes, and shows them to a user's `extra_loss`."""

from dataclasses import dataclass
from numbers import Number
from typing import Any

import numpy as np
from torch import Tensor
from torch.utils._pytree import MappingKey, keystr, tree_flatten_with_path, tree_map_only

from turnover_env.errors import InputError
from turnover_train.rollout.rollout import Batch


class _MissingColumnError(InputError, AttributeError):
    """A minibatch lacks a field. This is also an AttributeError, so that `hasattr` works."""


@dataclass(frozen=True, kw_only=True)
class Minibatch:
    """The argument of a user's `extra_loss`: B decisions, each from its own player's side.

    A field is present only if the algorithm's batch has it. PPO's batch has them all.
    """

    observations: Tensor  # (B, D)
    states: Tensor  # (B, S), from seat 0's side; (B, 0) without `hindsight` or for stored decisions
    hidden_cards: Tensor  # int8 (B, 3, 52), with the opponent's hand first; use it only for labels
    action_masks: Tensor  # bool (B, 52)
    actions: Tensor  # int64 (B,)
    advantages: Tensor  # (B,), scaled to mean 0 and variance 1 over the update
    returns: Tensor  # (B,): the targets of the value head


class PartialMinibatch(Minibatch):
    """A minibatch with only the fields in `columns`. Reading another raises a clear error."""

    def __init__(self, columns: Batch) -> None:
        for name in Minibatch.__annotations__:
            if name in columns:
                object.__setattr__(self, name, columns[name])

    def __getattr__(self, name: str) -> Any:
        raise _MissingColumnError(
            f"extra_loss reads {name}, and this algorithm gives only {', '.join(vars(self))}"
        )


def row_count(batch: Batch, *, is_compiled: bool) -> int:
    """The number of rows in `batch`. Raises an InputError if they cannot be shuffled together."""
    lengths = _column_lengths(batch, is_compiled=is_compiled)
    if not lengths:
        return 0
    first, rows = next(iter(lengths.items()))
    different = [name for name, length in lengths.items() if length != rows]
    if different:
        raise InputError(
            f"the columns for fit() differ in length: {first} has {rows:,} rows, and "
            f"{different[0]} has {lengths[different[0]]:,}. If a value does not have one entry for "
            "each row, store it in an attribute of the algorithm instead of in the batch"
        )
    return rows


def _column_lengths(batch: Batch, *, is_compiled: bool) -> dict[str, int]:
    """The length of each column, by a name such as `batch['actions']`. Constants are left out."""
    lengths = {}
    leaves, _ = tree_flatten_with_path(batch)
    for path, leaf in leaves:
        if leaf is None:
            continue
        name, kind = f"batch{keystr(path)}", type(leaf).__name__
        if is_compiled and not isinstance(leaf, Tensor):
            raise InputError(f"with compile, fit() takes only tensors, and {name} is a {kind}")
        if isinstance(leaf, Tensor | np.ndarray) and leaf.ndim > 0:
            lengths[name] = len(leaf)
            continue
        # A scalar under a key of its own is a constant. Scalars in a list are probably meant as a
        # column, which would silently stay in order while the other columns are shuffled.
        is_scalar = isinstance(leaf, Number | str | Tensor | np.ndarray | np.generic)
        if not (is_scalar and isinstance(path[-1], MappingKey)):
            raise InputError(
                f"fit() cannot shuffle {name}, a {kind}, with the rows: "
                "make each column a tensor or a numpy array"
            )
    return lengths


def select_rows(batch: Batch, rows: Tensor) -> Batch:
    """The `rows` (K,) of every column."""

    def select(column: Any) -> Any:
        if column.ndim == 0:
            return column
        if isinstance(column, Tensor):
            return column.index_select(0, rows.to(column.device))
        return column[rows.cpu().numpy()]

    return tree_map_only((Tensor, np.ndarray), select, batch)
