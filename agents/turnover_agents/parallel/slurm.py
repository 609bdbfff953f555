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

_MAX_TIMEOUTS = 1000
_QUEUE_SECONDS = 30  # between two questions to the controller


class SlurmArray:
    """The settings of a job array. Creating it checks them, and writes nothing."""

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

        A job writes its path, until `is_finished` holds for it. It may return why it failed.
        Each second this yields the paths whose jobs have just ended, with None or that cause.
        """
        try:
            jobs = self._executor.map_array(job, *zip(*arguments.values(), strict=True))
        except submitit.core.utils.FailedJobError as error:
            raise InputError(f"Slurm refused the jobs: {error}") from None
        active, asked = dict(zip(arguments, jobs, strict=True)), time.monotonic()
        missing: set[Path] = set()
        try:
            while active:
                time.sleep(1)
                ended = {path for path, each in active.items() if each.paths.result_pickle.exists()}
                if time.monotonic() > asked + _QUEUE_SECONDS:
                    # Missing twice, since a shared file system may show a job's result late.
                    now, asked = _not_in_queue(active), time.monotonic()
                    ended, missing = ended | (missing & now), now
                done = {path: active.pop(path) for path in sorted(ended)}
                yield {path: None if is_finished(path) else _cause(done[path]) for path in done}
        finally:
            for each in active.values():
                each.cancel(check=False)


def _not_in_queue(jobs: Mapping[Path, Any]) -> set[Path]:
    """The paths whose jobs have ended. submitit's `done` takes a suspended job for one of those."""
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
    return {path for path, job in jobs.items() if job.job_id not in queued}


def _cause(job: Any) -> str | None:
    """Why an ended job has not finished its path. None if only the file system is late."""
    has_result = job.paths.result_pickle.exists() and not job.exception()
    cause = job.result() if has_result else f"job {job.job_id} ended without finishing its work"
    return cause and f"{cause} (see {job.paths.stdout})"
