"""Plans the repetition of a stored run or sweep, and says whether the weights should be equal."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch

from turnover_agents.core.agent_record import changes
from turnover_agents.core.checkpoint_files import RUN_AGENT
from turnover_agents.core.checkpoint_header import weights_checksum
from turnover_env.errors import InputError
from turnover_train.config.files import load_config
from turnover_train.config.keys import Config
from turnover_train.experiments import sweep_folder
from turnover_train.experiments.sweep_folder import Group, holds_sweep
from turnover_train.runs.inputs import check_stored_config, find_inputs
from turnover_train.runs.manifest import CONFIG, MANIFEST, Manifest, read_manifest
from turnover_train.runs.provenance import code_version
from turnover_train.runtime import hardware


class Repetition(NamedTuple):
    """The plan for repeating a run or a sweep.

    Attributes:
        runs: The config of each run, by its folder relative to the source.
        groups: The groups of a sweep, by name. A single run has none.
        differences: Phrases for all that differs from the original and may change the weights.
    """

    runs: dict[Path, Config]
    groups: dict[str, Group]
    differences: list[str]


def plan_repetition(source: Path, trusted: Sequence[str]) -> Repetition:
    """Plan to repeat `source`, with its precision and its threads where this machine allows.

    Raises:
        InputError: Code, agents or data are missing, or the code is not `trusted`.
    """
    if holds_sweep(source):
        return _plan_sweep(source, trusted)
    if not (source / CONFIG).is_file():
        raise InputError(f"{source} is neither a run folder nor a sweep")
    stored = load_config(source.absolute() / CONFIG)
    config, differences = _plan_group(source, stored, [source], trusted)
    return Repetition({Path(): config}, {}, list(dict.fromkeys(differences)))


def _plan_sweep(source: Path, trusted: Sequence[str]) -> Repetition:
    runs: dict[Path, Config] = {}
    groups: dict[str, Group] = {}
    differences: list[str] = []
    for name, group in sweep_folder.read_groups(source).items():
        stored_runs = group.runs(source)
        stored = _first_config(stored_runs)
        config, group_differences = _plan_group(source, stored, list(stored_runs), trusted)
        groups[name] = group._replace(config=config)
        runs |= groups[name].runs(Path())
        differences += group_differences
    return Repetition(runs, groups, list(dict.fromkeys(differences)))


def _first_config(runs: Mapping[Path, Config]) -> Config:
    """The config that the first started run has stored, or else the sweep's for the first run.

    A run's own config is preferred since it says `quick-2` where a sweep's may say only `quick`.
    """
    for run in runs:
        if (run / CONFIG).is_file():
            return load_config(run.absolute() / CONFIG)
    return next(iter(runs.values()))


def _plan_group(
    source: Path, stored: Config, runs: Sequence[Path], trusted: Sequence[str]
) -> tuple[Config, list[str]]:
    """The config that repeats `runs`, which differ only in seed, and what may change the result."""
    manifests = [read_manifest(run) for run in runs if (run / MANIFEST).exists()]
    first = manifests[0] if manifests else Manifest([], {})
    try:
        check_stored_config(stored, source, trusted, "name it with --trust")
        inputs = find_inputs(stored, first.agents, is_new=True)
    except InputError as error:
        raise InputError(f"{source} cannot be repeated here: {error}") from None
    config = _as_launched(stored, first.launches)
    differences: list[str] = []
    for manifest in manifests:
        differences += _differences(manifest, config, inputs.checksums)
    return config, differences


def same_weights(first: Path, second: Path) -> bool | None:
    """Whether the agents of two runs are equal, bit for bit, or None if one is missing."""
    first_file = first / RUN_AGENT
    second_file = second / RUN_AGENT
    if not (first_file.is_file() and second_file.is_file()):
        return None
    return weights_checksum(first_file) == weights_checksum(second_file)


def _as_launched(config: Config, launches: Sequence[Mapping[str, Any]]) -> Config:
    """`config` with the device, precision and threads of the last launch, where possible here."""
    last = launches[-1] if launches else {}
    device = config.device
    if last.get("device") == "cpu" or not torch.cuda.is_available():
        device = "cpu"
    precision = last.get("precision", config.precision)
    if precision == "bfloat16" and not hardware.has_bfloat16(hardware.pick_device(device)):
        precision = "float32"
    threads = min(last.get("threads", config.threads), hardware.allowed_threads())
    return load_config(config, device=device, precision=precision, threads=threads)


def _differences(manifest: Manifest, config: Config, checksums: Mapping[str, str]) -> Iterator[str]:
    """Phrases for all that differs between the original launches, "there", and this machine."""
    here = {
        **code_version(),
        "processor": hardware.processor(),
        "device": hardware.pick_device(config.device).type,
        "precision": config.precision,
        "threads": config.threads,
        "ranks": 1,
        "steps": config.steps,
    }
    if here.pop("modified"):
        yield "the source of turnover-bridge has uncommitted changes here"
    if here["device"] != "cpu":
        yield "a GPU does not repeat bit for bit"
    for launch in manifest.launches:
        there = {**launch.get("code", {}), **launch}
        if there.get("modified"):
            yield "the source of turnover-bridge had uncommitted changes there"
        for key, value in here.items():
            if key not in there:
                if key != "steps":  # The stored config has the steps, even if a launch does not.
                    yield f"{key}: not recorded there"
            elif there[key] != value:
                yield f"{key}: {there[key]} there, and {value} here"
        for part in changes(launch["checksums"], checksums):
            yield f"{part} is not the same"
