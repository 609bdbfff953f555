"""Self-play training for Turnover Bridge, by PPO or an algorithm of your own."""

from typing import TYPE_CHECKING

import lazy_loader

from turnover_env import __version__ as __version__
from turnover_train.config.files import load_config
from turnover_train.config.keys import Config
from turnover_train.runtime.errors import DivergedError

if TYPE_CHECKING:
    from turnover_agents.networks.network import Output, log_policy
    from turnover_train.algorithms.base import Algorithm, AlgorithmOptions, Metrics
    from turnover_train.algorithms.batches import Minibatch
    from turnover_train.algorithms.ppo import PPO
    from turnover_train.experiments.comparison import Comparison, compare
    from turnover_train.experiments.sweep import SweepResult, sweep
    from turnover_train.rollout.rollout import Batch, Rollout, Turn
    from turnover_train.runs.run import Progress, train

__all__ = [
    "PPO", "Algorithm", "AlgorithmOptions", "Batch", "Comparison", "Config", "DivergedError",
    "Metrics", "Minibatch", "Output", "Progress", "Rollout", "SweepResult", "Turn", "compare",
    "load_config", "log_policy", "sweep", "train",
]  # fmt: skip

# These names are imported on first use, so that a bad config is refused without waiting for torch.
# lazy_loader looks only inside this package, so `Output` and `log_policy` are taken from a module
# that imports them.
__getattr__ = lazy_loader.attach(
    __name__,
    submod_attrs={
        "experiments.comparison": ["Comparison", "compare"],
        "experiments.sweep": ["SweepResult", "sweep"],
        "algorithms.base": ["Algorithm", "AlgorithmOptions", "Metrics"],
        "algorithms.batches": ["Minibatch"],
        "algorithms.ppo": ["PPO"],
        "rollout.collector": ["Output", "log_policy"],
        "rollout.rollout": ["Batch", "Rollout", "Turn"],
        "runs.run": ["Progress", "train"],
    },
)[0]
