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

_RATING = "ladder/"  # the prefix of its tensors in a checkpoint


class Recorder:
    """Only rank 0 has one, since only that rank writes to the run folder."""

    def __init__(self, folder: RunFolder, trainer: Trainer, plan: Plan) -> None:
        self._folder, self._trainer, self._agents = folder, trainer, plan.inputs.agents
        self._log = MetricsLog(folder.path, trainer.step, trainer.config)
        self._rating = SnapshotRating(trainer.network, under(_RATING, plan.tensors))

    def record(self, metrics: Mapping[str, float], cost: Cost) -> dict[str, Any]:
        """Log the update just made, measuring strength if that is due. Returns the row."""
        trainer, config = self._trainer, self._trainer.config
        row = {
            "step": trainer.step,
            "update": trainer.updates,
            "wall_time": time.time(),
            **metrics,
            "speed/steps_per_second": cost.steps / cost.seconds,
            **{f"speed/{name}_share": part / cost.seconds for name, part in cost.parts.items()},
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
        self._log.sync()
        tensors = {**tensors, **prefixed(_RATING, self._rating.state())}
        self._folder.save_checkpoint(self._trainer.network, self._trainer.config, counters, tensors)

    def close(self) -> None:
        self._log.close()
