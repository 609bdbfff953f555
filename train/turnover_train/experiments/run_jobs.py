"""One run of a sweep as a job, and the training of such jobs on this machine."""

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

# Yields several times a second, with the runs that have just ended: None, or why the run failed.
Outcomes = Generator[dict[Path, str | None], None, None]


def job_arguments(run: Path, config: Config, inputs: Inputs, cores: int) -> tuple[str, str]:
    """The arguments of `train_run`, for a job that has this many `cores`."""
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

    given = json.loads(job)
    expected = Inputs(read_records(given["agents"]), given["checksums"])
    request = Request(
        make_config(given["config"]),
        resume=True,
        expected=expected,
        is_checked=True,
        cores=given["cores"],
    )
    carry_out(request, Path(run), callback)
    Path(run, FINISHED).touch()


def error_line(error: BaseException) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())


def run_locally(jobs: int, runs: Mapping[Path, Config], inputs: Inputs) -> Outcomes:
    """Train `jobs` runs at a time. Closing the generator makes the active ones save and stop.

    Each run has a new process, so that a crash ends only that run.
    """
    from turnover_train.runtime.hardware import allowed_threads  # loads torch

    cores, waiting = max(1, allowed_threads() // jobs), list(runs)
    active: dict[Path, WorkerProcess] = {}
    try:
        while waiting or active:
            while waiting and len(active) < jobs:
                run = waiting.pop(0)
                active[run] = WorkerProcess(runs[run].threads or cores)
                active[run].start(_train_with_log, *job_arguments(run, runs[run], inputs, cores))
            time.sleep(0.1)
            ended = [run for run, process in active.items() if process.is_done]
            yield {run: _failure(run, active.pop(run)) for run in ended}
    finally:
        for process in active.values():
            process.ask_to_stop()
        for process in active.values():
            with suppress(WorkerDiedError):
                process.result()
            process.close(kill=True)


def _train_with_log(run: str, job: str) -> str | None:
    """Runs in a worker, whose output goes to the run's log. Returns the cause of any failure."""
    Path(run).mkdir(parents=True, exist_ok=True)
    with Path(run, _LOG).open("ab") as log:
        for stream in 1, 2:
            os.dup2(log.fileno(), stream)
    try:
        train_run(run, job)
    except KeyboardInterrupt:
        return "it was interrupted"
    except (Exception, SystemExit) as error:
        traceback.print_exc()
        return error_line(error)
    return None


def _failure(run: Path, process: WorkerProcess) -> str | None:
    try:
        cause = process.result()
    except WorkerDiedError as error:
        cause = error.strerror
    finally:
        process.close(kill=False)  # a user's logger may have work to do as the process exits
    return cause and f"{cause} (see {run / _LOG})"


def read_tail(path: Path) -> str:
    """The last 32 kB of a file that may be growing, or "" if it does not exist yet."""
    try:
        with path.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - 32_000))
            return file.read().decode(errors="replace")
    except FileNotFoundError:
        return ""
