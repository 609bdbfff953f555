"""Self-play PPO for Turnover Bridge."""

from typing import TYPE_CHECKING

import lazy_loader

from turnover_env import __version__ as __version__
from turnover_train.config.files import load_config
from turnover_train.config.keys import Config

if TYPE_CHECKING:
    from turnover_train.algorithms.loss import Minibatch
    from turnover_train.runs.run import Progress, train

__all__ = ["Config", "Minibatch", "Progress", "load_config", "train"]

# Imported on first use, so that a bad config is refused without waiting for torch.
__getattr__ = lazy_loader.attach(
    __name__, submod_attrs={"algorithms.loss": ["Minibatch"], "runs.run": ["Progress", "train"]}
)[0]
