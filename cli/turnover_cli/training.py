"""Training with a progress bar, as `train` and `exploit` do it."""

import os
from contextlib import closing
from pathlib import Path
from typing import Any

from turnover_cli.output.exit_status import FAILED, fail
from turnover_cli.output.messages import note
from turnover_cli.output.shell import shell_line
from turnover_train import Config
from turnover_train.monitoring.progress_bar import TrainingBar
from turnover_train.runtime.errors import DivergedError, Interrupted


def is_leader() -> bool:
    """Whether this process prints the results: it is rank 0, or the only process."""
    return int(os.environ.get("WORLD_SIZE", "1")) <= 1 or os.environ.get("RANK") == "0"


def train_with_bar(
    config: Config | None, out: Path, resume: bool, opponent: str, keys: dict[str, Any]
) -> Config:
    """Train in `out`, showing the margin against `opponent`. Returns the resolved config.

    `keys` replace those of the run's own config, if `config` is None.
    """
    from turnover_train.runs.plan import Request  # loads torch
    from turnover_train.runs.run import carry_out

    try:
        with closing(TrainingBar(opponent, f"Training in {out}")) as bar:
            request = Request(config, resume, keys)
            return carry_out(request, out, lambda now: bar.show(now.metrics, now.steps))
    except DivergedError as error:
        fail(str(error), FAILED)
    except Interrupted as stop:
        if is_leader():
            again = f"the same command and --out {shell_line(out)} --resume"
            note(f"Saved at step {stop.step:,}. Continue with {again}")
        raise
