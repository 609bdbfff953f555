"""Trains a sweep's runs as a Slurm job array, through submitit."""

import subprocess
import sys
import time
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from turnover_env.errors import InputError, missing_extra
from turnover_train.config.keys import Config
from turnover_train.experiments.local_jobs import Outcomes, error_line, job_arguments, train_run

try:
    import submitit
except ImportError as error:
    raise InputError(missing_extra("slurm", error)) from None

_DEFAULTS = {"job_name": "turnover", "time": 60, "stderr_to_stdout": True}
_MAX_TIMEOUTS = 20


def _is_requeued(error: Exception) -> bool:
    """Slurm signals all processes of a job that it requeues, even the `scontrol` that asked."""
    is_killed = isinstance(error, subprocess.CalledProcessError) and error.returncode < 0
    return is_killed and "requeue" in str(error)


class _Job(submitit.helpers.Checkpointable):
    """submitit requeues such a job at its time limit, or if it is pre-empted. The run resumes."""

    def __call__(self, run: str, settings: str) -> str | None:
        try:
            train_run(run, settings)
        except Exception as error:
            if _is_requeued(error):
                sys.exit(1)  # with no result, so that the sweep goes on waiting
            traceback.print_exc()
            return error_line(error)
        return None


class SlurmArray:
    """The settings of a job array. Creating it checks them, and writes nothing."""

    def __init__(self, out: Path, options: Mapping[str, Any], jobs: int, threads: int) -> None:
        self._cpus = options.get("cpus_per_task", threads)
        own = {"array_parallelism": jobs, "cpus_per_task": self._cpus}
        try:
            self._executor = submitit.SlurmExecutor(out / "slurm", max_num_timeout=_MAX_TIMEOUTS)
            self._executor.update_parameters(**_DEFAULTS | own | dict(options))
        except (RuntimeError, ValueError) as error:  # no Slurm here, or an unknown option
            raise InputError(f"cannot use Slurm: {error}") from None

    def run(self, runs: Mapping[Path, Config]) -> Outcomes:
        """Submit the runs and wait for them. Closing the generator cancels those that are left."""
        arguments = [job_arguments(run, config, self._cpus) for run, config in runs.items()]
        try:
            jobs = self._executor.map_array(_Job(), *zip(*arguments, strict=True))
        except submitit.core.utils.FailedJobError as error:
            raise InputError(f"Slurm refused the jobs: {error}") from None
        active = dict(zip(runs, jobs, strict=True))
        try:
            while active:
                time.sleep(1)
                ended = [run for run, job in active.items() if job.done()]
                yield {run: _failure(active.pop(run)) for run in ended}
        finally:
            for job in active.values():
                job.cancel(check=False)


def _failure(job: Any) -> str | None:
    cause = f"job {job.job_id} ended as {job.state}" if job.exception() else job.result()
    return cause and f"{cause} (see {job.paths.stdout})"
