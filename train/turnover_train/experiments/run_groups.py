"""Finds run folders, reads their metrics, and groups the runs that differ only in their seeds.

A run's method is all that decides what it learns, apart from its seed. A metric is known by its
tag, such as `margin/greedy`, in which the part before the slash is the metric's kind.
"""

import glob
import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from turnover_agents.core.agent_record import changes
from turnover_env.errors import InputError, suggestion
from turnover_env.options import SETUP_OPTIONS
from turnover_env.text_files import user_path
from turnover_train.config.files import load_config
from turnover_train.config.keys import BOOKKEEPING, Config
from turnover_train.experiments.sweep_folder import holds_sweep, read_groups
from turnover_train.monitoring.metrics import METRICS, read_rows
from turnover_train.runs.manifest import CONFIG, MANIFEST, Inputs, read_manifest

MAX_RUNS = 1000
AXES = {"steps": "step", "cpu": "time/cpu_seconds"}  # the key that holds each axis in a row

_UNNAMED = ""  # the group of runs that neither the user nor a sweep has named
_CHECKSUM_DIGITS = 8  # how much of a checksum a group's name shows
# A setting's value in a group's name: a dict, a list, or a word.
_VALUE_PATTERN = r"(?:\{[^}]*\}|\[[^\]]*\]|\S*)"


def method_of(config: Config) -> dict[str, Any]:
    """The settings that decide what is learned, except the seed.

    Each of the algorithm's options has a key of its own, such as `algorithm_options.epsilon`.
    """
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
        """The settings of the games in which the metric `tag` was measured."""
        config = self.config
        kind = tag.partition("/")[0]
        game = asdict(config.setup)
        if kind in ("match_share", "winnings"):
            game["episode"] = config.episode
            game["target"] = config.target if config.game.is_match else None
        if kind == "winnings":
            game["stake"] = config.stake
        return game

    @property
    def is_finished(self) -> bool:
        return self.rows[-1]["step"] >= self.config.steps

    def method_checksums(self) -> dict[str, str]:
        """The checksums of the code, the agents and the data that decide what is learned."""
        config = self.config
        # Any option of the algorithm that is a string may name an agent or a file.
        options = [value for value in config.algorithm_options.values() if isinstance(value, str)]
        return self.inputs.checksums_of(
            config.algorithm, config.module, config.start_from, *config.opponents, *options
        )

    def series(self, tag: str, axis: str) -> np.ndarray:
        """An array (2, K): the K positions on `axis` at which `tag` was logged, and its values."""
        points = [(row[AXES[axis]], row[tag]) for row in self.rows if tag in row]
        if not (points and "/" in tag):
            hint = suggestion(tag, self.tags())
            raise InputError(
                f"{self.path} has logged no metric {tag!r}{hint}: choose with --metric"
            )
        return np.array(points, float).T

    def sampling_error(self, tag: str, axis: str) -> tuple[int | None, np.ndarray]:
        """The seed of the deals behind `tag`, and the error that comes from sampling those deals.

        The error is an array (2, K): the positions on `axis`, and half a 95% interval at each. The
        seed is None for runs of release 1, which were all measured on the same deals.
        """
        positions, values = self.series(tag, axis)
        kind, _, opponent = tag.partition("/")
        upper_tag = f"{tag}_high" if kind == "rating" else f"{kind}_high/{opponent}"
        last_row = next(row for row in reversed(self.rows) if tag in row)
        if upper_tag in last_row:
            half_width = np.interp(positions, *self.series(upper_tag, axis)) - values
        elif kind == "share":
            # No interval is logged, so this takes the largest variance that a share can have.
            variance = values * (1 - values)
            half_width = 1.96 * np.sqrt(variance / self.config.eval_deals)
        else:
            half_width = np.zeros_like(values)  # Other metrics do not depend on these deals.
        return last_row.get("eval_seed"), np.array([positions, half_width])

    def tags(self) -> list[str]:
        """The tags of all logged metrics, in the order in which they first appear."""
        return list(dict.fromkeys(key for row in self.rows for key in row if "/" in key))


def find_groups(patterns: Iterable[tuple[str, str]]) -> dict[str, list[Run]]:
    """Read the runs that match each pair of a group's name and a pattern, and group them.

    Where the name is "", the runs of a sweep keep the sweep's groups, and other runs are grouped by
    their settings.
    """
    folders, roots = _find_folders(patterns)
    groups = _finished_runs(folders, roots)
    for name, runs in by_method(groups.pop(_UNNAMED, [])).items():
        free_name = f"{name} (unnamed)" if name in groups else name
        groups[free_name] = runs
    for name, runs in groups.items():
        _refuse_repeated_runs(name, runs)
        difference = first_difference({run.path: run.method_checksums() for run in runs})
        if difference:
            raise InputError(f"{difference}, so they cannot both be in group {name!r}")
    return groups


