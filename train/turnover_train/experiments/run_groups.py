"""Finds run folders, reads their metrics, and groups the runs that differ only in their seeds."""

import glob
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from turnover_agents.core.agent_record import changes
from turnover_env.errors import InputError, suggestion
from turnover_env.size import FULL
from turnover_env.text_files import user_path
from turnover_train.config.files import load_config
from turnover_train.config.keys import BOOKKEEPING, Config
from turnover_train.experiments.sweep_folder import holds_sweep, read_groups
from turnover_train.monitoring.metrics import METRICS, read_rows
from turnover_train.runs.manifest import CONFIG, MANIFEST, Inputs, read_manifest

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
    inputs: Inputs = field(default_factory=Inputs)
    root: Path = Path()  # the folder that the user named, in which it was found

    def measured_game(self, tag: str) -> dict[str, Any]:
        """The settings of the games that the metric `tag` comes from."""
        config, kind = self.config, tag.partition("/")[0]
        game = asdict(config.size)
        if kind in ("match_share", "winnings"):
            game |= {"episode": config.episode, "target": config.game.is_match and config.target}
        return game | {"stake": config.stake} if kind == "winnings" else game

    @property
    def is_finished(self) -> bool:
        return self.rows[-1]["step"] >= self.config.steps

    def method_checksums(self) -> dict[str, str]:
        """Those of the code, the agents and the data that decide what is learned."""
        config = self.config
        options = (value for value in config.algorithm_options.values() if isinstance(value, str))
        names = config.algorithm, config.module, config.start_from, *config.opponents, *options
        return self.inputs.checksums_of(*names)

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
    roots: dict[Path, Path] = {}
    for name, pattern in patterns:
        found: list[tuple[str, Path]] = []
        for root in filter(Path.is_dir, matches(pattern)):
            for folder in _runs_and_sweeps(root, set()):
                members = [(name, folder)]
                if holds_sweep(folder):
                    members = _sweep_members(folder, name, {*paths, *(group for group, _ in found)})
                found += members
                roots |= {run: root for _, run in members}
        if not found:
            raise InputError(f"no run folder matches {pattern!r}")
        for group, run in found:
            paths[group][run.resolve()] = run
    if not 0 < sum(map(len, paths.values())) <= MAX_RUNS:
        raise InputError(f"from 1 to {MAX_RUNS:,} runs can be compared")
    groups = _finished_runs({name: list(runs.values()) for name, runs in paths.items()}, roots)
    for name, runs in by_method(groups.pop("", [])).items():
        groups[f"{name} (unnamed)" if name in groups else name] = runs
    for name, runs in groups.items():
        _check_seeds(name, runs)
        if difference := first_difference({run.path: run.method_checksums() for run in runs}):
            raise InputError(f"{difference}, so they cannot both be in group {name!r}")
    return groups


def first_difference(checksums: Mapping[Path, Mapping[str, str]]) -> str | None:
    """A phrase that names a checksum on which two runs differ, or None if there is none."""
    first: dict[str, tuple[Path, str]] = {}
    for run, own in checksums.items():
        for key, value in own.items():
            other, expected = first.setdefault(key, (run, value))
            if value != expected:
                return f"{other} and {run} differ in {key}"
    return None


def matches(pattern: str) -> list[Path]:
    """The path that `pattern` names, or else those that it matches as a glob."""
    path = user_path(pattern)
    return [path] if path.exists() else sorted(map(Path, glob.glob(str(path))))  # noqa: PTH207


def _runs_and_sweeps(folder: Path, visited: set[Path]) -> list[Path]:
    """`folder` if it is a run or a sweep, or else those at any depth in it.

    A sweep's runs count before they begin.
    """
    root = folder.resolve()
    if root in visited:  # through a link
        return []
    visited.add(root)
    if holds_sweep(folder) or any((folder / name).exists() for name in (METRICS, MANIFEST)):
        return [folder]
    planned = {
        run
        for out in filter(holds_sweep, root.parents[:2])
        for group in read_groups(out).values()
        for run in group.runs(out)
    }
    if root in planned:
        return [folder]
    names = {path.name for path in root.iterdir() if path.is_dir() and path.name[0] != "."}
    names |= {run.name for run in planned if run.parent == root}
    return [found for name in sorted(names) for found in _runs_and_sweeps(folder / name, visited)]


def _sweep_members(folder: Path, name: str, taken: set[str]) -> list[tuple[str, Path]]:
    """Each run of a sweep, with `name` as its group, or else a label that is not `taken`."""
    members = []
    for group, stored in read_groups(folder).items():
        label = name or (f"{group} ({folder})" if group in taken else group)
        members += [(label, run) for run in stored.runs(folder)]
    return members


