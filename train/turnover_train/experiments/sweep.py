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

from turnover_agents.core.files import locked
from turnover_agents.core.user_code import require_main_guard
from turnover_env.errors import InputError, integer
from turnover_env.text_files import user_path
from turnover_train.config.files import load_config, make_config
from turnover_train.config.keys import Config
from turnover_train.experiments import sweep_folder
from turnover_train.experiments.run_groups import MAX_RUNS, method_of
from turnover_train.experiments.run_jobs import Outcomes, read_tail, run_locally
from turnover_train.experiments.sweep_folder import Group, holds_sweep, is_finished
from turnover_train.monitoring.metrics import METRICS
from turnover_train.monitoring.progress_bar import steps_bar
from turnover_train.runs.manifest import MANIFEST, Inputs, read_manifest, refuse_changes

Source = Config | str | os.PathLike[str]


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
    asked = _combinations(_named(configs), grid or {}, overrides or {}, seeds)
    stored = _stored_groups(out, resume)
    groups = _merged(stored, asked, seeds)
    if not groups:
        raise InputError(f"{out} holds no sweep to resume: name a config to start one")
    # Seed by seed, so that a sweep that is stopped early has results for every group.
    runs = [run for group in groups.values() for run in group.runs(out).items()]
    pending = {run: config for run, config in sorted(runs, key=_seed) if not is_finished(run)}
    if slurm is None:
        start: Callable[..., Outcomes] = partial(run_locally, at_once or 1)
    else:
        from turnover_agents.parallel.slurm import SlurmArray  # needs an extra
        from turnover_train.experiments.slurm_runs import run_on_slurm

        threads = max(1, *(config.threads for _, config in runs))
        start = partial(run_on_slurm, SlurmArray(out, slurm, at_once or MAX_RUNS, threads))
    for name, config in asked.items():
        if name not in stored or config != stored[name].config:
            _check(
                name, config, list(grid or ()), is_new=name not in stored, runs_here=slurm is None
            )
    inputs = _shared_inputs(out, groups, asked)
    with locked(out, "another process is running a sweep"):
        if _stored_groups(out, resume) != stored:
            raise InputError(f"another process has just changed the sweep in {out}")
        sweep_folder.write_groups(out, groups)
        failures = _follow(start(pending, inputs), pending, progress, on_failure) if pending else {}
    finished = {name: list(filter(is_finished, group.runs(out))) for name, group in groups.items()}
    return SweepResult(groups={k: v for k, v in finished.items() if v}, failures=failures)


def _seed(run: tuple[Path, Config]) -> int:
    return run[1].seed


def _named(configs: Source | Sequence[Source] | Mapping[str, Source] | None) -> dict[str, Source]:
    if configs is None or isinstance(configs, Mapping):
        return {str(name): source for name, source in (configs or {}).items()}
    sources = [configs] if isinstance(configs, Config | str | os.PathLike) else configs
    named = {"config" if isinstance(s, Config) else Path(s).stem: s for s in sources}
    if len(named) < len(sources):
        raise InputError("two configs have the same name: pass a dict that names each")
    return named


def _combinations(
    sources: Mapping[str, Source],
    grid: Mapping[str, Iterable[Any]],
    overrides: Mapping[str, Any],
    seeds: int,
) -> dict[str, Config]:
    """The config of each group, by a name such as `quick learning_rate=0.01`."""
    axes = {key: _grid_values(key, values) for key, values in grid.items()}
    if twice := axes.keys() & overrides.keys():
        raise InputError(f"{min(twice)} is in the grid, so it cannot also be set")
    seeds = integer("seeds", seeds, 1, MAX_RUNS)
    _check_size(len(sources) * math.prod(map(len, axes.values())) * seeds)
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
    if not (values := list(values)):
        raise InputError(f"the grid has no values for {key}")
    return [value.item() if hasattr(value, "item") else value for value in values]  # from numpy


def _check_size(runs: int) -> None:
    if runs > MAX_RUNS:
        raise InputError(f"a sweep has at most {MAX_RUNS:,} runs, and this one would have {runs:,}")