def _find_folders(
    patterns: Iterable[tuple[str, str]],
) -> tuple[dict[str, list[Path]], dict[Path, Path]]:
    """The run folders of each group, and for each run the matched folder in which it was found."""
    # A group's folders are keyed by their resolved paths, so that no run counts twice.
    groups: dict[str, dict[Path, Path]] = defaultdict(dict)
    roots: dict[Path, Path] = {}
    for name, pattern in patterns:
        has_match = False
        for root in filter(Path.is_dir, matches(pattern)):
            for folder in _runs_and_sweeps(root, visited=set()):
                if holds_sweep(folder):
                    members = _sweep_members(folder, name, taken=set(groups))
                else:
                    members = [(name, folder)]
                for group, run in members:
                    groups[group][run.resolve()] = run
                    roots[run] = root
                    has_match = True
        if not has_match:
            raise InputError(f"no run folder matches {pattern!r}")
    count = sum(len(runs) for runs in groups.values())
    if not 1 <= count <= MAX_RUNS:
        raise InputError(f"from 1 to {MAX_RUNS:,} runs can be compared")
    return {name: list(runs.values()) for name, runs in groups.items()}, roots


def first_difference(checksums: Mapping[Path, Mapping[str, str]]) -> str | None:
    """A phrase that names a checksum on which two runs differ, or None if there is none."""
    first_seen: dict[str, tuple[Path, str]] = {}
    for run, run_checksums in checksums.items():
        for subject, checksum in run_checksums.items():
            first_run, expected = first_seen.setdefault(subject, (run, checksum))
            if checksum != expected:
                return f"{first_run} and {run} differ in {subject}"
    return None


def matches(pattern: str) -> list[Path]:
    """The path that `pattern` names, or else those that it matches as a glob."""
    path = user_path(pattern)
    if path.exists():
        return [path]
    return sorted(map(Path, glob.glob(str(path))))  # noqa: PTH207 (Path.glob refuses absolute ones)


def _runs_and_sweeps(folder: Path, visited: set[Path]) -> list[Path]:
    """`folder` if it is a run or a sweep, or else the runs and sweeps at any depth in it.

    A run that a sweep has planned counts even before it starts, so that it is reported as missing.
    """
    resolved = folder.resolve()
    if resolved in visited:  # A symbolic link has led back to it.
        return []
    visited.add(resolved)
    is_run = (folder / METRICS).exists() or (folder / MANIFEST).exists()
    if is_run or holds_sweep(folder):
        return [folder]
    planned = _planned_runs_near(resolved)
    if resolved in planned:
        return [folder]

    subfolders = [path for path in resolved.iterdir() if path.is_dir()]
    names = {path.name for path in subfolders if not path.name.startswith(".")}
    names |= {run.name for run in planned if run.parent == resolved}
    found = []
    for name in sorted(names):
        found += _runs_and_sweeps(folder / name, visited)
    return found


def _planned_runs_near(folder: Path) -> set[Path]:
    """All runs of a sweep in which `folder` may be a group, one level down, or a run, two down."""
    planned: set[Path] = set()
    for sweep in filter(holds_sweep, folder.parents[:2]):
        for group in read_groups(sweep).values():
            planned.update(group.runs(sweep))
    return planned


def _sweep_members(folder: Path, name: str, taken: set[str]) -> list[tuple[str, Path]]:
    """The group and the folder of each run of a sweep.

    The group is `name` if that is given. Otherwise it is the sweep's own name for the group, with
    the sweep's folder added if that name is already `taken`.
    """
    members = []
    for own_name, group in read_groups(folder).items():
        if name:
            label = name
        elif own_name in taken:
            label = f"{own_name} ({folder})"
        else:
            label = own_name
        members += [(label, run) for run in group.runs(folder)]
    return members


def _finished_runs(
    groups: Mapping[str, list[Path]], roots: Mapping[Path, Path]
) -> dict[str, list[Run]]:
    """Read the runs of each group, and leave out the unfinished ones with a warning.

    A run that stopped early would otherwise move its whole group's results to that step. If no run
    has finished, all are compared as far as they have come.
    """
    runs = {path: _read_run(path, roots[path]) for paths in groups.values() for path in paths}
    begun = {path: run for path, run in runs.items() if run}
    if not begun:
        raise InputError(f"{next(iter(runs))} has no metrics yet")

    kept = {path: run for path, run in begun.items() if run.is_finished}
    if not kept:
        warnings.warn("no run has finished, so these are not final results", stacklevel=4)
        kept = begun
    left_out = [str(path) for path in runs if path not in kept]
    if left_out:
        warnings.warn(f"unfinished runs are left out: {', '.join(left_out)}", stacklevel=4)

    kept_groups = {}
    for name, paths in groups.items():
        members = [kept[path] for path in paths if path in kept]
        if members:
            kept_groups[name] = members
    return kept_groups


