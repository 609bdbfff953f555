"""A Slurm job array, through submitit. Sweeps and tournaments both use it."""

import getpass
import secrets
import subprocess
import time
from collections.abc import Callable, Generator, Mapping
from pathlib import Path
from typing import Any

from turnover_agents.parallel.slurm_options import checked_options, cpus_of_job
from turnover_env.errors import InputError, missing_extra

try:
    import submitit
except ImportError as error:
    raise InputError(missing_extra("slurm", error)) from None

_MAX_TIMEOUTS = 1000  # how often a job may reach its time limit and be requeued
_QUEUE_SECONDS = 30  # the time between two calls of `squeue`


class SlurmArray:
    """The settings of a job array. Creating it checks them, and writes nothing.

    Args:
        out: The folder under which the jobs keep their logs.
        options: The user's options for Slurm.
        jobs: The largest number of jobs that run at once, unless `options` sets it.
        threads: The CPUs of each job, unless `options` sets them.
    """

    def __init__(self, out: Path, options: Mapping[str, Any], jobs: int, threads: int) -> None:
        options = {"array_parallelism": jobs} | checked_options(options, threads)
        self.cpus = cpus_of_job(options)
        # A new folder, since submitit unpickles the files that it finds under a job's number.
        folder = out / "slurm" / f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(4)}"
        try:
            self._executor = submitit.SlurmExecutor(folder, max_num_timeout=_MAX_TIMEOUTS)
            self._executor.update_parameters(**options)
        except (RuntimeError, TypeError, ValueError) as error:  # no Slurm, or an unknown option
            raise InputError(f"cannot use Slurm: {error}") from None

    def run(
        self,
        job: Callable[..., str | None],
        arguments: Mapping[Path, tuple[Any, ...]],
        is_finished: Callable[[Path], bool],
    ) -> Generator[dict[Path, str | None], None, None]:
        """Submit `job` once for each path, and wait. Closing the generator cancels what is left.

        Args:
            job: Writes its results to its path. It may return the reason that it failed.
            arguments: For each path, the arguments of its job.
            is_finished: Whether a path has all of its results.

        Yields:
            Once a second, a dict of the paths whose jobs have just ended. Each value is the reason
            for the job's failure, or None if it succeeded.
        """
        try:
            jobs = self._executor.map_array(job, *zip(*arguments.values(), strict=True))
        except submitit.core.utils.FailedJobError as error:
            raise InputError(f"Slurm refused the jobs: {error}") from None
        active = dict(zip(arguments, jobs, strict=True))
        queue_checked_at = time.monotonic()
        missing_before: set[Path] = set()
        try:
            while active:
                time.sleep(1)
                ended = {path for path, each in active.items() if _has_result(each)}
                if time.monotonic() > queue_checked_at + _QUEUE_SECONDS:
                    # A shared file system may show a job's result late. So a job without a result
                    # has ended only if it is missing from the queue twice in a row.
                    missing = _not_in_queue(active)
                    queue_checked_at = time.monotonic()
                    ended |= missing & missing_before
                    missing_before = missing
                failures = {}
                for path in sorted(ended):
                    ended_job = active.pop(path)
                    failures[path] = None if is_finished(path) else _failure_reason(ended_job)
                yield failures
        finally:
            for each in active.values():
                each.cancel(check=False)


def _has_result(job: Any) -> bool:
    """Whether submitit has stored what the job returned or raised."""
    return job.paths.result_pickle.exists()


def _not_in_queue(jobs: Mapping[Path, Any]) -> set[Path]:
    """The paths whose jobs Slurm no longer lists.

    This asks `squeue`, since submitit's `done` reports a suspended job as ended.
    """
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
        return set()  # Slurm's controller may be restarting.
    return {path for path, job in jobs.items() if job.job_id not in queued}


def _failure_reason(job: Any) -> str | None:
    """Why a job ended without finishing its path.

    It is None if the job reports success, which means that the file system shows its files late.
    """
    if _has_result(job) and not job.exception():
        reason = job.result()
    else:
        reason = f"job {job.job_id} ended without finishing its work"
    if not reason:
        return None
    return f"{reason} (see {job.paths.stdout})"
