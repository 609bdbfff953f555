"""Trains every combination of some configs, a grid of settings, and seeds."""

import json
import math
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from turnover_agents.core import store
from turnover_agents.core.user_code import require_main_guard
from turnover_env.errors import InputError, integer
from turnover_env.text_files import user_path
from turnover_train.config.files import load_config, make_config
from turnover_train.config.keys import Config
from turnover_train.experiments import sweep_folder
from turnover_train.experiments.run_groups import MAX_RUNS, method_of
from turnover_train.experiments.run_jobs import Outcomes, run_locally
from turnover_train.experiments.sweep_folder import Group, holds_sweep, is_finished
from turnover_train.monitoring.metrics import METRICS
from turnover_train.monitoring.progress_bar import steps_bar
from turnover_train.runs.manifest import MANIFEST, Inputs, read_manifest, refuse_changes

Source = Config | str | os.PathLike[str]  # a config, the name of a preset, or a TOML file
_TAIL_BYTES = 32_000  # how much of the end of a run's metrics is searched for its latest step


@dataclass(frozen=True, kw_only=True)
class SweepResult:
    """The runs of a sweep.

    Attributes:
        groups: The folders of the finished runs, by the name of their group. `compare` takes this.
        failures: Why each of the other runs failed, by its folder.
    """

    groups: dict[str, list[Path]]
    failures: dict[Path, str]


def sweep(
    configs: Source | Sequence[Source] | Mapping[str, Source] | None,
    out: str | os.PathLike[str],
    *,
    grid: Mapping[str, Iterable[Any]] | None = None,
    seeds: int = 1,
    overrides: Mapping[str, Any] | None = None,
    jobs: int | None = None,
    resume: bool = False,
    slurm: Mapping[str, Any] | None = None,
    progress: bool = True,
    on_failure: Callable[[Path, str], object] | None = None,
) -> SweepResult:
    """Train each config with each combination of the grid's values, once for each seed.

    Each run has its own process. If one fails, the others go on. Ctrl-C saves the active runs.

    Args:
        configs: A preset's name, a TOML file or a `Config`; a list of them; or a dict that names
            them. With `resume`, None continues the sweep as it is stored.
        out: The sweep's folder.
        grid: The values to try for each key. A key may be dotted, as in `load_config`.
        seeds: Runs of each combination. Their seeds count up from the config's.
        overrides: Settings that replace those of every config.
        jobs: Runs at a time, which share the cores. Default: 1, or on Slurm all runs.
        resume: Continue the sweep in `out`, or start it there. Finished runs are not repeated. New
            configs, values and seeds are added.
        slurm: Run on Slurm, with these options of `submitit.SlurmExecutor`. May be `{}`.
        progress: Show a progress bar on standard error.
        on_failure: Called with a run's folder and the cause as soon as that run fails.

    Raises:
        ValueError: An argument or a config is wrong. No run has started then.
    """
    require_main_guard("sweep")
    out = user_path(out)
    at_once = integer("jobs", jobs, 1, MAX_RUNS) if jobs is not None else None
    if configs is None and (grid or overrides or seeds != 1):
        raise InputError("a grid, seeds and overrides need a config to apply to")

    asked = _combinations(_named_sources(configs), grid or {}, overrides or {}, seeds)
    stored = _stored_groups(out, resume)
    groups = _merged_groups(stored, asked, seeds)
    if not groups:
        raise InputError(f"{out} holds no sweep to resume: name a config to start one")
    pending = _pending_runs(out, groups)
    launch = _launcher(out, groups, at_once, slurm)
    for name, config in asked.items():
        is_new = name not in stored
        if is_new or config != stored[name].config:
            _check_group(name, config, list(grid or ()), is_new=is_new, runs_here=slurm is None)
    inputs = _shared_inputs(out, groups, asked)

    failures: dict[Path, str] = {}
    with store.SWEEP.lock(out):
        if _stored_groups(out, resume) != stored:
            raise InputError(f"another process has just changed the sweep in {out}")
        sweep_folder.write_groups(out, groups)
        if pending:
            failures = _wait_for_runs(launch(pending, inputs), pending, progress, on_failure)
    return SweepResult(groups=_finished_runs(out, groups), failures=failures)


