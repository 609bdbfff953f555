"""Compares the shipped algorithms at equal CPU time.

Each gets three seeds at its best learning rate. `--tune NAME` chooses that rate again, from one
shorter run at each of three rates, on a seed that is not used otherwise.

Usage: python -m benchmarks.algorithms GAME OUT
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import typer

from benchmarks.harness import isolated
from benchmarks.training import steps_per_cpu_second
from turnover_env.errors import one_of
from turnover_train import Config, compare, load_config, sweep
from turnover_train.runtime import hardware

LEARNING_RATES = (0.003, 0.01, 0.03)
TUNING_SEED = 100
TUNING_SECONDS = 20
SEEDS = 3
_SHARED = {"device": "cpu", "threads": 1, "report_deals": 0}
_POLICY = _SHARED | {"width": 32, "minibatch": 2048, "weight_decay": 0.03}
# Each algorithm's preset, and the settings that replace the preset's.
ALGORITHMS: dict[str, tuple[str, dict[str, Any]]] = {
    "ppo": ("quick", _POLICY),
    "mmd": ("mmd", _POLICY),
    "dmc": ("dmc", _POLICY),
    "nfsp": ("nfsp", _POLICY),
    "rnad": ("quick", _POLICY | {"algorithm": "examples.rnad:RNaD"}),
    "td": ("td", _SHARED),
}


@dataclass(frozen=True)
class Task:
    """A game to train on, with its budget and the metric that ranks the algorithms."""

    seconds: float  # of CPU time for each run
    measurements: int  # of strength in each run
    metric: str
    sign: int  # 1 if a higher value of the metric is better, else -1
    keys: dict[str, Any]  # settings for all algorithms
    rates: dict[str, float]  # the learning rate of each algorithm that takes part
    references: tuple[str, ...] = ()


# Of the games in `benchmarks.mixing`, this is the one in which a pure strategy is most exploitable.
_MIXING = {"suits": 2, "ranks": 4, "piles": 1, "hand_cards": 2, "follow": "hand"}
TASKS = {
    "full": Task(
        seconds=60,
        measurements=3,
        metric="margin/expert",
        sign=1,
        keys={"eval_opponents": ["expert"], "eval_deals": 500},
        rates={"ppo": 0.01, "mmd": 0.01, "dmc": 0.01, "nfsp": 0.03, "td": 0.03},
    ),
    "small": Task(
        seconds=300,
        measurements=8,
        metric="exact/exploitability",
        sign=-1,
        keys=_MIXING | {"reward": "tricks", "eval_opponents": []},
        rates=dict.fromkeys(("ppo", "mmd", "dmc", "nfsp", "rnad"), 0.03),
        references=("nash",),
    ),
}


def main(game: str, out: Path, tune: list[str] | None = None) -> None:
    """Train on GAME, which is full or small, in the new folder OUT, which also gets the curves."""
    one_of("GAME", game, tuple(TASKS))
    task = TASKS[game]
    jobs = hardware.allowed_threads()
    rates = dict(task.rates)
    setups = {}
    for name in rates:
        preset, keys = ALGORITHMS[name]
        setups[name] = preset, keys | task.keys
    speeds = {name: isolated(steps_per_cpu_second, *setup) for name, setup in setups.items()}

    def timed_config(name: str, seconds: float, measurements: int, **changes: Any) -> Config:
        """The config in which this algorithm trains for about this many CPU seconds."""
        preset, keys = setups[name]
        steps = round(seconds * speeds[name])
        return load_config(preset, steps=steps, eval_every=steps // measurements, **keys, **changes)

    for name in tune or ():
        trial = timed_config(name, TUNING_SECONDS, 1, seed=TUNING_SEED)
        rates[name] = _best_learning_rate(trial, task, out / name, jobs)
    configs = {
        name: timed_config(name, task.seconds, task.measurements, learning_rate=rate)
        for name, rate in rates.items()
    }
    groups = sweep(configs, out / "final", seeds=SEEDS, jobs=jobs).groups
    final = compare(
        groups, metrics=task.metric, axis="cpu", baseline="ppo", references=task.references
    )
    final.plot(out / "curves.png")
    print(rates, final, sep="\n", flush=True)


def _best_learning_rate(trial: Config, task: Task, out: Path, jobs: int) -> float:
    groups = sweep(trial, out, grid={"learning_rate": LEARNING_RATES}, jobs=jobs).groups
    comparison = compare(groups, metrics=task.metric)
    print(comparison, flush=True)
    scores = [task.sign * result["mean"] for result in comparison.results]
    _, best_rate = max(zip(scores, LEARNING_RATES, strict=True))
    return best_rate


if __name__ == "__main__":
    typer.run(main)
