"""python -m benchmarks [SECTION ...]. It needs an idle machine with two cores."""

import sys
from importlib.util import find_spec
from typing import Annotated

import typer

from benchmarks import jobs, network, race, ranks, scaling, stepping, threads, training, vector


def _gpu(repeats: int) -> None:
    import torch

    if not torch.cuda.is_available():
        print(
            f"error: gpu needs a CUDA GPU, and torch {torch.__version__} finds none",
            file=sys.stderr,
        )
        raise typer.Exit(2)
    from benchmarks import gpu

    gpu.report(repeats)


# Each section's report, and the modules of the peers that it needs.
SECTIONS = {
    "stepping": (stepping.report, ("pgx", "pyspiel", "rlcard")),
    "jax": (stepping.report_jax, ("pgx",)),
    "vector": (vector.report, ()),
    "training": (training.report, ()),
    "threads": (threads.report, ()),
    "jobs": (jobs.report, ()),
    "ranks": (ranks.report, ()),
    "network": (network.report, ()),
    "scaling": (scaling.report, ()),
    "race": (race.report, ("sb3_contrib",)),
    "gpu": (_gpu, ()),
}


def main(
    sections: Annotated[list[str] | None, typer.Argument(help=", ".join(SECTIONS))] = None,
    repeats: Annotated[int, typer.Option(min=1, help="Runs behind each median and range.")] = 3,
) -> None:
    """Measure speed and memory. With no section named, all but gpu."""
    sections = sections or [name for name in SECTIONS if name != "gpu"]
    for name in sections:
        if name not in SECTIONS:
            raise typer.BadParameter(f"{name!r} is not one of {', '.join(SECTIONS)}")
        if not all(map(find_spec, SECTIONS[name][1])):
            print(f"error: {name} needs the peers: pip install -e '.[bench]'", file=sys.stderr)
            raise typer.Exit(2)
    for name in sections:
        print(f"\n{name}: median (range) of {repeats} runs", flush=True)
        SECTIONS[name][0](repeats)


if __name__ == "__main__":
    typer.run(main)
