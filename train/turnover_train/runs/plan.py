"""Works out what a call to `train` starts from."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from turnover_agents.core.agent_record import AgentRecord, changes
from turnover_agents.core.agent_spec import network_file
from turnover_agents.core.user_code import Code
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
    """What the caller of `train` asks for."""

    config: Config | None  # None means the config that the folder holds
    resume: bool = False
    keys: dict[str, Any] = field(default_factory=dict)  # these override the folder's config
    expected: Inputs = field(default_factory=Inputs)  # what a sweep's other runs have used
    is_checked: bool = False  # whether a sweep has accepted its keys, perhaps in an earlier release
    cores: int | None = None  # the part of the machine that a sweep gives the run


@dataclass(frozen=True)
class Plan:
    """All that a run starts from.

    The leading rank makes it and sends it to the others, so they need not share its disk.
    """

    config: Config
    inputs: Inputs  # with every agent that has played in the run
    start: Start | None = None  # the first weights, or None for random ones
    counters: dict[str, Any] | None = None  # the trainer's, or None for a run that has not begun
    tensors: dict[str, Tensor] = field(default_factory=dict)  # the rest of the trainer's state
    last_precision: str = ""  # the precision that a resumed run last trained in
    last_threads: int = 0  # the number of threads that it last had


def make_plan(request: Request, folder: RunFolder) -> Plan:
    """Plan a new run, or the rest of the one in `folder`. This changes nothing on disk."""
    if not request.resume and folder.holds_run():
        raise InputError(
            f"{folder.path} already holds a run: continue it with --resume, or choose another"
        )
    asked = request.config or _stored_config(folder, request.keys)
    config = with_default_options(asked)
    to_toml(config)  # refuses what the folder could not store
    latest = folder.latest_checkpoint(config.given(config.module)) if folder.holds_run() else None
    if latest:
        old = make_config(latest.metadata["config"])
        if not request.is_checked:
            _refuse_new_unread_keys(asked, old)
        return _plan_resumed_run(config, old, latest, folder, request.expected)
    if request.config and not request.is_checked:
        refuse_unread_keys(asked)
    return _plan_new_run(config, request.expected)


def _plan_new_run(config: Config, expected: Inputs) -> Plan:
    module = config.given(config.module)
    config = without_unread_keys(config)
    # The names as they were given are recorded too, since a sweep's later runs have those.
    inputs = _checked_inputs(config, Inputs(), expected, is_new=True)
    renamed = with_lasting_names(config, lambda name: inputs.agents[name].lasting_name)
    # Finding the inputs reads every file that they name, so it is repeated only if needed.
    if renamed != config:
        inputs = _checked_inputs(renamed, inputs, expected, is_new=True)
    config = renamed
    if not config.start_from:
        return Plan(config, inputs)
    source = _starting_checkpoint(config, inputs, module)
    return Plan(_with_shape_of(config, source), inputs, Start.of(source.network))


def _starting_checkpoint(config: Config, inputs: Inputs, module: Code) -> checkpoint.Checkpoint:
    """The checkpoint that `start_from` names. Its network must suit the algorithm."""
    try:
        file = network_file(inputs.agents[config.start_from].network or config.start_from)
        source = checkpoint.load(file, module)
    except InputError as error:
        raise InputError(f"start_from needs a trained network: {error}") from None
    wanted = algorithm_class(config).network_class
    if not (config.module or isinstance(source.network, wanted)):
        raise InputError(
            f"start_from has a {type(source.network).__name__}, and {config.algorithm} trains a "
            f"{wanted.__name__}"
        )
    return source


def _refuse_new_unread_keys(asked: Config, old: Config) -> None:
    """Refuse a key that the algorithm does not read, unless the run already has that value.

    An earlier release may have accepted such a key.
    """
    if asked.algorithm != old.algorithm:
        return  # `_refuse_other_settings` reports that
    unchanged = [key for key in unread_keys(asked) if getattr(asked, key) == getattr(old, key)]
    defaults = {key: Config.model_fields[key].default for key in unchanged}
    refuse_unread_keys(load_config(asked, **defaults))


def _stored_config(folder: RunFolder, keys: dict[str, Any]) -> Config:
    """The folder's own config, with `keys` in place of its values."""
    stored = folder.stored_config()
    if stored is None:
        raise InputError(f"{folder.path} holds no run to resume: name a config to start one")
    config = load_config(stored, **keys)
    remedy = "name it again with --set, or from Python pass the class itself"
    check_stored_config(config, folder.path, keys, remedy)
    return config


