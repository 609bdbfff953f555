"""Compares the default number of training threads with fixed numbers, under several loads."""

import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import on_cores, ratios, spread
from benchmarks.training import steady_rows, steps_per_second
from turnover_cli.output.tables import print_table

_STEPS = {"quick": 300_000, "champion": 200_000}
_SETTINGS = ("eval_every=0", "report_deals=0", "device=cpu")
# Each load, and the numbers of threads that the default is compared with.
_LOADS = {"idle": (1, 2), "one core busy": (1,), "two runs at once": (1,)}


def rate(preset: str, threads: int, load: str) -> float:
    """The mean steps per second of the runs on two cores. `threads=0` asks for the default."""
    settings = [*_SETTINGS, f"steps={_STEPS[preset]}", f"threads={threads}"]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        stack.enter_context(on_cores(2))
        if load == "one core busy":
            busy = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while 1: pass"]))
            stack.callback(busy.kill)
        run_count = 2 if load == "two runs at once" else 1
        runs = [folder / str(number) for number in range(run_count)]
        command = [sys.executable, "-m", "turnover_cli", "train", preset, "--set", *settings]
        quiet = subprocess.DEVNULL
        started = [
            subprocess.Popen([*command, "--out", run], stdout=quiet, stderr=quiet) for run in runs
        ]
        exit_codes = [process.wait() for process in started]
        if any(exit_codes):
            raise RuntimeError(f"a run of {preset} failed")
        return sum(steps_per_second(steady_rows(run)) for run in runs) / len(runs)


def report(repeats: int) -> None:
    rows = []
    for preset in _STEPS:
        for load, others in _LOADS.items():
            rates: dict[int, list[float]] = {threads: [] for threads in (0, *others)}
            for _ in range(repeats):
                for threads, found in rates.items():
                    found.append(rate(preset, threads, load))
            times = [ratios(rates[n], rates[0]) if n in others else "" for n in (1, 2)]
            rows.append([f"{preset}, {load}", spread(rates[0]), *times])
    print_table(["default", "steps per second", "time over threads=1", "over threads=2"], rows)
