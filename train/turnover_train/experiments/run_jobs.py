"""Describes each run of a sweep as a job, and trains such jobs in processes on this machine."""

import json
import os
import time
import traceback
from collections.abc import Callable, Generator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from turnover_agents.core.agent_record import read_records
from turnover_agents.parallel.process import WorkerDiedError, WorkerProcess
from turnover_train.config.files import make_config
from turnover_train.config.keys import Config
from turnover_train.experiments.sweep_folder import FINISHED
from turnover_train.runs.manifest import Inputs

_LOG = "log.txt"
_POLL_SECONDS = 0.1

# A generator that trains runs and yields several times a second. It yields a dict of the runs that
# have just ended, with the cause of each one's failure, or None if it succeeded.
Outcomes = Generator[dict[Path, str | None], None, None]


def job_arguments(run: Path, config: Config, inputs: Inputs, cores: int) -> tuple[str, str]:
    """The arguments of `train_run`, for a job that may use this many `cores`.

    They are plain strings, so that they can be sent to another process or machine.
    """
    job = {
        "config": config.model_dump(),
        "cores": cores,
        "agents": {name: record.to_dict() for name, record in inputs.agents.items()},
        "checksums": inputs.checksums,
    }
    return str(run), json.dumps(job)


def train_run(run: str, job: str, callback: Callable[[Any], object] | None = None) -> None:
    """Start or continue a run of a sweep, and mark it as finished."""
    from turnover_train.runs.plan import Request  # loads torch
    from turnover_train.runs.run import carry_out

    fields = json.loads(job)
    expected = Inputs(read_records(fields["agents"]), fields["checksums"])
    request = Request(
        make_config(fields["config"]),
        resume=True,
        expected=expected,
        is_checked=True,
        cores=fields["cores"],
    )
    carry_out(request, Path(run), callback)
    Path(run, FINISHED).touch()


def error_line(error: BaseException) -> str:
    """The error's type and message, on one line."""
    return " ".join(f"{type(error).__name__}: {error}".split())


def run_locally(jobs: int, runs: Mapping[Path, Config], inputs: Inputs) -> Outcomes:
    """Train `jobs` runs at a time. Closing the generator makes the active ones save and stop.

    Each run has a new process, so that a crash ends only that run.
    """
    from turnover_train.runtime.hardware import allowed_threads  # loads torch

    cores = max(1, allowed_threads() // jobs)
    waiting = list(runs)
    active: dict[Path, WorkerProcess] = {}
    try:
        while waiting or active:
            while waiting and len(active) < jobs:
                run = waiting.pop(0)
                active[run] = WorkerProcess(runs[run].threads or cores)
                active[run].start(_train_with_log, *job_arguments(run, runs[run], inputs, cores))
            time.sleep(_POLL_SECONDS)
            ended = [run for run, process in active.items() if process.is_done]
            yield {run: _collect_failure(run, active.pop(run)) for run in ended}
    finally:
        for process in active.values():
            process.ask_to_stop()
        for process in active.values():
            with suppress(WorkerDiedError):
                process.result()
            process.close(kill=True)


def _train_with_log(run: str, job: str) -> str | None:
    """Train in a worker, with all output sent to the run's log. Return the cause of any failure."""
    Path(run).mkdir(parents=True, exist_ok=True)
    with Path(run, _LOG).open("ab") as log:
        os.dup2(log.fileno(), 1)  # standard output
        os.dup2(log.fileno(), 2)  # standard error
    try:
        train_run(run, job)
    except KeyboardInterrupt:
        return "it was interrupted"
    except (Exception, SystemExit) as error:
        traceback.print_exc()
        return error_line(error)
    return None


def _collect_failure(run: Path, process: WorkerProcess) -> str | None:
    """Close a worker that is done. Return the cause of its run's failure, or None."""
    try:
        cause = process.result()
    except WorkerDiedError as error:
        cause = error.strerror
    finally:
        process.close(kill=False)  # A user's logger may have work to do as the process exits.
    return f"{cause} (see {run / _LOG})" if cause else None
