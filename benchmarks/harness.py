"""Runs each measurement in a fresh process, limited to a number of cores."""

import multiprocessing
import os
import resource
import statistics
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")


def isolated(measure: Callable[..., T], *arguments: Any, cores: int = 1) -> T:
    """`measure(*arguments)` in a process of its own, on the last `cores` allowed cores."""
    allowed = os.sched_getaffinity(0)
    # Inherited by the child, so that it applies before any library counts the cores.
    os.sched_setaffinity(0, sorted(allowed)[-cores:])
    try:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            return pool.submit(measure, *arguments).result()
    finally:
        os.sched_setaffinity(0, allowed)


def peak_megabytes() -> float:
    """The most memory that this process has held."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def spread(values: Sequence[float], form: str = ",.0f") -> str:
    """The median, then the range."""
    return f"{statistics.median(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def ratios(numerators: Sequence[float], denominators: Sequence[float]) -> str:
    """The spread of the ratio, taken repeat by repeat."""
    return spread([a / b for a, b in zip(numerators, denominators, strict=True)], ".2f")
