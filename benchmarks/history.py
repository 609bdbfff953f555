"""Compares the example transformer with and without the history of a round.

Usage: python -m benchmarks.history OUT
"""

from pathlib import Path
from typing import Any

import typer

from benchmarks.harness import isolated
from benchmarks.training import steps_per_cpu_second
from turnover_train import Config, compare, load_config, sweep
from turnover_train.runtime import hardware

EXAMPLE = "examples/history_transformer.toml"
KEYS: dict[str, Any] = {
    "device": "cpu",
    "precision": "float32",
    "threads": 1,
    "report_deals": 0,
    "eval_deals": 1000,
}


def main(out: Path, seconds: float = 90) -> None:
    """Train three seeds of each in the new folder OUT.

    Without history, one group has equal CPU time, and another an equal number of cards.
    """
    with_history = KEYS | {"module_options": {"history": True}}
    without_history = KEYS | {"module_options": {"history": False}}
    steps_with = round(seconds * isolated(steps_per_cpu_second, EXAMPLE, with_history))
    steps_without = round(seconds * isolated(steps_per_cpu_second, EXAMPLE, without_history))
    configs = {
        "history": _config(with_history, steps_with),
        "equal-cpu": _config(without_history, steps_without),
        "equal-cards": _config(without_history, steps_with),
    }
    groups = sweep(configs, out, seeds=3, jobs=hardware.allowed_threads()).groups
    print(compare(groups, metrics="margin/expert", axis="cpu", baseline="history"))


def _config(keys: dict[str, Any], steps: int) -> Config:
    """A run that is measured once, at its end."""
    return load_config(EXAMPLE, steps=steps, eval_every=steps, **keys)


if __name__ == "__main__":
    typer.run(main)
