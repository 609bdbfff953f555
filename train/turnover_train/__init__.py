"""Self-play PPO for Turnover Bridge."""

from typing import TYPE_CHECKING

import lazy_loader

from turnover_env import __version__ as __version__
from turnover_train.config.files import load_config
from turnover_train.config.keys import Config
from turnover_train.runtime.errors import DivergedError

if TYPE_CHECKING:
    from turnover_train.algorithms.ppo import Minibatch
    from turnover_train.experiments.comparison import Comparison, compare
    from turnover_train.experiments.sweep import SweepResult, sweep
    from turnover_train.runs.run import Progress, train

__all__ = [
    "Comparison",
    "Config",
    "DivergedError",
    "Minibatch",
    "Progress",
    "SweepResult",
    "compare",
    "load_config",
    "sweep",
    "train",
]

# Imported on first use, so that a bad config is refused without waiting for torch.
__getattr__ = lazy_loader.attach(
    __name__,
    submod_attrs={
        "algorithms.ppo": ["Minibatch"],
        "experiments.comparison": ["Comparison", "compare"],
        "experiments.sweep": ["SweepResult", "sweep"],
        "runs.run": ["Progress", "train"],
    },
)[0]
