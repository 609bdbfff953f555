"""Groups of runs that differ in their seeds, and their metrics with intervals across those."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from turnover_env.errors import InputError, suggestion
from turnover_train.config.files import load_config
from turnover_train.config.keys import BOOKKEEPING, Config
from turnover_train.monitoring.metrics import METRICS, read_rows

AXES = {"steps": "step", "cpu": "time/cpu_seconds"}
_POINTS = 200  # at most, in a curve


@dataclass(frozen=True)
class Run:
    path: Path
    config: Config
    rows: list[dict[str, Any]]

    @property
    def method(self) -> dict[str, Any]:
        """The settings that decide what is learned, but for the seed."""
        return self.config.model_dump(exclude={"seed", *BOOKKEEPING})

    def series(self, tag: str, axis: str) -> np.ndarray:
        """The places on `axis` at which `tag` was logged, and its values there: (2, K)."""
        points = [(row[AXES[axis]], row[tag]) for row in self.rows if tag in row]
        if not (points and "/" in tag):
            hint = suggestion(tag, self.tags())
            raise InputError(
                f"{self.path} has logged no figure {tag!r}{hint}: choose with --metric"
            )
        return np.array(points, float).T

    def luck(self, tag: str, axis: str) -> tuple[int | None, np.ndarray]:
        """The seed of the deals behind `tag`, and what their luck adds to its interval.

        That is half a 95% interval at each place on `axis`: (2, K). The seed is None for the deals
        that release 1 gave every run.
        """
        places, values = self.series(tag, axis)
        kind, _, name = tag.partition("/")
        high = {"margin": f"margin_high/{name}"}.get(kind, f"{tag}_high")
        last = next(row for row in reversed(self.rows) if tag in row)
        if high in last:
            half = np.interp(places, *self.series(high, axis)) - values
        else:
            # The most that a share's variance can be. Other figures do not depend on these deals.
            variance = values * (1 - values) if kind == "share" else 0 * values
            half = 1.96 * np.sqrt(variance / self.config.eval_deals)
        return last.get("eval_seed"), np.array([places, half])

    def tags(self) -> list[str]:
        return list({tag: None for row in self.rows for tag in row if "/" in tag})


class Estimate(NamedTuple):
    """Means over runs, (K,) or (), with half of the 95% interval: NaN for a single run."""

    mean: np.ndarray
    half: np.ndarray


def load_run(path: Path) -> Run:
    if not ((path / METRICS).is_file() and (path / "config.toml").is_file()):
        raise InputError(f"{path} is not a run folder")
    if not (rows := [row for _, row in read_rows(path / METRICS)]):
        raise InputError(f"{path} has no metrics yet")
    return Run(path, load_config(path.absolute() / "config.toml"), rows)


def by_method(runs: Sequence[Run]) -> dict[str, list[Run]]:
    """Runs grouped by their settings, each group named for the settings that tell it apart."""
    methods = [run.method for run in runs]
    keys = [key for key in methods[0] if any(other[key] != methods[0][key] for other in methods)]
    groups = defaultdict(list)
    for run, method in zip(runs, methods, strict=True):
        groups[" ".join(f"{key}={method[key]}" for key in keys) or "all"].append(run)
    return dict(groups)


def check_seeds(name: str, runs: Sequence[Run]) -> None:
    """Refuse a repeat, which would pass for evidence."""
    for index, run in enumerate(runs):
        for other in runs[:index]:
            if (run.config.seed, run.method) == (other.config.seed, other.method):
                raise InputError(
                    f"in group {name!r}, {other.path} and {run.path} have the same settings and "
                    "seed, so they are one sample: leave one out"
                )


def _across(values: Sequence[Any]) -> Estimate:
    samples = np.array(values)
    mean, n = samples.mean(axis=0), len(samples)
    if n < 2:
        return Estimate(mean, mean * np.nan)
    from scipy.special import stdtrit  # slow to import

    return Estimate(mean, stdtrit(n - 1, 0.975) * samples.std(axis=0, ddof=1) / np.sqrt(n))


def curve(runs: Sequence[Run], tag: str, axis: str) -> tuple[np.ndarray, Estimate]:
    """Places (K,) on `axis` that all `runs` span, and `tag` there, by straight lines."""
    series = [run.series(tag, axis) for run in runs]
    end = min(places[-1] for places, _ in series)
    start = min(max(places[0] for places, _ in series), end)
    own = series[0][0]
    grid = np.unique([start, *own[(start < own) & (own < end)], end])
    if len(grid) > _POINTS:
        grid = np.linspace(start, end, _POINTS)
    mean, half = _across([np.interp(grid, *each) for each in series])
    return grid, Estimate(mean, np.hypot(half, _shared_luck(runs, tag, axis, grid)))


def _shared_luck(runs: Sequence[Run], tag: str, axis: str, grid: np.ndarray) -> np.ndarray:
    """Half an interval (K,) for the luck of deals that several runs were scored on.

    The spread across runs leaves that out. All of a run's own sampling error is counted as shared,
    which errs on the wide side.
    """
    by_deals = defaultdict(list)
    for run in runs:
        seed, luck = run.luck(tag, axis)
        by_deals[seed].append(np.interp(grid, *luck))
    shared = (np.sum(halves, axis=0) / len(runs) for halves in by_deals.values() if halves[1:])
    return np.sqrt(sum((half**2 for half in shared), np.zeros(len(grid))))


def final(runs: Sequence[Run], tag: str) -> tuple[int, Estimate]:
    """The last step at which every run has `tag`, and its value there."""
    steps, (mean, half) = curve(runs, tag, "steps")
    return int(steps[-1]), Estimate(mean[-1], half[-1])
