"""Trains a sweep's runs on this machine. Each has its own process, so a crash ends only that run.

That process is this module. Its arguments are those of `train_run`.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Generator, Mapping
from pathlib import Path
from typing import Any

from turnover_agents.core.agent_record import read_records
from turnover_agents.core.interrupts import signals_held
from turnover_train.config.files import make_config
from turnover_train.config.keys import Config
from turnover_train.experiments.sweep_folder import FINISHED
from turnover_train.runs.manifest import Inputs

_LOG = "log.txt"

# Yields several times a second, with the runs that have just ended: None, or why the run failed.
Outcomes = Generator[dict[Path, str | None], None, None]


def job_arguments(run: Path, config: Config, inputs: Inputs, threads: int) -> tuple[str, str]:
    """The arguments of `train_run`. `threads` applies unless the config has its own."""
    job = {
        "config": config.model_dump() | {"threads": config.threads or threads},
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
    request = Request(make_config(given["config"]), resume=True, expected=expected, is_checked=True)
    carry_out(request, Path(run), callback)
    Path(run, FINISHED).touch()


def error_line(error: Exception) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())


def run_locally(jobs: int, runs: Mapping[Path, Config], inputs: Inputs) -> Outcomes:
    """Train `jobs` runs at a time. Closing the generator makes the active ones save and stop."""
    from turnover_train.runtime.hardware import default_threads  # loads torch

    threads, waiting = max(1, default_threads() // jobs), list(runs)
    active: dict[Path, subprocess.Popen[bytes]] = {}
    try:
        while waiting or active:
            while waiting and len(active) < jobs:
                run = waiting.pop(0)
                with signals_held():  # or Ctrl-C could leave a process that nothing stops
                    active[run] = _start(run, runs[run], inputs, threads)
            time.sleep(0.1)
            ended = [run for run, process in active.items() if process.poll() is not None]
            yield {run: _failure(run, active.pop(run).returncode) for run in ended}
    finally:
        for process in active.values():
            process.terminate()
        for process in active.values():
            process.wait()


def _start(run: Path, config: Config, inputs: Inputs, threads: int) -> "subprocess.Popen[bytes]":
    # The run imports a user's code from the same places as the process that checked its config.
    variables = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    variables["OMP_NUM_THREADS"] = str(config.threads or threads)
    run.mkdir(parents=True, exist_ok=True)
    with (run / _LOG).open("ab") as log:
        return subprocess.Popen(
            [
                sys.executable,
                "-P",
                "-u",
                "-m",
                __name__,
                *job_arguments(run, config, inputs, threads),
            ],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            env=os.environ | variables,
        )


def _failure(run: Path, status: int) -> str | None:
    if status == 0:
        return None
    if status < 0:
        return f"stopped by signal {-status} (see {run / _LOG})"
    cause = read_tail(run / _LOG).strip().rpartition("\n")[2] or f"exit status {status}"
    return f"{cause} (see {run / _LOG})"


def read_tail(path: Path) -> str:
    """The last 32 kB of a file that may be growing, or "" if it does not exist yet."""
    try:
        with path.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - 32_000))
            return file.read().decode(errors="replace")
    except FileNotFoundError:
        return ""


if __name__ == "__main__":
    try:
        train_run(sys.argv[1], sys.argv[2])
    except Exception as error:
        sys.excepthook(type(error), error, error.__traceback__)
        sys.exit(error_line(error))  # the log's last line
