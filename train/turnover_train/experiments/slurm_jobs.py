"""Trains a sweep's runs as a Slurm job array, through submitit."""

import getpass
import secrets
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from turnover_env.errors import InputError, missing_extra
from turnover_train.config.keys import Config
from turnover_train.experiments.local_jobs import Outcomes, error_line, job_arguments, train_run
from turnover_train.experiments.slurm_options import checked_options, cpus_of_job
from turnover_train.experiments.sweep_folder import is_finished
from turnover_train.runs.manifest import Inputs
from turnover_train.runtime.errors import Interrupted

try:
    import submitit
except ImportError as error:
    raise InputError(missing_extra("slurm", error)) from None

_MAX_TIMEOUTS = 1000
_KILL_SECONDS = 60  # Slurm's default wait between SIGTERM and SIGKILL is 30
_QUEUE_SECONDS = 30  # between two questions to the controller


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


class SlurmArray:
    """The settings of a job array. Creating it checks them, and writes nothing."""

    def __init__(self, out: Path, options: Mapping[str, Any], jobs: int, threads: int) -> None:
        options = {"array_parallelism": jobs} | checked_options(options, threads)
        self._cpus = cpus_of_job(options)
        # A new folder, since submitit unpickles the files that it finds under a job's number.
        folder = out / "slurm" / f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(4)}"
        try:
            self._executor = submitit.SlurmExecutor(folder, max_num_timeout=_MAX_TIMEOUTS)
            self._executor.update_parameters(**options)
        except (RuntimeError, TypeError, ValueError) as error:  # no Slurm, or an unknown option
            raise InputError(f"cannot use Slurm: {error}") from None

    def run(self, runs: Mapping[Path, Config], inputs: Inputs) -> Outcomes:
        """Submit the runs and wait for them. Closing the generator cancels those that are left."""
        arguments = [job_arguments(run, config, inputs, self._cpus) for run, config in runs.items()]
        try:
            jobs = self._executor.map_array(_Job(), *zip(*arguments, strict=True))
        except submitit.core.utils.FailedJobError as error:
            raise InputError(f"Slurm refused the jobs: {error}") from None
        active, asked = dict(zip(runs, jobs, strict=True)), time.monotonic()
        missing: set[Path] = set()
        try:
            while active:
                time.sleep(1)
                ended = {run for run, job in active.items() if job.paths.result_pickle.exists()}
                if time.monotonic() > asked + _QUEUE_SECONDS:
                    # Missing twice, since a shared file system may show a job's result late.
                    now, asked = _not_in_queue(active), time.monotonic()
                    ended, missing = ended | (missing & now), now
                yield {run: _failure(run, active.pop(run)) for run in sorted(ended)}
        finally:
            for job in active.values():
                job.cancel(check=False)


def _not_in_queue(jobs: Mapping[Path, Any]) -> set[Path]:
    """The runs whose jobs have ended. submitit's `done` takes a suspended job for one of those."""
    command = [
        "squeue",
        "--all",
        "--array",
        "--noheader",
        "--format=%i",
        f"--user={getpass.getuser()}",
    ]
    try:
        queued = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    except (OSError, subprocess.CalledProcessError):
        return set()  # the controller may be restarting
    return {run for run, job in jobs.items() if job.job_id not in queued}


def _failure(run: Path, job: Any) -> str | None:
    if is_finished(run):
        return None
    has_result = job.paths.result_pickle.exists() and not job.exception()
    cause = job.result() if has_result else f"job {job.job_id} ended without finishing its run"
    return cause and f"{cause} (see {job.paths.stdout})"
