"""Self-play PPO for Turnover Bridge."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from turnover_train.config import Config
from turnover_train.config_file import load_config

if TYPE_CHECKING:
    from turnover_train.loss import Minibatch
    from turnover_train.run import Progress, train

__all__ = ["Config", "Minibatch", "Progress", "load_config", "train"]

# Imported on first use, so that a bad config is refused without waiting for torch.
_LAZY = {"Minibatch": "loss", "Progress": "run", "train": "run"}


def __getattr__(name: str) -> Any:
    if name in _LAZY:
        return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