def _plan_resumed_run(
    config: Config, old: Config, latest: checkpoint.Checkpoint, folder: RunFolder, expected: Inputs
) -> Plan:
    """`old` is the config in the `latest` checkpoint, and `config` is the one asked for."""
    counters = latest.metadata["trainer"]
    if old.algorithm == config.algorithm:
        # The algorithm may have gained options since the run began.
        old = with_default_options(load_config(old, algorithm=config.given(config.algorithm)))
    if config.start_from:
        config = _with_shape_of(config, latest)
    manifest = folder.manifest()
    config = _with_names_of(old, config, manifest.agents)
    _refuse_other_settings(old, config, counters["step"])
    # The keys that the algorithm does not read keep the values that the run has.
    config = load_config(config, **{key: getattr(old, key) for key in unread_keys(config)})
    inputs = _checked_inputs(config, Inputs(manifest.agents), expected, is_new=False)
    last_launch = manifest.launches[-1] if manifest.launches else {}
    for part in changes(last_launch.get("checksums", {}), inputs.checksums):
        message = (
            f"{part} has changed since this run last trained. It goes on, and run.json says so"
        )
        warnings.warn(message, stacklevel=2)
    observation_version = latest.metadata["observation_version"]
    return Plan(
        config,
        inputs,
        start=Start.of(latest.network),
        counters=counters,
        tensors=with_upgraded_observations(latest.extras, observation_version, config.setup),
        last_precision=old.precision,
        last_threads=last_launch.get("threads", 0),
    )


def _with_names_of(old: Config, config: Config, records: Mapping[str, AgentRecord]) -> Config:
    """`config`, in which a name such as `quick` means the network that the run began with."""
    stored_names = old.start_from, *old.opponents, old.algorithm_options.get("teacher")

    def lasting(name: str) -> str:
        if name in stored_names or name not in records:
            return name
        return records[name].located().lasting_name

    return with_lasting_names(config, lasting)


def _checked_inputs(config: Config, own: Inputs, expected: Inputs, *, is_new: bool) -> Inputs:
    """The run's `own` inputs and those that `config` names. They must agree with `expected`."""
    inputs = own | find_inputs(config, expected.agents | own.agents, is_new=is_new)
    refuse_changes(expected, inputs)
    return inputs


def _with_shape_of(config: Config, source: checkpoint.Checkpoint) -> Config:
    """`config` with the keys that give the shape of the network in `source`."""
    if config.module:
        shape = {"module_options": source.network.config.options}
    else:
        stored = source.metadata.get("config", {}).get("module_options", {})
        shape = {key: getattr(source.network.config, key) for key in _SHAPE_KEYS}
        shape["module_options"] = config.module_options | stored
    return make_config({**config.settings(), **shape})


def _refuse_other_settings(old: Config, new: Config, step: int) -> None:
    """Refuse a `new` config that a run at `step` cannot resume with."""

    def setting(config: Config, key: str) -> Any:
        value = getattr(config, key)
        # The order of the opponents decides which games each one gets.
        return list(value.items()) if key == "opponents" else value

    changeable = CHANGEABLE_ON_RESUME | unread_keys(new).keys()
    changed = [
        f"{key} (the run has {getattr(old, key)!r}, not {getattr(new, key)!r})"
        for key in Config.model_fields
        if key not in changeable and setting(old, key) != setting(new, key)
    ]
    if changed:
        raise InputError(
            f"a resumed run cannot change {', '.join(changed)}. To go on with its own settings, "
            "resume it without naming a config"
        )
    if new.steps != old.steps and new.steps < step:
        raise InputError(f"the run has made {step:,} steps, so steps cannot become {new.steps:,}")
