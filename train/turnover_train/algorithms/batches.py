"""The batches that `fit` takes: their rows, and what a user's `extra_loss` sees of them."""

from dataclasses import dataclass
from numbers import Number
from typing import Any

import numpy as np
from torch import Tensor
from torch.utils._pytree import MappingKey, keystr, tree_flatten_with_path, tree_map_only

from turnover_env.errors import InputError
from turnover_train.rollout.rollout import Batch


class _MissingColumnError(InputError, AttributeError):
    """It is an AttributeError too, so that `hasattr` works."""


@dataclass(frozen=True, kw_only=True)
class Minibatch:
    """What a user's `extra_loss` gets: B decisions, each from its own player's side.

    It has those of the fields below that the algorithm's batch has. PPO's has them all.
    """

    observations: Tensor  # (B, D)
    states: Tensor  # (B, S), from seat 0; (B, 0) without `hindsight`, or for stored decisions
    hidden_cards: Tensor  # int8 (B, 3, 52): the opponent's hand comes first. Only for labels
    action_masks: Tensor  # bool (B, 52)
    actions: Tensor  # int64 (B,)
    advantages: Tensor  # (B,), scaled to mean 0 and variance 1 over the update
    returns: Tensor  # (B,): what the value is trained toward


class PartialMinibatch(Minibatch):
    """It refuses a field that is not among `columns`."""

    def __init__(self, columns: Batch) -> None:
        for name in Minibatch.__annotations__:
            if name in columns:
                object.__setattr__(self, name, columns[name])

    def __getattr__(self, name: str) -> Any:
        raise _MissingColumnError(
            f"extra_loss reads {name}, and this algorithm gives only {', '.join(vars(self))}"
        )


def row_count(batch: Batch, *, is_compiled: bool) -> int:
    """The length that the columns of `batch` share. Refuses what cannot be shuffled."""
    lengths = {}
    for path, leaf in tree_flatten_with_path(batch)[0]:
        name = f"batch{keystr(path)}"
        if is_compiled and not isinstance(leaf, Tensor | None):
            raise InputError(f"with compile, fit() takes only tensors, and {name} is none")
        if isinstance(leaf, Tensor | np.ndarray) and leaf.ndim:
            lengths[name] = len(leaf)
            continue
        is_constant = isinstance(leaf, Number | str | Tensor | np.ndarray | np.generic)
        if not (leaf is None or (is_constant and isinstance(path[-1], MappingKey))):
            raise InputError(
                f"fit() cannot shuffle {name}, a {type(leaf).__name__}, with the rows: "
                "make each column a tensor or a numpy array"
            )
    first = next(iter(lengths), "")
    for name, length in lengths.items():
        if length != lengths[first]:
            raise InputError(
                f"the columns for fit() differ in length: {first} has {lengths[first]:,} rows, and "
                f"{name} has {length:,}. Keep what is no column in an attribute"
            )
    return lengths.get(first, 0)


def select_rows(batch: Batch, rows: Tensor) -> Batch:
    """The `rows` (K,) of every column."""

    def select(column: Any) -> Any:
        if not column.ndim:
            return column
        if isinstance(column, Tensor):
            return column.index_select(0, rows.to(column.device))
        return column[rows.cpu().numpy()]

    return tree_map_only((Tensor, np.ndarray), select, batch)
