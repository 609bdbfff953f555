"""Works out what a call to `train` starts from."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from turnover_agents.core.agent_record import AgentRecord, changes
from turnover_agents.core.agent_spec import network_file
from turnover_agents.networks import checkpoint
from turnover_agents.networks.layout_1 import with_upgraded_observations
from turnover_env.errors import InputError
from turnover_train.algorithms.registry import algorithm_class, with_default_options
from turnover_train.algorithms.unread_keys import (
    refuse_unread_keys,
    unread_keys,
    without_unread_keys,
)
from turnover_train.config.files import load_config, make_config, to_toml
from turnover_train.config.keys import CHANGEABLE_ON_RESUME, Config
from turnover_train.runs.inputs import check_stored_config, find_inputs, with_lasting_names
from turnover_train.runs.manifest import Inputs, refuse_changes
from turnover_train.runs.run_folder import RunFolder
from turnover_train.trainer import Start

_SHAPE_KEYS = ("width", "context", "blocks")


@dataclass(frozen=True)
class Request:
    """What a caller asks for."""

    config: Config | None  # None for the folder's own
    resume: bool = False
    keys: dict[str, Any] = field(default_factory=dict)  # replace those of the folder's config
    expected: Inputs = field(default_factory=Inputs)  # what a sweep's other runs have used
    is_checked: bool = False  # whether a sweep has accepted its keys, perhaps in an earlier release
    cores: int | None = None  # the part of the machine that a sweep gives the run


@dataclass(frozen=True)
class Plan:
    """The leader makes it and sends it to the other ranks, so they need not see its disk."""

    config: Config
    inputs: Inputs  # with every agent that has played in the run
    start: Start | None = None
    counters: dict[str, Any] | None = None  # None for a run that has not begun
    tensors: dict[str, Tensor] = field(default_factory=dict)
    last_precision: str = ""  # what a resumed run has trained in
    last_threads: int = 0  # how many threads it last had


def make_plan(request: Request, folder: RunFolder) -> Plan:
    """Start a run afresh, or go on with the one in `folder`. Changes nothing on disk."""
    if not request.resume and folder.holds_run():
        raise InputError(
            f"{folder.path} already holds a run: continue it with --resume, or choose another"
        )
    asked = request.config or _stored_config(folder, request.keys)
    config = with_default_options(asked)
    to_toml(config)  # refuses what the folder could not store
    module = config.given(config.module)
    if latest := folder.latest_checkpoint(module) if folder.holds_run() else None:
        old = make_config(latest.metadata["config"])
        _refuse_new_unread_keys(asked, old, request)
        return _resumed(config, old, latest, folder, request.expected)
    if request.config and not request.is_checked:
        refuse_unread_keys(asked)
    config = without_unread_keys(config)
    # The names as they were given are recorded too, since a sweep's later runs have those.
    inputs = _checked_inputs(config, Inputs(), request.expected, is_new=True)
    renamed = with_lasting_names(config, lambda name: inputs.agents[name].lasting_name)
    if renamed != config:  # finding the inputs reads every file that they name
        inputs = _checked_inputs(renamed, inputs, request.expected, is_new=True)
    config = renamed
    if not config.start_from:
        return Plan(config, inputs)
    try:
        file = network_file(inputs.agents[config.start_from].network or config.start_from)
        source = checkpoint.load(file, module)
    except InputError as error:
        raise InputError(f"start_from needs a trained network: {error}") from None
    network, wanted = source.network, algorithm_class(config).network_class
    if not (config.module or isinstance(network, wanted)):
        kinds = f"{type(network).__name__}, and {config.algorithm} trains a {wanted.__name__}"
        raise InputError(f"start_from has a {kinds}")
    return Plan(_with_shape_of(config, source), inputs, Start.of(network))


def _refuse_new_unread_keys(asked: Config, old: Config, request: Request) -> None:
    """An earlier release may have accepted such a key, so a resumed run may keep its value."""
    kept = [key for key in unread_keys(asked) if getattr(asked, key) == getattr(old, key)]
    if not request.is_checked and asked.algorithm == old.algorithm:
        defaults = {key: Config.model_fields[key].default for key in kept}
        refuse_unread_keys(load_config(asked, **defaults))


def _stored_config(folder: RunFolder, keys: dict[str, Any]) -> Config:
    if (stored := folder.stored_config()) is None:
        raise InputError(f"{folder.path} holds no run to resume: name a config to start one")
    config = load_config(stored, **keys)
    remedy = "name it again with --set, or from Python pass the class itself"
    check_stored_config(config, folder.path, keys, remedy)
    return config


def _resumed(
    config: Config, old: Config, latest: checkpoint.Checkpoint, folder: RunFolder, expected: Inputs
) -> Plan:
    counters, network = latest.metadata["trainer"], latest.network
    if old.algorithm == config.algorithm:  # which may have gained options since
        old = with_default_options(load_config(old, algorithm=config.given(config.algorithm)))
    config = _with_shape_of(config, latest) if config.start_from else config
    manifest = folder.manifest()
    config = _with_names_of(old, config, manifest.agents)
    _refuse_other_settings(old, config, counters["step"])
    config = load_config(config, **{key: getattr(old, key) for key in unread_keys(config)})
    last = manifest.launches[-1]["checksums"] if manifest.launches else {}
    inputs = _checked_inputs(config, Inputs(manifest.agents), expected, is_new=False)
    for part in changes(last, inputs.checksums):
        message = (
            f"{part} has changed since this run last trained. It goes on, and run.json says so"
        )
        warnings.warn(message, stacklevel=2)
    tensors = latest.extras
    if latest.metadata["observation_version"] == 1:
        tensors = with_upgraded_observations(tensors, config.size)
    threads = manifest.launches[-1].get("threads", 0) if manifest.launches else 0
    return Plan(config, inputs, Start.of(network), counters, tensors, old.precision, threads)


def _with_names_of(old: Config, config: Config, records: Mapping[str, AgentRecord]) -> Config:
    """`config`, in which a name such as `quick` means the network that the run began with."""
    stored = old.start_from, *old.opponents, old.algorithm_options.get("teacher")

    def lasting(name: str) -> str:
        if name in stored or name not in records:
            return name
        return records[name].located().lasting_name

    return with_lasting_names(config, lasting)


def _checked_inputs(config: Config, own: Inputs, expected: Inputs, *, is_new: bool) -> Inputs:
    inputs = own | find_inputs(config, expected.agents | own.agents, is_new=is_new)
    refuse_changes(expected, inputs)
    return inputs


def _with_shape_of(config: Config, source: checkpoint.Checkpoint) -> Config:
    if config.module:
        shape = {"module_options": source.network.config.options}
    else:
        stored = source.metadata.get("config", {}).get("module_options", {})
        shape = {key: getattr(source.network.config, key) for key in _SHAPE_KEYS}
        shape["module_options"] = config.module_options | stored
    return make_config({**config.settings(), **shape})


def _refuse_other_settings(old: Config, new: Config, step: int) -> None:
    def setting(config: Config, key: str) -> Any:
        value = getattr(config, key)
        # The order of the opponents decides which games each one gets.
        return list(value.items()) if key == "opponents" else value

    free = CHANGEABLE_ON_RESUME | unread_keys(new).keys()
    changed = [
        f"{key} (the run has {getattr(old, key)!r}, not {getattr(new, key)!r})"
        for key in Config.model_fields
        if key not in free and setting(old, key) != setting(new, key)
    ]
    if changed:
        raise InputError(
            f"a resumed run cannot change {', '.join(changed)}. To go on with its own settings, "
            "resume it without naming a config"
        )
    if new.steps != old.steps and new.steps < step:
        raise InputError(f"the run has made {step:,} steps, so steps cannot become {new.steps:,}")
