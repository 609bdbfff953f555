"""Saves and restores the attributes of an algorithm, as named tensors."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._pytree import keystr, tree_flatten, tree_flatten_with_path, tree_unflatten

from turnover_agents.networks.checkpoint import prefixed, under
from turnover_env.errors import InputError
from turnover_train.algorithms.base import Algorithm
from turnover_train.algorithms.optimizer import Optimizer

_SAVED = Tensor, np.ndarray, np.number, int, float, nn.Module, Optimizer


def saved_parts(algorithm: Algorithm) -> dict[str, Any]:
    """Each tensor, array, number, module and optimizer in the attributes, by its path."""
    parts = {
        name + keystr(path): part
        for name, value in _attributes(algorithm).items()
        for path, part in tree_flatten_with_path(value)[0]
    }
    for path, part in parts.items():
        if not isinstance(part, _SAVED):
            is_optimizer = isinstance(part, torch.optim.Optimizer)
            remedy = "start its name with _ if setup() can make it again"
            raise InputError(
                f"{type(algorithm).__name__}.{path} is a {type(part).__name__}, which a checkpoint "
                f"cannot hold: {'use new_optimizer()' if is_optimizer else remedy}"
            )
    return parts


def state(algorithm: Algorithm) -> dict[str, Tensor]:
    """The attributes as tensors on the CPU."""
    tensors: dict[str, Tensor] = {}
    for path, part in saved_parts(algorithm).items():
        if isinstance(part, nn.Module | Optimizer):
            own = part.state() if isinstance(part, Optimizer) else part.state_dict()
            tensors |= prefixed(f"{path}/", own)
        else:
            tensors[path] = part if isinstance(part, Tensor) else torch.from_numpy(np.array(part))
    return {name: tensor.detach().cpu() for name, tensor in tensors.items()}


@torch.no_grad()
def load_state(algorithm: Algorithm, tensors: Mapping[str, Tensor]) -> None:
    """Put back what `state` gave, in an algorithm that has just been set up."""
    parts = []
    for path, part in saved_parts(algorithm).items():
        try:
            parts.append(_restored(part, path, tensors))
        except (KeyError, RuntimeError) as error:
            raise InputError(
                f"{type(algorithm).__name__}.{path} does not fit the run's checkpoint. "
                "If its code has changed, start a new run with start_from"
            ) from error
    vars(algorithm).update(tree_unflatten(parts, tree_flatten(_attributes(algorithm))[1]))


def _attributes(algorithm: Algorithm) -> dict[str, Any]:
    return {name: value for name, value in vars(algorithm).items() if not name.startswith("_")}


def _restored(part: Any, path: str, tensors: Mapping[str, Tensor]) -> Any:
    if isinstance(part, nn.Module | Optimizer):
        load = part.load_state if isinstance(part, Optimizer) else part.load_state_dict
        load(under(f"{path}/", tensors))
        return part
    saved = tensors[path]
    if isinstance(part, Tensor):
        # In place where possible, since an optimizer or a view may refer to the tensor.
        fits = (part.shape, part.dtype) == (saved.shape, saved.dtype)
        return part.copy_(saved) if fits else saved.to(part.device)
    return saved.numpy() if isinstance(part, np.ndarray) else saved.item()
