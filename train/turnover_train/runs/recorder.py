"""Keeps a run's folder up to date: a row of metrics per update, and checkpoints."""

import time
from collections.abc import Mapping
from typing import Any

from torch import Tensor

from turnover_agents.networks.checkpoint import prefixed, under
from turnover_train.monitoring import strength
from turnover_train.monitoring.metrics_log import MetricsLog
from turnover_train.monitoring.snapshot_rating import SnapshotRating
from turnover_train.runs.plan import Plan
from turnover_train.runs.run_folder import RunFolder
from turnover_train.trainer import Cost, Trainer

_RATING_PREFIX = "ladder/"  # starts the names of the rating's tensors in a checkpoint


class Recorder:
    """Writes metrics and checkpoints. Only rank 0 has one, since only it writes to the folder."""

    def __init__(self, folder: RunFolder, trainer: Trainer, plan: Plan) -> None:
        self._folder = folder
        self._trainer = trainer
        self._agents = plan.inputs.agents
        self._log = MetricsLog(folder.path, trainer.step, trainer.config)
        self._rating = SnapshotRating(trainer.network, under(_RATING_PREFIX, plan.tensors))

    def record(self, metrics: Mapping[str, float], cost: Cost) -> dict[str, Any]:
        """Log the latest update and return its row. Measure strength too, if that is due."""
        trainer = self._trainer
        config = trainer.config
        time_shares = {
            f"speed/{part}_share": seconds / cost.seconds for part, seconds in cost.parts.items()
        }
        row = {
            "step": trainer.step,
            "update": trainer.updates,
            "wall_time": time.time(),
            **metrics,
            "speed/steps_per_second": cost.steps / cost.seconds,
            **time_shares,
            "time/cpu_seconds": trainer.cpu_seconds,
            "time/seconds": trainer.seconds,
        }
        if config.eval_every and (trainer.just_passed(config.eval_every) or trainer.finished):
            row |= strength.measure(trainer.network, config, self._rating, self._agents)
        self._log.write(row)
        if trainer.just_passed(config.milestone_every):
            self._folder.save_milestone(trainer.network, config, trainer.step)
        return row

    def save(self, counters: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> None:
        """Write a checkpoint of the trainer's state and of the rating's snapshots."""
        self._log.sync()
        tensors = {**tensors, **prefixed(_RATING_PREFIX, self._rating.state())}
        self._folder.save_checkpoint(self._trainer.network, self._trainer.config, counters, tensors)

    def close(self) -> None:
        self._log.close()
