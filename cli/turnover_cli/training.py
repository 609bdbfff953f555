"""Training with a progress bar, as `train` and `exploit` do it."""

import os
import shlex
from contextlib import closing
from pathlib import Path

import turnover_train
from turnover_cli.output.exit_status import FAILED, fail
from turnover_cli.output.messages import note
from turnover_train import Config
from turnover_train.monitoring.progress_bar import TrainingBar
from turnover_train.runtime.errors import DivergedError, Interrupted


def is_leader() -> bool:
    """Whether this process prints the results: it is rank 0, or the only process."""
    return int(os.environ.get("WORLD_SIZE", "1")) <= 1 or os.environ.get("RANK") == "0"


def train_with_bar(config: Config | None, out: Path, resume: bool, opponent: str) -> Config:
    """Train in `out`, showing the margin against `opponent`. Returns the resolved config."""
    try:
        with closing(TrainingBar(opponent, f"Training in {out}")) as bar:
            return turnover_train.train(
                config, out, resume=resume, callback=lambda now: bar.show(now.metrics, now.steps)
            )
    except DivergedError as error:
        fail(str(error), FAILED)
    except Interrupted as stop:
        if is_leader():
            again = f"the same command and --out {shlex.quote(str(out))} --resume"
            note(f"Saved at step {stop.step:,}. Continue with {again}")
        raise
