"""Measures the time per step and the peak memory, at one size and at ten times that size.

`batch`, `training_batch`, `run_length` and `evaluation` take a size and return steps per second.
"""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

from benchmarks.harness import isolated, peak_megabytes, spread
from benchmarks.stepping import batch_env
from benchmarks.training import steady_rows, steps_per_second
from turnover_agents import evaluate
from turnover_cli.output.tables import print_table


def batch(games: int) -> float:
    return batch_env(games, steps=2_000_000 // games)


def _training(**settings: int) -> float:
    from turnover_train import load_config, train

    with TemporaryDirectory() as folder:
        train(load_config("quick", eval_every=0, device="cpu", **settings), folder)
        return steps_per_second(steady_rows(Path(folder)))


def training_batch(games: int) -> float:
    return _training(games=games, steps=180_000)


def run_length(steps: int) -> float:
    return _training(steps=steps, checkpoint_every=50_000)


def evaluation(deals: int) -> float:
    evaluate("expert", "greedy", deals=2)  # loads scipy
    start = process_time()
    games = evaluate("expert", "greedy", deals=deals).games
    cards = 2 * (games["tricks"].sum() + games["opponent_tricks"].sum())
    return cards / (process_time() - start)


def _measure(rate: Callable[[int], float], size: int) -> tuple[float, float]:
    """The microseconds per step, and the peak megabytes."""
    return 1e6 / rate(size), peak_megabytes()


def report(repeats: int) -> None:
    rows = []
    for name, rate, small in (
        ("BatchEnv, games", batch, 4096),
        ("training, games", training_batch, 512),
        ("training, steps", run_length, 73_728),
        ("evaluation, deals", evaluation, 4096),
    ):
        for size in (small, 10 * small):
            runs = [isolated(_measure, rate, size) for _ in range(repeats)]
            times, peaks = zip(*runs, strict=True)
            rows.append([name, f"{size:,}", spread(times, ".3g"), spread(peaks)])
    print_table(["what grows", "size", "µs per step", "peak MB"], rows)
