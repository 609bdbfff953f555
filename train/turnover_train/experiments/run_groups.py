"""Finds run folders, reads their metrics, and groups the runs that differ only in their seeds."""

import glob
import warnings
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from turnover_env.errors import InputError, suggestion
from turnover_env.text_files import user_path
from turnover_train.config.files import load_config
from turnover_train.config.keys import BOOKKEEPING, Config
from turnover_train.experiments.sweep_folder import holds_sweep, is_finished, read_groups
from turnover_train.monitoring.metrics import METRICS, read_rows

MAX_RUNS = 1000
AXES = {"steps": "step", "cpu": "time/cpu_seconds"}


def method_of(config: Config) -> dict[str, Any]:
    """The settings that decide what is learned, except the seed. Algorithm options are dotted."""
    method = config.model_dump(exclude={"seed", *BOOKKEEPING})
    options = method.pop("algorithm_options", {})
    return method | {f"algorithm_options.{key}": value for key, value in options.items()}


@dataclass(frozen=True)
class Run:
    """A run folder, with the rows of its metrics."""

    path: Path
    config: Config
    rows: list[dict[str, Any]]

    def series(self, tag: str, axis: str) -> np.ndarray:
        """The positions on `axis` at which `tag` was logged, and its values there: (2, K)."""
        points = [(row[AXES[axis]], row[tag]) for row in self.rows if tag in row]
        if not (points and "/" in tag):
            hint = suggestion(tag, self.tags())
            raise InputError(
                f"{self.path} has logged no metric {tag!r}{hint}: choose with --metric"
            )
        return np.array(points, float).T

    def sampling_error(self, tag: str, axis: str) -> tuple[int | None, np.ndarray]:
        """The seed of the deals behind `tag`, and the error that comes from sampling those deals.

        The error is half a 95% interval at each position on `axis`: (2, K). The seed is None for
        the deals that release 1 gave every run.
        """
        positions, values = self.series(tag, axis)
        kind, _, name = tag.partition("/")
        high = f"{tag}_high" if kind == "rating" else f"{kind}_high/{name}"
        last = next(row for row in reversed(self.rows) if tag in row)
        if high in last:
            half = np.interp(positions, *self.series(high, axis)) - values
        else:
            # The most that a share's variance can be. Other metrics do not depend on these deals.
            variance = values * (1 - values) if kind == "share" else np.zeros_like(values)
            half = 1.96 * np.sqrt(variance / self.config.eval_deals)
        return last.get("eval_seed"), np.array([positions, half])

    def tags(self) -> list[str]:
        return list({tag: None for row in self.rows for tag in row if "/" in tag})


def find_groups(patterns: Iterable[tuple[str, str]]) -> dict[str, list[Run]]:
    """The runs that match each (group, pattern).

    Where the group is "", runs keep their group in a sweep, or else are grouped by their settings.
    """
    paths: dict[str, dict[Path, Path]] = defaultdict(dict)
    for name, pattern in patterns:
        found: list[tuple[str, Path]] = []
        for folder in filter(Path.is_dir, matches(pattern)):
            if not holds_sweep(folder):
                logs = list(folder.glob(METRICS)) or sorted(folder.glob(f"*/{METRICS}"))
                found += [(name, log.parent) for log in logs]
                continue
            taken = {*paths, *(group for group, _ in found)}
            for group, run in _finished_runs(folder):
                found.append((name or (f"{group} ({folder})" if group in taken else group), run))
        if not found:
            raise InputError(f"no run folder matches {pattern!r}")
        for group, run in found:
            paths[group][run.resolve()] = run
    if not 0 < sum(map(len, paths.values())) <= MAX_RUNS:
        raise InputError(f"from 1 to {MAX_RUNS:,} runs can be compared")
    groups = {name: list(map(load_run, runs.values())) for name, runs in paths.items()}
    for name, runs in by_method(groups.pop("", [])).items():
        groups[f"{name} (unnamed)" if name in groups else name] = runs
    for name, runs in groups.items():
        _check_seeds(name, runs)
    return groups


def matches(pattern: str) -> list[Path]:
    """The path that `pattern` names, or else those that it matches as a glob."""
    path = user_path(pattern)
    return [path] if path.exists() else sorted(map(Path, glob.glob(str(path))))  # noqa: PTH207


def _finished_runs(out: Path) -> list[tuple[str, Path]]:
    """A run that failed early would otherwise move its whole group's results to that step."""
    runs = [(name, run) for name, group in read_groups(out).items() for run in group.runs(out)]
    finished = [(name, run) for name, run in runs if is_finished(run)]
    if missing := len(runs) - len(finished):
        message = f"{missing} of the {len(runs)} runs in {out} are unfinished, and are left out"
        warnings.warn(message, stacklevel=4)
    return finished


def load_run(path: Path) -> Run:
    if not ((path / METRICS).is_file() and (path / "config.toml").is_file()):
        raise InputError(f"{path} is not a run folder")
    if not (rows := [row for _, row in read_rows(path / METRICS)]):
        raise InputError(f"{path} has no metrics yet")
    return Run(path, load_config(path.absolute() / "config.toml"), rows)


def by_method(runs: Sequence[Run]) -> dict[str, list[Run]]:
    """Runs grouped by their settings.

    A group's name has its algorithm, if there are several, and the settings that vary among the
    runs of that algorithm.
    """
    by_algorithm = defaultdict(list)
    for run in runs:
        method = method_of(run.config)
        by_algorithm[method.get("algorithm")].append((run, method))
    groups = defaultdict(list)
    for members in by_algorithm.values():
        methods = [method for _, method in members]
        keys = ["algorithm"] * (len(by_algorithm) > 1) + [
            key
            for key in dict.fromkeys(key for method in methods for key in method)
            if any(method.get(key) != methods[0].get(key) for method in methods)
        ]
        for run, method in members:
            name = " ".join(f"{key}={method.get(key, 'default')}" for key in keys)
            groups[name or "all"].append(run)
    return dict(groups)


def _check_seeds(name: str, runs: Sequence[Run]) -> None:
    """Refuse a repeated run, which would make the interval too narrow."""
    for index, run in enumerate(runs):
        for other in (other for other in runs[:index] if other.config.seed == run.config.seed):
            if method_of(run.config) == method_of(other.config):
                raise InputError(
                    f"in group {name!r}, {other.path} and {run.path} have the same settings and "
                    "seed, so they are one sample: leave one out"
                )
