"""This version beside another checkout, on one core: python -m benchmarks.versions OTHER [PART ...]

The versions take turns, and each measurement has its own process.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from benchmarks.harness import isolated, ratios, spread
from turnover_agents import evaluate
from turnover_cli.output.tables import print_table

HERE = Path(__file__).parents[1]
RATES = {"stepping": "steps", "evaluation": "rounds", "search": "moves"}


def _variables(checkout: Path) -> dict[str, str]:
    paths = os.pathsep.join(str(checkout / part) for part in ("", "agents", "train", "cli"))
    return {**os.environ, "PYTHONPATH": paths, "OMP_NUM_THREADS": "1"}


def rate(checkout: Path, probe: str, network: Path) -> float:
    command = [sys.executable, "-P", HERE / "benchmarks/version_probes.py", probe, network]
    return float(subprocess.check_output(list(map(str, command)), env=_variables(checkout)))


def quick(checkout: Path, settings: list[str], network: Path) -> tuple[float, ...]:
    """One `turnover train quick`, with its measurements and its closing table.

    Returns its CPU seconds, those in training alone, its peak MB, and its margin against `network`.
    """
    with TemporaryDirectory() as out:
        words = ["-P", "-m", "turnover_cli", "train", "quick", "--out", out, "--set", "device=cpu"]
        with subprocess.Popen(
            [sys.executable, *words, *settings],
            env=_variables(checkout),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        ) as run:
            _, status, usage = os.wait4(run.pid, 0)
        if status:
            raise RuntimeError(f"turnover train quick failed in {checkout}")
        last = json.loads(Path(out, "metrics.jsonl").read_text().splitlines()[-1])
        players = (f"{name},deterministic=true" for name in (out, network))
        margin = evaluate(*players, deals=10_000, seed=2026).margin
    seconds = usage.ru_utime + usage.ru_stime
    return seconds, last["time/cpu_seconds"], usage.ru_maxrss * 1024 / 1e6, margin


def _report_quick(other: Path, network: Path, repeats: int) -> None:
    import torch

    from turnover_train.runtime.hardware import has_bfloat16

    setups: dict[str, tuple[Path, list[str]]] = {"the other": (other, [])}
    for precision in ["float32"] + ["bfloat16"] * has_bfloat16(torch.device("cpu")):
        setups[f"this, {precision}"] = HERE, [f"precision={precision}"]
    runs: dict[str, list[tuple[float, ...]]] = {name: [] for name in setups}
    for seed in range(-1, repeats):
        # The first pass is short, and only fills numba's cache.
        own = [f"seed={seed}"] if seed >= 0 else ["steps=30000"]
        for name, (checkout, settings) in setups.items():
            runs[name].append(isolated(quick, checkout, settings + own, network))
            print(name, *own, *(f"{figure:.3f}" for figure in runs[name][-1]), flush=True)
    columns = {name: list(zip(*rows[1:], strict=True)) for name, rows in runs.items()}
    theirs, their_training, *_ = columns["the other"]
    print_table(
        ["quick", "CPU seconds", "times less", "in training", "times less", "peak MB", "margin"],
        (
            [
                name,
                *(spread(whole), ratios(theirs, whole)),
                *(spread(training), ratios(their_training, training)),
                *(spread(peak), spread(margin, "+.3f")),
            ]
            for name, (whole, training, peak, margin) in columns.items()
        ),
    )


def main(
    other: Annotated[Path, typer.Argument(exists=True, file_okay=False, resolve_path=True)],
    parts: Annotated[list[str] | None, typer.Argument(help=", ".join([*RATES, "quick"]))] = None,
    repeats: Annotated[int, typer.Option(min=1, help="Runs behind each median and range.")] = 3,
) -> None:
    """Compare speeds with OTHER, a checkout of release 1. Both versions use its `champion`."""
    network, parts = other / "checkpoints/champion.safetensors", parts or [*RATES, "quick"]
    if unknown := set(parts) - {*RATES, "quick"}:
        raise typer.BadParameter(f"{min(unknown)!r} is not one of {', '.join(RATES)}, quick")
    rows = []
    for probe in (part for part in parts if part in RATES):
        pairs = [[isolated(rate, c, probe, network) for c in (HERE, other)] for _ in range(repeats)]
        own, theirs = zip(*pairs, strict=True)
        rows.append([f"{probe}, {RATES[probe]}", spread(own), spread(theirs), ratios(own, theirs)])
    if rows:
        print_table(["per CPU-second", "this version", "the other", "ratio"], rows)
    if "quick" in parts:
        _report_quick(other, network, repeats)


if __name__ == "__main__":
    typer.run(main)