def _finished_runs(
    groups: Mapping[str, list[Path]], roots: Mapping[Path, Path]
) -> dict[str, list[Run]]:
    """A run that stopped early would otherwise move its whole group's results to that step.

    If no run has finished, all are compared as far as they have come.
    """
    runs = {path: _read_run(path, roots[path]) for paths in groups.values() for path in paths}
    begun = {path: run for path, run in runs.items() if run}
    if not begun:
        raise InputError(f"{next(iter(runs))} has no metrics yet")
    kept = {path: run for path, run in begun.items() if run.is_finished}
    if not kept:
        warnings.warn("no run has finished, so these are not final results", stacklevel=4)
        kept = begun
    if left_out := [str(path) for path in runs if path not in kept]:
        warnings.warn(f"unfinished runs are left out: {', '.join(left_out)}", stacklevel=4)
    found = {name: [kept[p] for p in paths if p in kept] for name, paths in groups.items()}
    return {name: members for name, members in found.items() if members}


def load_run(path: Path) -> Run:
    if not (run := _read_run(path, path)):
        raise InputError(f"{path} has no metrics yet")
    return run


def _read_run(path: Path, root: Path) -> Run | None:
    """The run in `path`, or None if it has made no update."""
    if not ((path / METRICS).is_file() and (rows := [row for _, row in read_rows(path / METRICS)])):
        return None
    if not (path / CONFIG).is_file():
        raise InputError(f"{path} is not a run folder")
    inputs = (
        read_manifest(path).inputs(rows[-1]["step"]) if (path / MANIFEST).exists() else Inputs()
    )
    return Run(path, load_config(path.absolute() / CONFIG), rows, inputs, root)


def by_method(runs: Sequence[Run]) -> dict[str, list[Run]]:
    """Runs grouped by their settings.

    A group's name has its algorithm, if there are several, and the settings that vary among the
    runs of that algorithm. Where several vary, it leaves out those at their defaults. Code, agents
    or data that differ under one name count as a setting.
    """
    known = [run.method_checksums() for run in runs]
    counts = Counter(key for key, _ in {item for checksums in known for item in checksums.items()})
    varying = {key for key, count in counts.items() if count > 1}
    by_algorithm = defaultdict(list)
    for run, checksums in zip(runs, known, strict=True):
        method = method_of(run.config)
        for key in sorted(varying & checksums.keys()):
            method[key.removeprefix("the ")] = "+".join(
                each[:8] for each in checksums[key].split("+")
            )
        by_algorithm[method.get("algorithm")].append((run, method))
    groups = defaultdict(list)
    for members in by_algorithm.values():
        methods = [method for _, method in members]
        keys = [
            key
            for key in dict.fromkeys(key for method in methods for key in method)
            if any(method.get(key) != methods[0].get(key) for method in methods)
        ]
        if {"piles", "hand_cards"} <= {*keys}:
            keys.remove("piles")  # which follows from the hands and the deck
        for run, method in members:
            shown = [key for key in keys if len(keys) == 1 or _is_noteworthy(key, method)]
            if len(by_algorithm) > 1:
                shown.insert(0, "algorithm")
            name = " ".join(f"{key}={value_text(method.get(key, 'default'))}" for key in shown)
            groups[name or ("default" if keys else "all")].append(run)
    return dict(groups)


def _is_noteworthy(key: str, method: Mapping[str, Any]) -> bool:
    """Whether a setting belongs in a group's name. Those of the game always do."""
    if key not in method or key not in Config.model_fields:
        return key in method
    return key in asdict(FULL) or method[key] != Config.model_fields[key].default


def value_text(value: Any) -> str:
    """A setting as a name shows it, such as `0.5`, `none` or `nash:0.5`."""
    if isinstance(value, dict):
        value = ",".join(f"{key}:{each}" for key, each in value.items())
    return "none" if value == "" else str(value)


def method_label(group: str, keys: Iterable[str]) -> str:
    """A group's name without what it says of these settings, such as `quick` or `default`."""
    for key in keys:
        group = re.sub(rf"(?:^| ){re.escape(key)}=(?:\{{[^}}]*\}}|\[[^\]]*\]|\S*)", "", group)
    return group.strip() or "default"


def _check_seeds(name: str, runs: Sequence[Run]) -> None:
    """Refuse a repeated run, which would make the interval too narrow."""
    for index, run in enumerate(runs):
        for other in (other for other in runs[:index] if other.config.seed == run.config.seed):
            if method_of(run.config) == method_of(other.config) and not changes(
                run.method_checksums(), other.method_checksums()
            ):
                raise InputError(
                    f"in group {name!r}, {other.path} and {run.path} have the same settings and "
                    "seed, so they are one sample: leave one out"
                )