def _pending_runs(out: Path, groups: Mapping[str, Group]) -> dict[Path, Config]:
    """The config of each unfinished run, by its folder, in the order of training."""
    runs = [run for group in groups.values() for run in group.runs(out).items()]
    # Runs go seed by seed, so that a sweep that is stopped early has results for every group.
    runs.sort(key=lambda folder_and_config: folder_and_config[1].seed)
    return {folder: config for folder, config in runs if not is_finished(folder)}


def _finished_runs(out: Path, groups: Mapping[str, Group]) -> dict[str, list[Path]]:
    """The folders of the finished runs, for each group that has any."""
    finished = {}
    for name, group in groups.items():
        folders = [folder for folder in group.runs(out) if is_finished(folder)]
        if folders:
            finished[name] = folders
    return finished


def _launcher(
    out: Path, groups: Mapping[str, Group], at_once: int | None, slurm: Mapping[str, Any] | None
) -> Callable[[Mapping[Path, Config], Inputs], Outcomes]:
    """The function that trains the runs, on this machine or on Slurm."""
    if slurm is None:
        return partial(run_locally, at_once or 1)

    from turnover_agents.parallel.slurm import SlurmArray  # needs an extra
    from turnover_train.experiments.slurm_runs import run_on_slurm

    threads = max(group.config.threads or 1 for group in groups.values())
    return partial(run_on_slurm, SlurmArray(out, slurm, at_once or MAX_RUNS, threads))


def _named_sources(
    configs: Source | Sequence[Source] | Mapping[str, Source] | None,
) -> dict[str, Source]:
    """The configs by name. Without a dict, a preset or a file gives its name to its config."""
    if configs is None:
        return {}
    if isinstance(configs, Mapping):
        return {str(name): source for name, source in configs.items()}
    sources = [configs] if isinstance(configs, Config | str | os.PathLike) else configs
    named: dict[str, Source] = {}
    for source in sources:
        name = "config" if isinstance(source, Config) else Path(source).stem
        if name in named:
            raise InputError("two configs have the same name: pass a dict that names each")
        named[name] = source
    return named


def _combinations(
    sources: Mapping[str, Source],
    grid: Mapping[str, Iterable[Any]],
    overrides: Mapping[str, Any],
    seeds: int,
) -> dict[str, Config]:
    """The config of each group, by a name such as `quick learning_rate=0.01`."""
    axes = {key: _grid_values(key, values) for key, values in grid.items()}
    if set_twice := axes.keys() & overrides.keys():
        raise InputError(f"{min(set_twice)} is in the grid, so it cannot also be set")
    seeds = integer("seeds", seeds, 1, MAX_RUNS)
    grid_size = math.prod(len(values) for values in axes.values())
    _check_run_count(len(sources) * grid_size * seeds)

    configs = {}
    for (label, source), *values in product(sources.items(), *axes.values()):
        point = dict(zip(axes, values, strict=True))
        name = " ".join([label, *(f"{key}={value}" for key, value in point.items())])
        if name in configs:
            raise InputError(f"the grid has {name} twice")
        try:
            configs[name] = load_config(source, **overrides, **point)
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
    return configs


def _grid_values(key: str, values: Iterable[Any]) -> list[Any]:
    if key == "seed":
        raise InputError("seed cannot be in the grid: give the number of seeds, and set the first")
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        raise InputError(f"the grid needs a list of values for {key}, not {values!r}")
    # Numpy's scalars become Python's, which a config can store.
    plain_values = [value.item() if hasattr(value, "item") else value for value in values]
    if not plain_values:
        raise InputError(f"the grid has no values for {key}")
    return plain_values


def _check_run_count(runs: int) -> None:
    if runs > MAX_RUNS:
        raise InputError(f"a sweep has at most {MAX_RUNS:,} runs, and this one would have {runs:,}")


def _stored_groups(out: Path, resume: bool) -> dict[str, Group]:
    """The groups of the sweep that is resumed in `out`, or none if the folder is empty."""
    if holds_sweep(out):
        if resume:
            return sweep_folder.read_groups(out)
        raise InputError(
            f"{out} already holds a sweep: continue it with --resume, or choose another"
        )
    if out.exists() and any(not path.name.startswith(".") for path in out.iterdir()):
        raise InputError(f"{out} holds other files: choose a new folder for the sweep")
    return {}


