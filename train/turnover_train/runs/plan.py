"""Works out what a call to `train` starts from."""

from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from turnover_agents.core.identity import Pins, locate, pin
from turnover_agents.core.names import checkpoint_file
from turnover_agents.networks import checkpoint
from turnover_env.errors import InputError
from turnover_train.algorithms.registry import algorithm_options, with_default_options
from turnover_train.config.earlier_presets import as_started
from turnover_train.config.files import make_config, to_toml
from turnover_train.config.keys import CHANGEABLE_ON_RESUME, Config
from turnover_train.runs.run_folder import RunFolder

_SHAPE_KEYS = ("width", "context", "blocks")


@dataclass(frozen=True)
class Plan:
    """The leader makes it and sends it to the other ranks, so they need not see its disk."""

    config: Config
    pins: Pins  # of every agent that has played in the run
    located: dict[str, str]  # the name that loads each of the config's agents
    weights: dict[str, Tensor] | None = None
    counters: dict[str, Any] | None = None  # None for a run that has not begun
    tensors: dict[str, Tensor] = field(default_factory=dict)
    last_precision: str = ""  # what a resumed run has trained in


def make_plan(config: Config | None, folder: RunFolder, *, resume: bool) -> Plan:
    """Start `config` afresh, or go on with the run in `folder`. Changes nothing on disk."""
    if not resume and folder.holds_run():
        raise InputError(
            f"{folder.path} already holds a run: continue it with --resume, or choose another"
        )
    config = config or folder.stored_config()
    if config is None:
        raise InputError(f"{folder.path} holds no run to resume: name a config to start one")
    config = with_default_options(config)
    to_toml(config)  # refuses what the folder could not store
    latest = folder.latest_checkpoint(config.module) if folder.holds_run() else None
    pins = folder.pins() if latest else {}
    located = locate(
        [*config.opponents, *config.eval_opponents, *algorithm_options(config).agent_names()], pins
    )
    pins = pin(located) | pins
    if latest:
        if config.start_from:
            config = _with_shape_of(config, latest)
        counters = latest.metadata["trainer"]
        old, weights = make_config(latest.metadata["config"]), latest.network.state_dict()
        config = as_started(old, config)
        _refuse_changes(old, config, counters["step"])
        return Plan(config, pins, located, weights, counters, latest.extras, old.precision)
    if config.start_from:
        try:
            source = checkpoint.load(checkpoint_file(config.start_from), config.module)
        except InputError as error:
            raise InputError(f"start_from needs a trained network: {error}") from None
        return Plan(_with_shape_of(config, source), pins, located, source.network.state_dict())
    return Plan(config, pins, located)


def _with_shape_of(config: Config, source: checkpoint.Checkpoint) -> Config:
    if config.module:
        shape = {"module_options": source.network.config.options}
    else:
        shape = {key: getattr(source.network.config, key) for key in _SHAPE_KEYS}
    return make_config({**config.model_dump(), **shape})


def _refuse_changes(old: Config, new: Config, step: int) -> None:
    def setting(config: Config, key: str) -> Any:
        value = getattr(config, key)
        # The order of the opponents decides which games each one gets.
        return list(value.items()) if key == "opponents" else value

    changes = [
        f"{key} (the run has {getattr(old, key)!r}, not {getattr(new, key)!r})"
        for key in Config.model_fields
        if key not in CHANGEABLE_ON_RESUME and setting(old, key) != setting(new, key)
    ]
    if changes:
        raise InputError(f"a resumed run cannot change {', '.join(changes)}")
    if new.steps != old.steps and new.steps < step:
        raise InputError(f"the run has made {step:,} steps, so steps cannot become {new.steps:,}")
