"""Runs a measurement in a fresh process on a given number of cores, and formats the results."""

import multiprocessing
import os
import statistics
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar
from unittest.mock import patch

import numpy as np

T = TypeVar("T")


def isolated(measure: Callable[..., T], *arguments: Any, cores: int = 1) -> T:
    """Call `measure(*arguments)` in a process of its own, on `cores` cores."""
    with on_cores(cores), ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, *arguments).result()


@contextmanager
def on_cores(cores: int) -> Iterator[None]:
    """Processes that start in the block use the last `cores` allowed cores.

    Only Linux can bind them. Elsewhere they are only told how many threads to use.
    """
    with ExitStack() as stack:
        if sys.platform == "linux":
            allowed = os.sched_getaffinity(0)
            stack.callback(os.sched_setaffinity, 0, allowed)
            os.sched_setaffinity(0, sorted(allowed)[-cores:])
        else:
            limits = dict.fromkeys(["OMP_NUM_THREADS", "LOKY_MAX_CPU_COUNT"], str(cores))
            stack.enter_context(patch.dict(os.environ, limits))
        yield


def peak_megabytes() -> float:
    """The most memory that this process has held."""
    import resource  # which Windows lacks

    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit / 1e6


def spread(values: Sequence[float], form: str = ",.0f") -> str:
    """The median and the range, as text such as `12 (11 to 14)`."""
    return f"{statistics.median(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def ratios(numerators: Sequence[float], denominators: Sequence[float]) -> str:
    """The median and the range of a ratio that is computed separately for each repeat."""
    return spread([a / b for a, b in zip(numerators, denominators, strict=True)], ".2f")


def mean_with_interval(values: Any, decimals: int = 2) -> str:
    """The mean of independent values with Student's 95% interval, such as `+0.52 ±0.10`."""
    # Imported here, so that it does not count as memory in the benchmarks that measure that.
    from turnover_agents.evaluation.statistics import student_half_width

    error = np.std(values, ddof=1) / np.sqrt(len(values))
    half_width = student_half_width(error, len(values) - 1)
    return f"{np.mean(values):+.{decimals}f} ±{half_width:.{decimals}f}"
