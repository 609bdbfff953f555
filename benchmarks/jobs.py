"""Measures what a second core gains in evaluation and analysis, and each worker's memory."""

import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import on_cores, peak_megabytes, ratios, spread
from turnover_agents import evaluate
from turnover_agents.parallel.process import WorkerProcess
from turnover_cli.output.tables import print_table

_TURNOVER = sys.executable, "-m", "turnover_cli"


def timed(words: list[str], cores: int) -> tuple[float, bytes]:
    """Run a command with the default `--jobs`. Return its total seconds and its output."""
    with on_cores(cores):
        began = time.perf_counter()
        output = subprocess.run([*_TURNOVER, *words], check=True, capture_output=True).stdout
        return time.perf_counter() - began, output


def worker_megabytes(agent: str, opponent: str, deals: int) -> float:
    """The peak memory of a worker that plays these deals."""
    worker = WorkerProcess()
    try:
        worker.start(_play_and_measure, agent, opponent, deals)
        return worker.result()
    finally:
        worker.close(kill=True)


def _play_and_measure(agent: str, opponent: str, deals: int) -> float:
    evaluate(agent, opponent, deals=deals)
    return peak_megabytes()


def report(repeats: int) -> None:
    with TemporaryDirectory() as folder:
        commands = {
            "eval search champion, 320 deals": ["eval", "search", "champion", "--deals", "320"]
        }
        # Two lengths show how much the start of the processes weighs.
        for deals in 12, 24:
            games = str(Path(folder, f"games-{deals}"))
            timed(["eval", "quick", "expert", f"--deals={deals}", "--save-games", games], cores=2)
            commands[f"analyze, {2 * deals} rounds"] = ["analyze", games]
        rows = [_speed_up_row(name, words, repeats) for name, words in commands.items()]
    print_table(["command", "seconds on one core", "on two", "speed-up"], rows)

    pairings = ("search", "champion", 32), ("champion", "expert", 2048), ("expert", "greedy", 2048)
    rows = [
        [f"{agent} {opponent}", f"{worker_megabytes(agent, opponent, deals):,.0f}"]
        for agent, opponent, deals in pairings
    ]
    print_table(["a worker for", "peak MB"], rows)


def _speed_up_row(name: str, words: list[str], repeats: int) -> list[str]:
    """Time a command on one core and on two, and check that its output is always the same."""
    seconds_by_cores: dict[int, list[float]] = {1: [], 2: []}
    outputs = set()
    for _ in range(repeats):
        for cores, times in seconds_by_cores.items():
            seconds, output = timed([*words, "--json"], cores)
            times.append(seconds)
            outputs.add(output)
    if len(outputs) > 1:
        raise RuntimeError(f"the result of {name} depends on the cores")
    one, two = seconds_by_cores.values()
    return [name, spread(one), spread(two), ratios(one, two)]
