"""Trains a sweep's runs on Slurm, where they outlast a time limit and pre-emption."""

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
    arguments = {run: job_arguments(run, each, inputs, array.cpus) for run, each in runs.items()}
    return array.run(_Job(), arguments, is_finished)


class _Job(submitit.helpers.Checkpointable):
    """Saves its run before submitit requeues it, at the time limit or on pre-emption.

    Slurm announces both with submitit's signal, SIGUSR2. SIGTERM comes on pre-emption and on
    cancelling alike, so the job must neither exit nor requeue for it: it saves, and waits.
    """

    def __call__(self, run: str, job: str) -> str | None:
        number, is_ending = submitit.JobEnvironment()._usr_sig(), threading.Event()
        requeue: Any = signal.signal(number, lambda *_: is_ending.set())

        def stop_if_ending(progress: Any) -> None:
            if is_ending.is_set() and progress.step < progress.steps:
                signal.raise_signal(signal.SIGTERM)  # on which the trainer saves and stops

        try:
            while True:
                try:
                    train_run(run, job, stop_if_ending)
                    return None
                except Interrupted:
                    if is_ending.wait(_KILL_SECONDS):
                        requeue(number, None)  # which exits
        except Exception as error:
            if _is_requeued(error):
                sys.exit(1)  # with no result, so that the sweep goes on waiting
            traceback.print_exc()
            return error_line(error)


def _is_requeued(error: Exception) -> bool:
    """Slurm signals all processes of a job that it requeues, even the `scontrol` that asked."""
    is_killed = isinstance(error, subprocess.CalledProcessError) and error.returncode < 0
    return is_killed and "requeue" in str(error)
