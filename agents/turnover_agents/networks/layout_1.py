"""Keeps what was trained or stored with observation layout 1 working as it did.

In that layout the two `RULE_FLAGS` were always 1, and the built-in features were told the rules
separately. Under the standard rules the layouts are equal.
"""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from turnover_agents.networks.features import Featurizer
from turnover_env import OBSERVATION_SIZE, RULE_FLAGS, STATE_SIZE, rules, upgrade_observations
from turnover_env.observation import FLAGS
from turnover_env.options import Setup

_COLUMNS = list(RULE_FLAGS.values())


def in_layout_1(rows: Tensor) -> Tensor:
    """A copy of observations (N, D) or states (N, S), as layout 1 had them."""
    if not rows.shape[1]:  # the empty states of a module that takes none
        return rows
    return _with_rule_flags(rows, rows.new_ones(1, len(_COLUMNS)))


def _with_rule_flags(rows: Tensor, flags: Tensor) -> Tensor:
    """A copy of `rows` (N, D) whose rule flags are `flags`, (N, 2) or (1, 2)."""
    changed = rows.clone()
    for index, column in enumerate(_COLUMNS):
        changed[:, column] = flags[:, index]
    return changed


class Layout1Caller:
    """Calls a user's module with inputs of layout 1. Its built-in features still get the rules."""

    def __init__(self, module: nn.Module) -> None:
        self._flags: Tensor | None = None  # the true rule flags (N, 2), during a call
        for part in module.modules():
            if isinstance(part, Featurizer):
                part.register_forward_pre_hook(self._restore_rules)

    def call(self, method: Callable[[Any], Any], argument: Any, rows: Tensor) -> Any:
        """Return `method(argument)`. The argument is what `in_layout_1` made of `rows` (N, D)."""
        self._flags = torch.stack([rows[:, column] for column in _COLUMNS], dim=1)
        try:
            return method(argument)
        finally:
            self._flags = None

    def _restore_rules(self, featurizer: nn.Module, arguments: tuple[Any, ...]) -> Any:
        """The hook that puts the true rule flags back into a featurizer's input."""
        if self._flags is None:
            return None
        rows, *others = arguments
        # A module may encode other rows than it was given, such as several copies of each.
        flags = self._flags if rows.shape[0] == self._flags.shape[0] else self._flags[:1]
        return _with_rule_flags(rows, flags), *others


def with_upgraded_observations(
    tensors: Mapping[str, Tensor], observation_version: int, setup: Setup
) -> dict[str, Tensor]:
    """An algorithm's stored `tensors`, with any observations among them in the current layout."""
    upgraded = dict(tensors)
    if observation_version != 1 or setup.variant == rules.STANDARD:
        return upgraded
    for name, tensor in tensors.items():
        if _holds_observations(tensor):
            rows = upgrade_observations(
                tensor.float().numpy(), follow=setup.follow, trump=setup.trump
            )
            upgraded[name] = torch.from_numpy(rows).to(tensor.dtype)
    return upgraded


def _holds_observations(tensor: Tensor) -> bool:
    """Whether `tensor` holds observations or states of layout 1, which may have been scaled.

    Weights and their moments may have the same shape. But in an observation each flag is either 0
    or equal to the rule flags, which were always set.
    """
    if tensor.shape[-1:] not in ((OBSERVATION_SIZE,), (STATE_SIZE,)) or not tensor.numel():
        return False
    flags = tensor[..., :FLAGS]
    value_when_set = flags[..., _COLUMNS[0], None]
    return bool(((flags == 0) | (flags == value_when_set)).all())