def _read_run(path: Path, root: Path) -> Run | None:
    """The run in `path`, or None if it has made no update."""
    if not (path / METRICS).is_file():
        return None
    rows = [row for _, row in read_rows(path / METRICS)]
    if not rows:
        return None
    if not (path / CONFIG).is_file():
        raise InputError(f"{path} is not a run folder")
    inputs = Inputs()
    if (path / MANIFEST).exists():
        inputs = read_manifest(path).inputs(rows[-1]["step"])
    return Run(path, load_config(path.absolute() / CONFIG), rows, inputs, root)


def by_method(runs: Sequence[Run]) -> dict[str, list[Run]]:
    """Group runs by their settings, and name each group after what sets it apart.

    A name has the algorithm, if there are several, and the settings that vary among the runs of
    that algorithm. If several settings vary, those at their defaults are left out. Code, agents or
    data that differ under one name count as a setting.
    """
    by_algorithm = defaultdict(list)
    for run, method in zip(runs, _methods_with_checksums(runs), strict=True):
        by_algorithm[method.get("algorithm")].append((run, method))

    groups = defaultdict(list)
    for members in by_algorithm.values():
        varying = _varying_keys([method for _, method in members])
        for run, method in members:
            name = _group_name(method, varying, show_algorithm=len(by_algorithm) > 1)
            groups[name].append(run)
    return dict(groups)


def _methods_with_checksums(runs: Sequence[Run]) -> list[dict[str, Any]]:
    """Each run's method, with a setting added for each checksum that differs among the runs."""
    all_checksums = [run.method_checksums() for run in runs]
    versions = defaultdict(set)
    for checksums in all_checksums:
        for subject, checksum in checksums.items():
            versions[subject].add(checksum)

    methods = []
    for run, checksums in zip(runs, all_checksums, strict=True):
        method = method_of(run.config)
        for subject in sorted(checksums):
            if len(versions[subject]) > 1:
                # If code was edited during a run, the checksums of its versions are joined by "+".
                parts = [part[:_CHECKSUM_DIGITS] for part in checksums[subject].split("+")]
                method[subject.removeprefix("the ")] = "+".join(parts)
        methods.append(method)
    return methods


def _varying_keys(methods: Sequence[Mapping[str, Any]]) -> list[str]:
    """The keys whose values are not the same in all `methods`."""
    all_keys = dict.fromkeys(key for method in methods for key in method)
    first = methods[0]
    keys = [key for key in all_keys if any(other.get(key) != first.get(key) for other in methods)]
    if "piles" in keys and "hand_cards" in keys:
        keys.remove("piles")  # The number of piles follows from the hands and the deck.
    return keys


def _group_name(method: Mapping[str, Any], varying: Sequence[str], *, show_algorithm: bool) -> str:
    shown = [key for key in varying if len(varying) == 1 or _is_noteworthy(key, method)]
    if show_algorithm:
        shown.insert(0, "algorithm")
    if not shown:
        return "default" if varying else "all"
    return " ".join(f"{key}={value_text(method.get(key, 'default'))}" for key in shown)


def _is_noteworthy(key: str, method: Mapping[str, Any]) -> bool:
    """Whether a setting belongs in a group's name, when it is one of several that vary."""
    if key not in method:
        return False
    if key not in Config.model_fields:  # It is an option of the algorithm, or a checksum.
        return True
    is_game_setting = key in SETUP_OPTIONS
    return is_game_setting or method[key] != Config.model_fields[key].default


def value_text(value: Any) -> str:
    """A setting as a name shows it, such as `0.5`, `none` or `nash:0.5`."""
    if isinstance(value, dict):
        value = ",".join(f"{key}:{item}" for key, item in value.items())
    return "none" if value == "" else str(value)


def method_label(group: str, keys: Iterable[str]) -> str:
    """A group's name without its `key=value` parts for these keys.

    For example, `quick piles=3` becomes `quick`. If nothing is left, the label is `default`.
    """
    for key in keys:
        group = re.sub(rf"(?:^| ){re.escape(key)}={_VALUE_PATTERN}", "", group)
    return group.strip() or "default"


def _refuse_repeated_runs(name: str, runs: Sequence[Run]) -> None:
    """Refuse a group that has the same run twice, which would make its interval too narrow."""
    for first, second in combinations(runs, 2):
        if _is_same_sample(first, second):
            raise InputError(
                f"in group {name!r}, {first.path} and {second.path} have the same settings and "
                "seed, so they are one sample: leave one out"
            )


def _is_same_sample(first: Run, second: Run) -> bool:
    return (
        first.config.seed == second.config.seed
        and method_of(first.config) == method_of(second.config)
        and not changes(first.method_checksums(), second.method_checksums())
    )
