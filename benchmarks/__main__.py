"""Runs the speed measurements, which need an idle machine with two cores.

Usage: python -m benchmarks [SECTION ...]
"""

import sys
from collections.abc import Callable
from importlib.util import find_spec
from typing import Annotated, NamedTuple

import typer

from benchmarks import jobs, network, race, ranks, scaling, stepping, threads, training, vector


class Section(NamedTuple):
    report: Callable[[int], None]  # measures with this many repeats, and prints the results
    peers: tuple[str, ...] = ()  # the modules of other libraries that it needs


def _report_gpu(repeats: int) -> None:
    import torch

    if not torch.cuda.is_available():
        print(
            f"error: gpu needs a CUDA GPU, and torch {torch.__version__} finds none",
            file=sys.stderr,
        )
        raise typer.Exit(2)
    from benchmarks import gpu

    gpu.report(repeats)


SECTIONS = {
    "stepping": Section(stepping.report, ("pgx", "pyspiel", "rlcard")),
    "jax": Section(stepping.report_jax, ("pgx",)),
    "vector": Section(vector.report),
    "training": Section(training.report),
    "threads": Section(threads.report),
    "jobs": Section(jobs.report),
    "ranks": Section(ranks.report),
    "network": Section(network.report),
    "scaling": Section(scaling.report),
    "race": Section(race.report, ("sb3_contrib",)),
    "gpu": Section(_report_gpu),
}


def _check_section(name: str) -> None:
    if name not in SECTIONS:
        raise typer.BadParameter(f"{name!r} is not one of {', '.join(SECTIONS)}")
    if not all(find_spec(peer) for peer in SECTIONS[name].peers):
        print(f"error: {name} needs the peers: pip install -e '.[bench]'", file=sys.stderr)
        raise typer.Exit(2)


def main(
    sections: Annotated[list[str] | None, typer.Argument(help=", ".join(SECTIONS))] = None,
    repeats: Annotated[int, typer.Option(min=1, help="Runs behind each median and range.")] = 3,
) -> None:
    """Measure speed and memory. If no section is named, all but gpu are run."""
    sections = sections or [name for name in SECTIONS if name != "gpu"]
    for name in sections:
        _check_section(name)
    for name in sections:
        print(f"\n{name}: median (range) of {repeats} runs", flush=True)
        SECTIONS[name].report(repeats)


if __name__ == "__main__":
    typer.run(main)
