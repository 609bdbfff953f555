"""Measures training speed on one core and on two, and where the time goes."""

import json
import statistics
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from benchmarks.harness import isolated, ratios, spread
from turnover_agents.parallel.workers import available_cores
from turnover_cli.output.tables import print_table

if TYPE_CHECKING:
    from turnover_train import Config
    from turnover_train.runtime.cluster import Cluster
    from turnover_train.trainer import Trainer

_SETTINGS = ("eval_every=0", "report_deals=0", "device=cpu")
_STEPS = {"quick": 600_000, "champion": 390_000}


def new_trainer(config: "str | Config", cluster: "Cluster | None" = None, **keys: Any) -> "Trainer":
    """A trainer on one thread with no run folder, by default at the CPU's fastest precision."""
    import torch

    from turnover_train import load_config
    from turnover_train.runtime import hardware
    from turnover_train.runtime.cluster import Cluster
    from turnover_train.trainer import Trainer

    torch.set_num_threads(1)
    hardware.keep_freed_memory()
    cpu = torch.device("cpu")
    keys.setdefault("precision", "bfloat16" if hardware.has_bfloat16(cpu) else "float32")
    return Trainer(load_config(config, **keys), cluster or Cluster(), cpu)


def steps_per_cpu_second(preset: str, keys: dict[str, Any]) -> float:
    """The speed of a preset with these `keys`, over at least six CPU seconds after a warm-up."""
    import turnover_env.engine.numba_kernels  # noqa: F401 (as in a whole run)

    trainer = new_trainer(preset, **keys)
    trainer.update()  # loads and compiles
    start_step = trainer.step
    start_seconds = trainer.cpu_seconds
    while trainer.cpu_seconds < start_seconds + 6:
        trainer.update()
    return (trainer.step - start_step) / (trainer.cpu_seconds - start_seconds)


def steady_rows(run: Path) -> list[dict[str, Any]]:
    """A run's metrics from the end of its second update, which leaves out the warm-up."""
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()][1:]


def steps_per_second(rows: list[dict[str, Any]]) -> float:
    """The speed between the first and the last row, by the wall clock, so that saving counts."""
    return (rows[-1]["step"] - rows[0]["step"]) / (rows[-1]["wall_time"] - rows[0]["wall_time"])


def short_run(preset: str) -> list[dict[str, Any]]:
    """The metrics of a short `turnover train`, with a thread for each core that is allowed."""
    with TemporaryDirectory() as folder:
        words = ["-m", "turnover_cli", "train", preset, "--out", folder, "--set", *_SETTINGS]
        words += [f"steps={_STEPS[preset]}", f"threads={available_cores()}"]
        subprocess.run([sys.executable, *words], check=True, capture_output=True)
        return steady_rows(Path(folder))


def report(repeats: int) -> None:
    for preset in _STEPS:
        _report_preset(preset, repeats)


def _report_preset(preset: str, repeats: int) -> None:
    setups = {"one core": 1, "two threads": 2}
    rates: dict[str, list[float]] = {name: [] for name in setups}
    updates: dict[str, list[dict[str, Any]]] = {name: [] for name in setups}  # of all repeats
    for _ in range(repeats):
        for name, cores in setups.items():
            run = isolated(short_run, preset, cores=cores)
            rates[name].append(steps_per_second(run))
            updates[name] += run

    parts = ("env", "inference", "learning")
    rows = []
    for name in setups:
        row = [name, spread(rates[name]), ratios(rates[name], rates["one core"])]
        for part in parts:
            share = statistics.mean(update[f"speed/{part}_share"] for update in updates[name])
            row.append(f"{share:.0%}")
        rows.append(row)
    print_table([f"{preset} on", "steps per second", "against one core", *parts], rows)
