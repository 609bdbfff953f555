"""Self-play PPO for Turnover Bridge."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from turnover_train.config import Config
from turnover_train.config_file import load_config

if TYPE_CHECKING:
    from turnover_train.run import Progress, train

__all__ = ["Config", "Progress", "load_config", "train"]


def __getattr__(name: str) -> Any:
    # On first use, so that a bad config is refused without waiting for torch.
    if name in ("Progress", "train"):
        return getattr(import_module("turnover_train.run"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
