"""The shipped algorithms at equal CPU time: python -m benchmarks.algorithms GAME OUT

Each gets three seeds at its best learning rate. `--tune NAME` chooses that rate again, from one
shorter run at each of three rates, on a seed that is not used otherwise.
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
TUNING_SEED, TUNING_SECONDS, SEEDS = 100, 20, 3
_SHARED = {"device": "cpu", "threads": 1, "report_deals": 0}
_POLICY = _SHARED | {"width": 32, "minibatch": 2048, "weight_decay": 0.03}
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
    seconds: float
    measurements: int
    metric: str
    sign: int  # 1 if a higher value of the metric is better, else -1
    keys: dict[str, Any]
    rates: dict[str, float]  # of the algorithms that take part
    references: tuple[str, ...] = ()


# Of the games in `benchmarks.mixing`, pure play gives up the most in this one.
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
    task, jobs = TASKS[game], hardware.allowed_threads()
    rates = dict(task.rates)
    plans = {name: (ALGORITHMS[name][0], ALGORITHMS[name][1] | task.keys) for name in rates}
    speeds = {name: isolated(steps_per_cpu_second, *plan) for name, plan in plans.items()}

    def config(name: str, seconds: float, points: int, **more: Any) -> Config:
        steps, (preset, keys) = round(seconds * speeds[name]), plans[name]
        return load_config(preset, steps=steps, eval_every=steps // points, **keys, **more)

    for name in tune or ():
        trial = config(name, TUNING_SECONDS, 1, seed=TUNING_SEED)
        groups = sweep(trial, out / name, grid={"learning_rate": LEARNING_RATES}, jobs=jobs).groups
        print(tuning := compare(groups, metrics=task.metric), flush=True)
        scores = (task.sign * result["mean"] for result in tuning.results)
        rates[name] = max(zip(scores, LEARNING_RATES, strict=True))[1]
    chosen = {
        name: config(name, task.seconds, task.measurements, learning_rate=rate)
        for name, rate in rates.items()
    }
    groups = sweep(chosen, out / "final", seeds=SEEDS, jobs=jobs).groups
    final = compare(
        groups, metrics=task.metric, axis="cpu", baseline="ppo", references=task.references
    )
    final.plot(out / "curves.png")
    print(rates, final, sep="\n", flush=True)


if __name__ == "__main__":
    typer.run(main)
