"""Configs as people type them: presets, TOML files and `key=value` overrides."""

import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, get_origin

import tomli_w
from pydantic import BaseModel, ValidationError

from turnover_agents.core.checkpoint_files import is_existing_path, shipped_folder
from turnover_agents.core.name_syntax import parse_text, parse_value, split_list
from turnover_env.errors import InputError, suggestion
from turnover_env.size import LIMITS, overridden
from turnover_env.text_files import read_text, user_path
from turnover_train.config.keys import MAX_NESTING, Config

MAX_FILE_BYTES = 1 << 20

# What other trainers call our keys, where the spelling would not lead to them.
_OTHER_NAMES = {
    "network": "module",
    "lr": "learning_rate",
    "total_timesteps": "steps",
    "num_envs": "games",
    "n_envs": "games",
    "num_steps": "horizon",
    "n_steps": "horizon",
    "batch_size": "minibatch",
    "ent_coef": "entropy",
    "vf_coef": "value_weight",
    "clip_range": "clip",
    "clip_coef": "clip",
}


def presets() -> dict[str, Path]:
    """The shipped configs, by name."""
    return {file.stem: file for file in sorted(shipped_folder(__file__, "configs").glob("*.toml"))}


def load_config(source: Config | str | os.PathLike[str], /, **overrides: Any) -> Config:
    """A shipped preset, a TOML file or a `Config`, with some keys replaced.

    A dotted key, such as `opponents.greedy`, replaces that entry of its table and keeps the rest.
    A `module` replaces the built-in network, and so removes the source's `outcome_weight`.
    """
    settings = source.settings() if isinstance(source, Config) else _read(_find(os.fspath(source)))
    preset_keys = source.preset_keys if isinstance(source, Config) else frozenset()
    if isinstance(source, str) and source in presets():
        preset_keys = frozenset(settings)
    if overrides.get("module"):
        settings.pop("outcome_weight", None)
    settings = overridden(settings, {key: overrides[key] for key in LIMITS if key in overrides})
    for key, value in overrides.items():
        settings = _replaced(settings, _key_path(key), value)
    config = make_config(settings)
    config._preset_keys = preset_keys - {_key_path(key)[0] for key in overrides}
    return config


def _key_path(key: str) -> list[str]:
    table, _, entry = key.partition(".")
    if entry and table == "opponents":
        return [table, entry.strip("\"'")]  # an agent's name may have dots
    return (
        key.split(".", MAX_NESTING + 1)
        if table in ("module_options", "algorithm_options")
        else [key]
    )


def _replaced(table: Any, path: list[str], value: Any) -> Any:
    if not path:
        return value
    table = table if isinstance(table, dict) else {}
    return {**table, path[0]: _replaced(table.get(path[0]), path[1:], value)}


def make_config(settings: Mapping[str, Any]) -> Config:
    """A checked config. The error names every key that is wrong."""
    try:
        return Config.model_validate(settings)
    except ValidationError as error:
        raise InputError(explain(error, Config)) from None


def parse_overrides(assignments: Iterable[str]) -> dict[str, Any]:
    """The settings in texts of the form `key=value`."""
    settings: dict[str, Any] = {}
    for assignment in assignments:
        # An opponent's name may contain the sign, and its share cannot.
        split = str.rpartition if assignment.strip().startswith("opponents.") else str.partition
        key, equals, text = (part.strip() for part in split(assignment, "="))
        if not (key and equals):
            raise InputError(f"--set takes key=value, not {assignment!r}")
        value = parse_value(text)
        wanted = Config.model_fields[key].annotation if key in Config.model_fields else None
        # A run folder may be named 2026-01-31, or 1e-3.
        if wanted is str or key in ("algorithm_options.teacher", "algorithm_options.data"):
            value = parse_text(text)
        elif get_origin(wanted) is list and not _is_list_of_texts(value):
            # The shell has taken the quotes out of ["a", "b"].
            listed = parse_text(text)
            value = split_list(listed if is_existing_path(listed) else listed.strip("[]"))
        if isinstance(value, dict) and isinstance(settings.get(key), dict):
            value = settings[key] | value
        settings[key] = value
    return settings


def _is_list_of_texts(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def to_toml(config: Config) -> str:
    """Every key of `config`, as a file that `load_config` reads back."""
    text = tomli_w.dumps(config.model_dump())
    if re.search("[\ud800-\udfff]", text):
        raise InputError("a name in the config is not valid Unicode, so it cannot be stored")
    return text


def _find(source: str) -> Path:
    known = presets()
    if source in known:
        return known[source]
    path = user_path(source)
    if path.is_dir():
        raise InputError(f"{source!r} is a folder, not a config; to continue a run, use --resume")
    if not path.exists():
        raise InputError(
            f"no config {source!r}{suggestion(source, known)}. "
            f"Name a TOML file or one of {', '.join(known)}"
        )
    return path


def _read(path: Path) -> dict[str, Any]:
    text = read_text(path, "config", MAX_FILE_BYTES)
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise InputError(f"{path} nests more than {MAX_NESTING} tables or lists") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None


def explain(error: ValidationError, model: type[BaseModel], *table: str) -> str:
    """A message that names every wrong key of `model`, whose keys are in the config's `table`."""
    return "; ".join(_explain(problem, model, table) for problem in error.errors())


def _explain(problem: Mapping[str, Any], model: type[BaseModel], within: tuple[str, ...]) -> str:
    key = ".".join(map(str, (*within, *problem["loc"])))
    if problem["type"] == "extra_forbidden" and within:
        hint = f"the algorithm's options: {', '.join(model.model_fields) or 'none'}"
        if problem["loc"][0] in Config.model_fields:
            hint = "that key goes at the top level"
        return f"unknown config key {key!r} ({hint})"
    if problem["type"] == "extra_forbidden":
        hint = suggestion(_OTHER_NAMES.get(key, key), Config.model_fields)
        if isinstance(table := problem["input"], dict) and (
            not hint or table.keys() & {*Config.model_fields, *_OTHER_NAMES}
        ):
            hint = f" (settings go at the top level: remove the line [{key}])"
        return f"unknown config key {key!r}{hint}"
    reason = problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
    if isinstance(problem["input"], dict | list) or not key:
        return f"{key} {reason}".lstrip()
    return f"{key} = {problem['input']!r}: {reason}"
