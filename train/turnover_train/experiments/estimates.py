"""A metric across the runs of a group, and the difference of two groups, with 95% intervals."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from turnover_env.errors import InputError
from turnover_train.experiments.run_groups import AXES, Run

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
    """`tag` over the part of `axis` that all `runs` span, with lines between the measurements."""
    logged = [run.series(tag, axis)[0] for run in runs]
    start, end = max(each[0] for each in logged), min(each[-1] for each in logged)
    if start > end:  # they share no part, as when each was measured only at its end
        return point(runs, tag, axis, [each[-1] for each in logged])
    positions = np.unique([start, *logged[0][(start < logged[0]) & (logged[0] < end)], end])
    if len(positions) > _MAX_POINTS:
        positions = np.linspace(start, end, _MAX_POINTS)
    return _samples(runs, tag, axis, np.tile(positions, (len(runs), 1)))


def point(runs: Sequence[Run], tag: str, axis: str, positions: Sequence[float]) -> Samples:
    """`tag` at one position on `axis` for each of `runs`."""
    return _samples(runs, tag, axis, np.array(positions, float)[:, None])


def measurements(
    runs: Sequence[Run], tags: Sequence[str], axis: str, at: float | None
) -> list[dict[str, Any]]:
    """Each run's latest row with all `tags`, up to the update that reaches `at` on `axis`.

    By default, that is the last step that all `runs` have reached.
    """
    if at is None:
        axis, at = "steps", min(run.rows[-1]["step"] for run in runs)
    key, found = AXES[axis], []
    for run in runs:
        for tag in tags:
            run.series(tag, axis)  # refuses a tag that was never logged
        last = next((row for row in run.rows if row[key] >= at), None)
        if last is None:
            raise InputError(
                f"{run.path} ends at {run.rows[-1][key]:,.10g} on the {axis} axis, "
                f"before {at:,.10g}"
            )
        rows = [row for row in run.rows if row["step"] <= last["step"] and row.keys() >= {*tags}]
        if not rows:
            raise InputError(
                f"{run.path} has no measurement of {' and '.join(tags)} by {at:,.10g} on the "
                f"{axis} axis: choose another --at or --metric, or leave out a shorter run"
            )
        found.append(rows[-1])
    steps = [row["step"] for row in found]
    update = max(np.diff([0, *(row["step"] for row in run.rows)]).max() for run in runs)
    if axis == "steps" and max(steps) - min(steps) >= update:
        raise InputError(
            f"{runs[steps.index(min(steps))].path} was measured at step {min(steps):,} and "
            f"{runs[steps.index(max(steps))].path} at step {max(steps):,}, so they cannot be "
            "pooled: choose an --at where both were measured"
        )
    return found


def _samples(runs: Sequence[Run], tag: str, axis: str, positions: np.ndarray) -> Samples:
    """`positions` is (R, K)."""
    pairs = list(zip(runs, positions, strict=True))
    values = np.array([np.interp(own, *run.series(tag, axis)) for run, own in pairs])
    # The spread across runs leaves out the error of deals that they share. All of a run's sampling
    # error is counted as shared, which makes the interval a little too wide.
    by_deals = defaultdict(list)
    for run, own in pairs:
        seed, error = run.sampling_error(tag, axis)
        by_deals[seed].append(np.interp(own, *error))
    shared = (np.sum(halves, axis=0) / len(runs) for halves in by_deals.values() if halves[1:])
    error = np.sqrt(sum((half**2 for half in shared), np.zeros(positions.shape[1])))
    return Samples(positions.mean(axis=0), values, error)
