"""Training with a progress bar, which `train`, `repeat` and `exploit` share."""

import os
from pathlib import Path
from typing import Any

from turnover_cli.output import writer
from turnover_cli.output.exit_status import FAILED, fail
from turnover_cli.output.paths import shell_line
from turnover_train import Config
from turnover_train.runtime.errors import DivergedError, Interrupted


def is_leader() -> bool:
    """Whether this process prints the results, because it is rank 0 or the only process."""
    is_alone = int(os.environ.get("WORLD_SIZE", "1")) <= 1
    return is_alone or os.environ.get("RANK") == "0"


def train_with_bar(
    config: Config | None,
    out: Path,
    *,
    resume: bool,
    opponent: str = "greedy",
    overrides: dict[str, Any] | None = None,
) -> Config:
    """Train in `out`, and return the resolved config.

    Args:
        config: The run's config, or None to continue with the one that is stored in `out`.
        out: The run's folder.
        resume: Whether to continue a run that is already in `out`.
        opponent: The progress bar shows the margin against this agent.
        overrides: Changes to the stored config. They are used only if `config` is None.
    """
    from turnover_train.runs.plan import Request  # loads torch
    from turnover_train.runs.run import carry_out

    try:
        with writer.training_progress(out, opponent) as show_update:
            return carry_out(Request(config, resume, overrides or {}), out, show_update)
    except DivergedError as error:
        fail(str(error), FAILED)
    except Interrupted as stop:
        if is_leader():
            writer.note(
                f"Saved at step {stop.step:,}. "
                f"Continue with the same command and --out {shell_line(out)} --resume"
            )
        raise