def _merged_groups(
    stored: dict[str, Group], asked: dict[str, Config], seeds: int
) -> dict[str, Group]:
    """The stored groups, with the new groups and seeds added."""
    groups = dict(stored)
    for name, config in asked.items():
        all_seeds = set(range(config.seed, config.seed + seeds))
        if name in stored:
            _require_same_method(name, stored[name].config, config)
            folder = stored[name].folder
            all_seeds.update(stored[name].seeds)
        else:
            folder = sweep_folder.folder_name(len(groups) + 1, name)
        groups[name] = Group(folder, config, sorted(all_seeds))
    _check_run_count(sum(len(group.seeds) for group in groups.values()))
    return groups


def _require_same_method(name: str, stored: Config, asked: Config) -> None:
    before = method_of(stored)
    now = method_of(asked)
    changed = [key for key in before | now if before.get(key) != now.get(key)]
    if changed:
        key = changed[0]
        raise InputError(
            f"the sweep has {name} with {key} = {before.get(key)!r}, not {now.get(key)!r}: "
            "give the config another name, or choose another folder"
        )


def _check_group(
    name: str, config: Config, grid_keys: list[str], *, is_new: bool, runs_here: bool
) -> None:
    """Raise the error that the group's runs would raise at their start.

    It prepares one run as `train` does, which loads the opponents, the starting weights and any
    code of the user's.
    """
    from turnover_train.algorithms.unread_keys import refuse_unread_keys  # loads torch
    from turnover_train.runs.run import check_config
    from turnover_train.runtime.hardware import pick_device

    # A run's process gets its config as JSON, which has the names of objects but not the objects.
    settings = json.dumps(config.model_dump())
    try:
        if '"__main__:' in settings:
            raise InputError(
                "a run cannot import code from a script or notebook: move it to a file"
            )
        if is_new:
            refuse_unread_keys(config, grid_keys)
        if runs_here:
            pick_device(config.device)
        check_config(make_config(json.loads(settings)))
    except InputError as error:
        raise InputError(f"{name}: {error}") from error


def _shared_inputs(out: Path, groups: Mapping[str, Group], asked: Mapping[str, Config]) -> Inputs:
    """The agents, code and data that all of the sweep's runs must use.

    They are those that its runs have used so far. Any others are recorded as they are at present.
    """
    from turnover_train.runs.inputs import check_stored_config, find_inputs  # loads torch

    used = Inputs()
    for group in groups.values():
        for run in group.runs(out):
            if (run / MANIFEST).exists():
                used = read_manifest(run).inputs(_logged_step(run)) | used

    named_by_user = [config.model_dump() for config in asked.values()]
    for group in groups.values():
        pending = [run for run in group.runs(out) if not is_finished(run)]
        if not pending:
            continue
        check_stored_config(group.config, out, named_by_user, "name the sweep's configs again")
        has_new_run = any(_logged_step(run) == 0 for run in pending)
        current = find_inputs(group.config, used.agents, is_new=has_new_run)
        refuse_changes(used, current)
        used |= current
    return used


def _wait_for_runs(
    outcomes: Outcomes,
    runs: Mapping[Path, Config],
    progress: bool,
    on_failure: Callable[[Path, str], object] | None,
) -> dict[Path, str]:
    """Wait for `runs` to end, with one bar for all their steps. Return the causes of failures."""
    failures: dict[Path, str] = {}
    remaining = dict(runs)
    total = sum(config.steps for config in runs.values())

    def steps_done() -> int:
        steps_left = (max(0, config.steps - _logged_step(run)) for run, config in remaining.items())
        return total - sum(steps_left)

    with closing(outcomes), steps_bar(total, steps_done(), disable=not progress) as bar:
        for ended in outcomes:
            for run, cause in ended.items():
                del remaining[run]
                if not cause:
                    continue
                failures[run] = cause
                if on_failure:
                    with tqdm.external_write_mode():  # The callback may print.
                        on_failure(run, cause)
            finished = len(runs) - len(remaining) - len(failures)
            status = f"{finished}/{len(runs)} runs finished, {len(failures)} failed"
            bar.set_postfix_str(status, refresh=False)
            bar.update(steps_done() - bar.n)
    return failures


def _logged_step(run: Path) -> int:
    """The last step in a run's metrics, or 0 if there is none.

    Only the end of the file is read, because the progress bar asks several times a second.
    """
    try:
        with (run / METRICS).open("rb") as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(max(0, size - _TAIL_BYTES))
            tail = file.read().decode(errors="replace")
    except FileNotFoundError:
        return 0
    steps = re.findall(r'^{"step": (\d+),', tail, re.MULTILINE)
    return int(steps[-1]) if steps else 0
