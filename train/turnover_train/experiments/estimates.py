"""A metric across the runs of a group, and the difference of two groups, with 95% intervals."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from turnover_env.errors import InputError
from turnover_train.experiments.run_groups import Run

# The share of the runs that each statistic drops at either end, rounded down to whole runs.
STATISTICS = {"mean": 0.0, "iqm": 0.25}
_MAX_POINTS = 200  # in a curve


class Estimate(NamedTuple):
    """A statistic at K positions. Each field is (K,) or a scalar."""

    value: np.ndarray
    variance: np.ndarray  # of `value`, from the spread across runs; NaN for a single run
    degrees_of_freedom: np.ndarray | int
    shared_error: np.ndarray  # half an interval, for deals that several runs were scored on

    @property
    def half(self) -> np.ndarray:
        """Half the width of the 95% interval."""
        across_runs = stdtrit(self.degrees_of_freedom, 0.975) * np.sqrt(self.variance)
        return np.hypot(across_runs, self.shared_error)

    def minus(self, other: "Estimate") -> "Estimate":
        """The difference of independent groups, with Welch's degrees of freedom."""
        variance = self.variance + other.variance
        weight = np.divide(self.variance, variance, out=np.ones_like(variance), where=variance > 0)
        freedom = 1 / (
            weight**2 / self.degrees_of_freedom + (1 - weight) ** 2 / other.degrees_of_freedom
        )
        shared_error = np.hypot(self.shared_error, other.shared_error)
        return Estimate(self.value - other.value, variance, freedom, shared_error)


class Samples(NamedTuple):
    """A metric of R runs at K shared positions."""

    positions: np.ndarray  # (K,)
    values: np.ndarray  # (R, K)
    shared_error: np.ndarray  # (K,)

    def estimate(self, statistic: str) -> Estimate:
        """The trimmed mean, with Yuen's variance. With nothing trimmed, these are Student's."""
        runs = len(self.values)
        cut = int(STATISTICS[statistic] * runs)
        kept = np.sort(self.values, axis=0)[cut : runs - cut]
        winsorized = self.values.clip(kept[0], kept[-1])
        freedom = len(kept) - 1
        variance = winsorized.var(axis=0) * (runs / (len(kept) * freedom) if freedom else np.nan)
        return Estimate(kept.mean(axis=0), variance, max(freedom, 1), self.shared_error)


def curve(runs: Sequence[Run], tag: str, axis: str) -> Samples:
    """`tag` over the part of `axis` that all `runs` span."""
    logged = [run.series(tag, axis)[0] for run in runs]
    end = min(positions[-1] for positions in logged)
    start = min(max(positions[0] for positions in logged), end)
    positions = np.unique([start, *logged[0][(start < logged[0]) & (logged[0] < end)], end])
    if len(positions) > _MAX_POINTS:
        positions = np.linspace(start, end, _MAX_POINTS)
    return _interpolated(runs, tag, axis, positions)


def point(runs: Sequence[Run], tag: str, axis: str, at: float | None) -> Samples:
    """`tag` at one position on `axis`: `at`, or else the last that all `runs` have reached."""
    spans = {run.path: run.series(tag, axis)[0][[0, -1]] for run in runs}
    for path, (first, last) in spans.items():
        if at is not None and not first <= at <= last:
            raise InputError(
                f"{path} has {tag} from {first:,.10g} to {last:,.10g} on the {axis} axis, "
                f"so it has no value at {at:,.10g}"
            )
    position = min(last for _, last in spans.values()) if at is None else at
    return _interpolated(runs, tag, axis, np.array([position]))


def _interpolated(runs: Sequence[Run], tag: str, axis: str, positions: np.ndarray) -> Samples:
    values = np.array([np.interp(positions, *run.series(tag, axis)) for run in runs])
    # The spread across runs leaves out the error of deals that they share. All of a run's sampling
    # error is counted as shared, which makes the interval a little too wide.
    by_deals = defaultdict(list)
    for run in runs:
        seed, error = run.sampling_error(tag, axis)
        by_deals[seed].append(np.interp(positions, *error))
    shared = (np.sum(halves, axis=0) / len(runs) for halves in by_deals.values() if halves[1:])
    error = np.sqrt(sum((half**2 for half in shared), np.zeros(len(positions))))
    return Samples(positions, values, error)
