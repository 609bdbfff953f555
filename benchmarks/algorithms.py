"""The shipped algorithms at equal CPU time: python -m benchmarks.algorithms OUT

Each one gets a run at each learning rate, and then three new seeds at the best of those rates.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import typer

from benchmarks.harness import isolated
from benchmarks.training import new_trainer
from turnover_train import Config, compare, load_config, sweep
from turnover_train.runtime import hardware

PRESETS = {"ppo": "quick", "mmd": "mmd", "dmc": "dmc", "nfsp": "nfsp"}
LEARNING_RATES = (0.003, 0.01, 0.03)
TUNING_SEED, SEEDS, MEASUREMENTS = 100, 3, 4
SHARED = {"width": 32, "minibatch": 2048, "weight_decay": 0.03, "device": "cpu", "threads": 1}


@dataclass(frozen=True)
class Task:
    seconds: float
    metric: str
    sign: int  # 1 if a higher value of the metric is better, else -1
    keys: dict[str, Any]


_EIGHT_CARDS = {"suits": 4, "ranks": 2, "piles": 1, "hand_cards": 2, "reward": "win"}
TASKS = {
    "full": Task(60, "margin/expert", 1, {"eval_opponents": ["expert"], "eval_deals": 1000}),
    "small": Task(20, "exact/exploitability", -1, _EIGHT_CARDS | {"eval_opponents": []}),
}


def steps_per_second(preset: str, keys: dict[str, Any]) -> float:
    trainer = new_trainer(preset, **keys)
    trainer.update()  # loads and compiles
    steps, seconds = trainer.step, trainer.cpu_seconds
    while trainer.cpu_seconds < seconds + 3:
        trainer.update()
    return (trainer.step - steps) / (trainer.cpu_seconds - seconds)


def run(task: Task, out: Path) -> None:
    keys, jobs = SHARED | task.keys, hardware.default_threads()

    def config(name: str, steps_per_second: float, points: int, **more: Any) -> Config:
        steps = round(task.seconds * steps_per_second)
        return load_config(PRESETS[name], steps=steps, eval_every=steps // points, **keys, **more)

    trials = {
        name: config(name, isolated(steps_per_second, preset, keys), 1, seed=TUNING_SEED)
        for name, preset in PRESETS.items()
    }
    groups = sweep(trials, out / "tuning", grid={"learning_rate": LEARNING_RATES}, jobs=jobs).groups
    tuning = compare(groups, metrics=task.metric)
    print(tuning, flush=True)

    results, chosen = {result["group"]: result for result in tuning.results}, {}
    for name in PRESETS:
        own = {rate: results[f"{name} learning_rate={rate}"] for rate in LEARNING_RATES}
        best = max((task.sign * result["mean"], rate) for rate, result in own.items())[1]
        # Whole runs give the speed more exactly than the first measurement did.
        steps, seconds = (sum(r[key] for r in own.values()) for key in ("step", "cpu_seconds"))
        chosen[name] = config(name, steps / seconds, MEASUREMENTS, learning_rate=best)
    groups = sweep(chosen, out / "final", seeds=SEEDS, jobs=jobs).groups
    final = compare(groups, metrics=task.metric, axis="cpu", baseline="ppo")
    final.plot(out / "curves.png")
    print({name: each.learning_rate for name, each in chosen.items()}, final, sep="\n", flush=True)


def main(out: Path) -> None:
    """Train in the new folder OUT, which also gets the curves."""
    for name, task in TASKS.items():
        run(task, out / name)


if __name__ == "__main__":
    typer.run(main)
