"""Trains a stored run or sweep again, and says whether its weights should come out the same."""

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
    """What repeating a folder will do."""

    runs: dict[Path, Config]  # by their folders, relative to the source
    groups: dict[str, Group]  # empty for a single run
    differences: list[str]  # each may change the weights


def plan_repetition(source: Path, trusted: Sequence[str]) -> Repetition:
    """The source's configs, with the precision and the threads that it had, where possible here.

    Raises an InputError if code, agents or data are missing, or if the code is not `trusted`.
    """
    stored: dict[str, Group] = {}
    if holds_sweep(source):
        stored = sweep_folder.read_groups(source)
    elif not (source / CONFIG).is_file():
        raise InputError(f"{source} is neither a run folder nor a sweep")
    sets = {name: group.runs(Path()) for name, group in stored.items()}
    sets = sets or {"": {Path(): load_config(source.absolute() / CONFIG)}}
    runs: dict[Path, Config] = {}
    groups: dict[str, Group] = {}
    differences: list[str] = []
    for name, members in sets.items():
        manifests = [read_manifest(source / r) for r in members if (source / r / MANIFEST).exists()]
        # A run's own config has the numbers of shipped networks, which a sweep's may lack.
        begun = [source / run / CONFIG for run in members if (source / run / CONFIG).is_file()]
        config = load_config(begun[0].absolute()) if begun else next(iter(members.values()))
        try:
            check_stored_config(config, source, trusted, "name it with --trust")
            inputs = find_inputs(config, manifests[0].agents if manifests else {}, is_new=True)
        except InputError as error:
            raise InputError(f"{source} cannot be repeated here: {error}") from None
        config = _as_launched(config, manifests[0].launches if manifests else [])
        for manifest in manifests:
            differences += _differences(manifest, config, inputs.checksums)
        runs |= {run: load_config(config, seed=each.seed) for run, each in members.items()}
        if stored:
            groups[name] = stored[name]._replace(config=config)
    return Repetition(runs, groups, list(dict.fromkeys(differences)))


def same_weights(first: Path, second: Path) -> bool | None:
    """Whether two runs' agents are equal, bit for bit. None if one is missing."""
    files = first / RUN_AGENT, second / RUN_AGENT
    if not all(map(Path.is_file, files)):
        return None
    return weights_checksum(files[0]) == weights_checksum(files[1])


def _as_launched(config: Config, launches: Sequence[Mapping[str, Any]]) -> Config:
    last = launches[-1] if launches else {}
    device = config.device if torch.cuda.is_available() else "cpu"
    if last.get("device") == "cpu":
        device = "cpu"
    precision = last.get("precision", config.precision)
    if precision == "bfloat16" and not hardware.has_bfloat16(hardware.pick_device(device)):
        precision = "float32"
    threads = min(last.get("threads", config.threads), hardware.allowed_threads())
    return load_config(config, device=device, precision=precision, threads=threads)


def _differences(manifest: Manifest, config: Config, checksums: Mapping[str, str]) -> Iterator[str]:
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
            if key not in there and key != "steps":
                yield f"{key}: not recorded there"
            elif there.get(key, value) != value:
                yield f"{key}: {there[key]} there, and {value} here"
        for part in changes(launch["checksums"], checksums):
            yield f"{part} is not the same"
