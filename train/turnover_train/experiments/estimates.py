"""A metric across the runs of a group, and the difference of two groups, with 95% intervals."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from turnover_agents.evaluation.statistics import student_half_width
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
    shared_error: np.ndarray  # the interval's half-width due to deals that several runs share

    @property
    def half(self) -> np.ndarray:
        """Half the width of the 95% interval."""
        across_runs = student_half_width(np.sqrt(self.variance), self.degrees_of_freedom)
        return np.hypot(across_runs, self.shared_error)

    def minus(self, other: "Estimate") -> "Estimate":
        """The difference of independent groups, with Welch's degrees of freedom."""
        variance = self.variance + other.variance
        share = np.divide(self.variance, variance, out=np.ones_like(variance), where=variance > 0)
        own_term = share**2 / self.degrees_of_freedom
        other_term = (1 - share) ** 2 / other.degrees_of_freedom
        freedom = 1 / (own_term + other_term)
        shared_error = np.hypot(self.shared_error, other.shared_error)
        return Estimate(self.value - other.value, variance, freedom, shared_error)


class Samples(NamedTuple):
    """A metric of R runs at K shared positions."""

    positions: np.ndarray  # (K,)
    values: np.ndarray  # (R, K)
    shared_error: np.ndarray  # (K,), as in `Estimate`

    def estimate(self, statistic: str) -> Estimate:
        """The trimmed mean, with Yuen's variance. With nothing trimmed, these are Student's."""
        runs = len(self.values)
        cut = int(STATISTICS[statistic] * runs)
        kept = np.sort(self.values, axis=0)[cut : runs - cut]
        winsorized = self.values.clip(kept[0], kept[-1])
        freedom = len(kept) - 1
        scale = runs / (len(kept) * freedom) if freedom else np.nan
        variance = winsorized.var(axis=0) * scale
        return Estimate(kept.mean(axis=0), variance, max(freedom, 1), self.shared_error)


def curve(runs: Sequence[Run], tag: str, axis: str) -> Samples:
    """`tag` over the part of `axis` that all `runs` span, interpolated between measurements."""
    logged = [run.series(tag, axis)[0] for run in runs]  # the positions of each run's measurements
    start = max(each[0] for each in logged)
    end = min(each[-1] for each in logged)
    if start > end:  # they share no part, as when each was measured only at its end
        return point(runs, tag, axis, [each[-1] for each in logged])
    of_first_run = logged[0]
    between = of_first_run[(start < of_first_run) & (of_first_run < end)]
    positions = np.unique([start, *between, end])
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
        axis = "steps"
        at = min(run.rows[-1]["step"] for run in runs)
    rows = [_latest_row(run, tags, axis, at) for run in runs]
    if axis == "steps":
        _require_same_update(runs, [row["step"] for row in rows])
    return rows


def _latest_row(run: Run, tags: Sequence[str], axis: str, at: float) -> dict[str, Any]:
    for tag in tags:
        run.series(tag, axis)  # refuses a tag that was never logged
    key = AXES[axis]
    last = next((row for row in run.rows if row[key] >= at), None)
    if last is None:
        raise InputError(
            f"{run.path} ends at {run.rows[-1][key]:,.10g} on the {axis} axis, before {at:,.10g}"
        )
    rows = [row for row in run.rows if row["step"] <= last["step"] and row.keys() >= set(tags)]
    if not rows:
        raise InputError(
            f"{run.path} has no measurement of {' and '.join(tags)} by {at:,.10g} on the "
            f"{axis} axis: choose another --at or --metric, or leave out a shorter run"
        )
    return rows[-1]


def _require_same_update(runs: Sequence[Run], steps: list[int]) -> None:
    """Refuse to pool measurements whose `steps`, one for each run, are an update or more apart."""
    longest_update = 0
    for run in runs:
        update_ends = [0, *(row["step"] for row in run.rows)]
        longest_update = max(longest_update, np.diff(update_ends).max())
    earliest, latest = min(steps), max(steps)
    if latest - earliest >= longest_update:
        raise InputError(
            f"{runs[steps.index(earliest)].path} was measured at step {earliest:,} and "
            f"{runs[steps.index(latest)].path} at step {latest:,}, so they cannot be "
            "pooled: choose an --at where both were measured"
        )


def _samples(runs: Sequence[Run], tag: str, axis: str, positions: np.ndarray) -> Samples:
    """`tag` at each run's own `positions` (R, K) on `axis`."""
    values = [
        np.interp(run_positions, *run.series(tag, axis))
        for run, run_positions in zip(runs, positions, strict=True)
    ]
    shared_error = _shared_error(runs, tag, axis, positions)
    return Samples(positions.mean(axis=0), np.array(values), shared_error)


def _shared_error(runs: Sequence[Run], tag: str, axis: str, positions: np.ndarray) -> np.ndarray:
    """The half-width (K,) that deals shared by several runs add to the interval of their mean.

    The spread across runs leaves out the luck of such deals. All of a run's sampling error is
    counted as shared, which makes the interval a little too wide.
    """
    errors_by_deal_seed = defaultdict(list)
    for run, run_positions in zip(runs, positions, strict=True):
        deal_seed, error_series = run.sampling_error(tag, axis)
        errors_by_deal_seed[deal_seed].append(np.interp(run_positions, *error_series))
    # Errors on the same deals add up in full. Those on different deals are independent.
    squares = np.zeros(positions.shape[1])
    for errors in errors_by_deal_seed.values():
        if len(errors) > 1:
            squares += (np.sum(errors, axis=0) / len(runs)) ** 2
    return np.sqrt(squares)
