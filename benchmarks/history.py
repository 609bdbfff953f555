"""The example transformer with and without history: python -m benchmarks.history OUT"""

from pathlib import Path

import typer

from benchmarks.harness import isolated
from benchmarks.training import steps_per_cpu_second
from turnover_train import compare, load_config, sweep
from turnover_train.runtime import hardware

EXAMPLE = "examples/history_transformer.toml"
KEYS = {"device": "cpu", "precision": "float32", "threads": 1}
KEYS |= {"report_deals": 0, "eval_deals": 1000}


def main(out: Path, seconds: float = 90) -> None:
    """Train three seeds of each in the new folder OUT.

    Without history, one group has equal CPU time, and another an equal number of cards.
    """
    keys = {wanted: KEYS | {"module_options": {"history": wanted}} for wanted in (True, False)}
    steps = {
        wanted: round(seconds * isolated(steps_per_cpu_second, EXAMPLE, own))
        for wanted, own in keys.items()
    }
    plans = {"history": (True, True), "equal-cpu": (False, False), "equal-cards": (False, True)}
    configs = {
        name: load_config(EXAMPLE, steps=steps[budget], eval_every=steps[budget], **keys[reads])
        for name, (reads, budget) in plans.items()
    }
    groups = sweep(configs, out, seeds=3, jobs=hardware.allowed_threads()).groups
    print(compare(groups, metrics="margin/expert", axis="cpu", baseline="history"))


if __name__ == "__main__":
    typer.run(main)
