"""Trains a sweep's runs on Slurm, and continues them after a time limit or pre-emption."""

import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from turnover_agents.parallel.slurm import SlurmArray, submitit
from turnover_train.config.keys import Config
from turnover_train.experiments.run_jobs import Outcomes, error_line, job_arguments, train_run
from turnover_train.experiments.sweep_folder import is_finished
from turnover_train.runs.manifest import Inputs
from turnover_train.runtime.errors import Interrupted

_KILL_SECONDS = 60  # Slurm's default wait between SIGTERM and SIGKILL is 30


def run_on_slurm(array: SlurmArray, runs: Mapping[Path, Config], inputs: Inputs) -> Outcomes:
    """Train each of `runs` as one job of `array`."""
    arguments = {
        run: job_arguments(run, config, inputs, array.cpus) for run, config in runs.items()
    }
    return array.run(_Job(), arguments, is_finished)


class _Job(submitit.helpers.Checkpointable):
    """A job that saves its run before submitit requeues it.

    Slurm announces both the time limit and pre-emption with submitit's signal, SIGUSR2. It sends
    SIGTERM on pre-emption too, but also when the user cancels the job. So SIGTERM alone must cause
    neither an exit nor a requeue: the job saves its run, and then waits for SIGUSR2.
    """

    def __call__(self, run: str, job: str) -> str | None:
        """Train the run, and return the cause of its failure, or None."""
        requeue_signal = submitit.JobEnvironment()._usr_sig()
        must_requeue = threading.Event()
        # Submitit's handler would requeue at once, so it is replaced, and called after the save.
        submitit_handler: Any = signal.signal(requeue_signal, lambda *_: must_requeue.set())

        def stop_before_requeue(progress: Any) -> None:
            if must_requeue.is_set() and progress.step < progress.steps:
                signal.raise_signal(signal.SIGTERM)  # This makes the trainer save and stop.

        try:
            while True:
                try:
                    train_run(run, job, stop_before_requeue)
                    return None
                except Interrupted:
                    if must_requeue.wait(_KILL_SECONDS):
                        submitit_handler(requeue_signal, None)  # This requeues the job and exits.
                    # Slurm has neither requeued nor killed the job, so the run resumes.
        except Exception as error:
            if _is_requeued(error):
                sys.exit(1)  # The job leaves no result, so the sweep keeps waiting for it.
            traceback.print_exc()
            return error_line(error)


def _is_requeued(error: Exception) -> bool:
    """Whether the error only shows that Slurm has requeued this job.

    Slurm then signals all of the job's processes, even the `scontrol` that asked for the requeue.
    """
    is_killed = isinstance(error, subprocess.CalledProcessError) and error.returncode < 0
    return is_killed and "requeue" in str(error)