def _stored_groups(out: Path, resume: bool) -> dict[str, Group]:
    if holds_sweep(out):
        if resume:
            return sweep_folder.read_groups(out)
        raise InputError(
            f"{out} already holds a sweep: continue it with --resume, or choose another"
        )
    if out.exists() and any(not path.name.startswith(".") for path in out.iterdir()):
        raise InputError(f"{out} holds other files: choose a new folder for the sweep")
    return {}


def _merged(stored: dict[str, Group], asked: dict[str, Config], seeds: int) -> dict[str, Group]:
    """The stored groups, with the groups and seeds that are new."""
    groups = dict(stored)
    for name, config in asked.items():
        new = Group(sweep_folder.folder_name(len(groups) + 1, name), config, [])
        group = groups.get(name, new)
        before, now = method_of(group.config), method_of(config)
        if changed := [key for key in before | now if before.get(key) != now.get(key)]:
            raise InputError(
                f"the sweep has {name} with {changed[0]} = {before.get(changed[0])!r}, not "
                f"{now.get(changed[0])!r}: give the config another name, or choose another folder"
            )
        all_seeds = sorted({*group.seeds, *range(config.seed, config.seed + seeds)})
        groups[name] = Group(group.folder, config, all_seeds)
    _check_size(sum(len(group.seeds) for group in groups.values()))
    return groups


def _check(name: str, config: Config, grid: list[str], *, is_new: bool, runs_here: bool) -> None:
    """Prepare a run as `train` does, which loads its opponents, first weights and user's code."""
    from turnover_train.algorithms.unread_keys import refuse_unread_keys  # loads torch
    from turnover_train.runs.run import check_config
    from turnover_train.runtime.hardware import pick_device

    settings = json.dumps(config.model_dump())  # a run gets the names, without any objects
    try:
        if '"__main__:' in settings:
            raise InputError(
                "a run cannot import code from a script or notebook: move it to a file"
            )
        if is_new:
            refuse_unread_keys(config, grid)
        if runs_here:
            pick_device(config.device)
        check_config(make_config(json.loads(settings)))
    except InputError as error:
        raise InputError(f"{name}: {error}") from error


def _shared_inputs(out: Path, groups: Mapping[str, Group], asked: Mapping[str, Config]) -> Inputs:
    """The agents and code that all runs must use: those of the runs so far, or else today's."""
    from turnover_train.runs.inputs import check_stored_config, find_inputs  # loads torch

    used = Inputs()
    for run in (run for group in groups.values() for run in group.runs(out)):
        if (run / MANIFEST).exists():
            used = read_manifest(run).inputs(_logged_step(run)) | used
    named = [config.model_dump() for config in asked.values()]
    for group in groups.values():
        if pending := [run for run in group.runs(out) if not is_finished(run)]:
            check_stored_config(group.config, out, named, "name the sweep's configs again")
            is_new = not all(map(_logged_step, pending))
            now = find_inputs(group.config, used.agents, is_new=is_new)
            refuse_changes(used, now)
            used |= now
    return used


def _follow(
    outcomes: Outcomes,
    runs: Mapping[Path, Config],
    show: bool,
    on_failure: Callable[[Path, str], object] | None,
) -> dict[Path, str]:
    """Wait for `runs`, with one bar for the steps of all. Returns the failures."""
    failures: dict[Path, str] = {}
    left = dict(runs)
    total = sum(config.steps for config in runs.values())

    def steps_done() -> int:
        return total - sum(max(0, each.steps - _logged_step(run)) for run, each in left.items())

    with closing(outcomes), steps_bar(total, steps_done(), disable=not show) as bar:
        for ended in outcomes:
            for run, cause in ended.items():
                del left[run]
                if cause:
                    failures[run] = cause
                    if on_failure:
                        with tqdm.external_write_mode():
                            on_failure(run, cause)
            finished = len(runs) - len(left) - len(failures)
            status = f"{finished}/{len(runs)} runs finished, {len(failures)} failed"
            bar.set_postfix_str(status, refresh=False)
            bar.update(steps_done() - bar.n)
    return failures


def _logged_step(run: Path) -> int:
    steps = re.findall(r'^{"step": (\d+),', read_tail(run / METRICS), re.MULTILINE)
    return int(steps[-1]) if steps else 0
