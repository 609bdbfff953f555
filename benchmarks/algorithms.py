"""The shipped algorithms at equal CPU time: python -m benchmarks.algorithms OUT

Each gets three seeds at its best learning rate. `--tune NAME` chooses that rate again, from one run
at each of three rates, on a seed that is not used otherwise.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import typer

from benchmarks.harness import isolated
from benchmarks.training import steps_per_cpu_second
from turnover_train import Config, compare, load_config, sweep
from turnover_train.runtime import hardware

PRESETS = {"ppo": "quick", "mmd": "mmd", "dmc": "dmc", "nfsp": "nfsp", "td": "td"}
LEARNING_RATES = (0.003, 0.01, 0.03)
TUNING_SEED, SEEDS, MEASUREMENTS = 100, 3, 3
SHARED = {"device": "cpu", "threads": 1, "report_deals": 0}
POLICY_KEYS = {"width": 32, "minibatch": 2048, "weight_decay": 0.03}
TD_KEYS = {"reward": "tricks"}  # the only one that it learns


@dataclass(frozen=True)
class Task:
    seconds: float
    metric: str
    sign: int  # 1 if a higher value of the metric is better, else -1
    keys: dict[str, Any]
    rates: dict[str, float]  # as `--tune` chose them


_EIGHT_CARDS = {"suits": 4, "ranks": 2, "piles": 1, "hand_cards": 2, "reward": "win"}
TASKS = {
    "full": Task(
        60,
        "margin/expert",
        1,
        {"eval_opponents": ["expert"], "eval_deals": 500},
        {"ppo": 0.01, "mmd": 0.01, "dmc": 0.01, "nfsp": 0.03, "td": 0.03},
    ),
    "small": Task(
        20,
        "exact/exploitability",
        -1,
        _EIGHT_CARDS | {"eval_opponents": []},
        {"ppo": 0.01, "mmd": 0.01, "dmc": 0.03, "nfsp": 0.03, "td": 0.03},
    ),
}


def run(task: Task, out: Path, tuned: list[str]) -> None:
    jobs, rates = hardware.default_threads(), dict(task.rates)
    keys = {
        name: SHARED | task.keys | (TD_KEYS if name == "td" else POLICY_KEYS) for name in PRESETS
    }
    speeds = {name: isolated(steps_per_cpu_second, PRESETS[name], keys[name]) for name in PRESETS}

    def config(name: str, points: int, **more: Any) -> Config:
        steps = round(task.seconds * speeds[name])
        return load_config(
            PRESETS[name], steps=steps, eval_every=steps // points, **keys[name], **more
        )

    for name in tuned:
        trial, grid = config(name, 1, seed=TUNING_SEED), {"learning_rate": LEARNING_RATES}
        tuning = compare(sweep(trial, out / name, grid=grid, jobs=jobs).groups, metrics=task.metric)
        print(tuning, flush=True)
        scores = (task.sign * result["mean"] for result in tuning.results)
        rates[name] = max(zip(scores, LEARNING_RATES, strict=True))[1]
    chosen = {name: config(name, MEASUREMENTS, learning_rate=rates[name]) for name in PRESETS}
    groups = sweep(chosen, out / "final", seeds=SEEDS, jobs=jobs).groups
    final = compare(groups, metrics=task.metric, axis="cpu", baseline="ppo")
    final.plot(out / "curves.png")
    print(rates, final, sep="\n", flush=True)


def main(out: Path, tune: list[str] | None = None) -> None:
    """Train in the new folder OUT, which also gets the curves."""
    for name, task in TASKS.items():
        run(task, out / name, tune or [])


if __name__ == "__main__":
    typer.run(main)
