"""What a second core gains in evaluation and analysis, and the memory that each process takes."""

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
    """The seconds of a command with the default of `--jobs`, from its start, and its output."""
    with on_cores(cores):
        began = time.perf_counter()
        output = subprocess.run([*_TURNOVER, *words], check=True, capture_output=True).stdout
        return time.perf_counter() - began, output


def worker_megabytes(agent: str, opponent: str, deals: int) -> float:
    """The peak memory of a worker that plays one piece."""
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
    rows = []
    with TemporaryDirectory() as folder:
        games = str(Path(folder, "games"))
        timed(["eval", "quick", "expert", "--deals", "12", "--save-games", games], 2)
        commands = {
            "eval search champion, 320 deals": ["eval", "search", "champion", "--deals", "320"],
            "analyze, 24 rounds": ["analyze", games],
        }
        for name, words in commands.items():
            runs = [[timed([*words, "--json"], cores) for cores in (1, 2)] for _ in range(repeats)]
            if len({output for pair in runs for _, output in pair}) > 1:
                raise RuntimeError(f"the result of {name} depends on the cores")
            one, two = ([pair[index][0] for pair in runs] for index in (0, 1))
            rows.append([name, spread(one), spread(two), ratios(one, two)])
    print_table(["command", "seconds on one core", "on two", "speed-up"], rows)
    pieces = ("search", "champion", 8), ("champion", "expert", 2048), ("expert", "greedy", 2048)
    print_table(
        ["a worker for", "peak MB"],
        (
            [f"{agent} {opponent}", f"{worker_megabytes(agent, opponent, deals):,.0f}"]
            for agent, opponent, deals in pieces
        ),
    )
