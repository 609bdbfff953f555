"""Reads and writes configs: presets, TOML files and `key=value` overrides."""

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
from turnover_env.options import LIMITS, overridden
from turnover_env.text_files import read_text, user_path
from turnover_train.config.keys import MAX_NESTING, Config

MAX_FILE_BYTES = 1 << 20

# Other libraries' names for our keys. They are too different for a spelling suggestion to work.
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
# These options name an agent or a file, so they are always read as text.
_TEXT_OPTIONS = "algorithm_options.teacher", "algorithm_options.data"


def presets() -> dict[str, Path]:
    """The shipped configs, by name."""
    files = shipped_folder(__file__, "configs").glob("*.toml")
    return {file.stem: file for file in sorted(files)}


def load_config(source: Config | str | os.PathLike[str], /, **overrides: Any) -> Config:
    """A shipped preset, a TOML file or a `Config`, with some keys replaced.

    A dotted key, such as `opponents.greedy`, replaces that entry of its table and keeps the rest.
    A `module` replaces the built-in network, and so removes the source's `outcome_weight`.
    """
    if isinstance(source, Config):
        settings = source.settings()
        preset_keys = source.preset_keys
    else:
        settings = _read_toml(_find_file(os.fspath(source)))
        is_preset = isinstance(source, str) and source in presets()
        preset_keys = frozenset(settings) if is_preset else frozenset()
    if overrides.get("module"):
        settings.pop("outcome_weight", None)
    layout = {key: overrides[key] for key in LIMITS if key in overrides}
    settings = overridden(settings, layout)
    for key, value in overrides.items():
        settings = _replaced(settings, _key_path(key), value)
    config = make_config(settings)
    config._preset_keys = preset_keys - {_key_path(key)[0] for key in overrides}
    return config


def _key_path(key: str) -> list[str]:
    """The parts of a dotted `key`. Only a key that names an entry of a table is split."""
    table, _, entry = key.partition(".")
    if entry and table == "opponents":
        return [table, entry.strip("\"'")]  # an agent's name may itself contain dots
    if table in ("module_options", "algorithm_options"):
        # The limit keeps `_replaced` from recursing too deeply before the nesting is refused.
        return key.split(".", MAX_NESTING + 1)
    return [key]


def _replaced(table: Any, path: list[str], value: Any) -> Any:
    """A copy of the nested `table`, with `value` at `path`."""
    if not path:
        return value
    if not isinstance(table, dict):
        table = {}
    key, *rest = path
    return {**table, key: _replaced(table.get(key), rest, value)}


def make_config(settings: Mapping[str, Any]) -> Config:
    """A checked config. The error names every key that is wrong."""
    try:
        return Config.model_validate(settings)
    except ValidationError as error:
        raise InputError(explain(error, Config)) from None


def parse_overrides(assignments: Iterable[str]) -> dict[str, Any]:
    """The settings that strings of the form `key=value` give."""
    settings: dict[str, Any] = {}
    for assignment in assignments:
        key, text = _split_assignment(assignment)
        value = _parse_setting(key, text)
        if isinstance(value, dict) and isinstance(settings.get(key), dict):
            value = settings[key] | value
        settings[key] = value
    return settings


def _split_assignment(assignment: str) -> tuple[str, str]:
    """The key in `key=value`, and the text of the value."""
    if assignment.strip().startswith("opponents."):
        # An opponent's name may contain an equals sign, but its share cannot.
        key, equals, text = assignment.rpartition("=")
    else:
        key, equals, text = assignment.partition("=")
    if not (key.strip() and equals):
        raise InputError(f"--set takes key=value, not {assignment!r}")
    return key.strip(), text.strip()


def _parse_setting(key: str, text: str) -> Any:
    """The value that `text` stands for, given the type of `key`."""
    value = parse_value(text)
    key_type = Config.model_fields[key].annotation if key in Config.model_fields else None
    if key_type is str or key in _TEXT_OPTIONS:
        # A folder named 2026-01-31 or 1e-3 must not become a date or a number.
        return parse_text(text)
    if get_origin(key_type) is list and not _is_list_of_texts(value):
        # A shell removes the quotes from ["a", "b"], which leaves text that is not TOML.
        names = parse_text(text)
        return split_list(names if is_existing_path(names) else names.strip("[]"))
    return value


def _is_list_of_texts(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def to_toml(config: Config) -> str:
    """Every key of `config`, as a file that `load_config` reads back."""
    text = tomli_w.dumps(config.model_dump())
    # Python decodes the invalid bytes of a file name to surrogates, which UTF-8 cannot encode.
    if re.search("[\ud800-\udfff]", text):
        raise InputError("a name in the config is not valid Unicode, so it cannot be stored")
    return text


def _find_file(source: str) -> Path:
    """The file of the preset named `source`, or else the file at that path."""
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


def _read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path, "config", MAX_FILE_BYTES)
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise InputError(f"{path} nests more than {MAX_NESTING} tables or lists") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None


def explain(error: ValidationError, model: type[BaseModel], table: str = "") -> str:
    """A message that names every wrong key of `model`.

    `table` is the config's table that holds those keys, or "" if they are at the top level.
    """
    return "; ".join(_explain_problem(problem, model, table) for problem in error.errors())


def _explain_problem(problem: Mapping[str, Any], model: type[BaseModel], table: str) -> str:
    path = [table, *problem["loc"]] if table else problem["loc"]
    key = ".".join(map(str, path))
    value = problem["input"]
    if problem["type"] == "extra_forbidden":
        hint = _option_hint(problem["loc"][0], model) if table else _key_hint(key, value)
        return f"unknown config key {key!r}{hint}"
    reason = problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
    if not key:  # a check that involves several keys
        return reason
    if isinstance(value, dict | list):  # too long to repeat
        return f"{key} {reason}"
    return f"{key} = {value!r}: {reason}"


def _option_hint(name: str, options: type[BaseModel]) -> str:
    """Advice, in parentheses, for a `name` that is not among an algorithm's `options`."""
    if name in Config.model_fields:
        return " (that key goes at the top level)"
    names = ", ".join(options.model_fields) or "none"
    return f" (the algorithm's options: {names})"


def _key_hint(key: str, value: Any) -> str:
    """Advice, in parentheses, for an unknown `key` at the top level. It may be empty."""
    spelling_hint = suggestion(_OTHER_NAMES.get(key, key), Config.model_fields)
    if isinstance(value, dict):
        # This is probably a section heading, such as [ppo], with ordinary settings under it.
        holds_settings = value.keys() & {*Config.model_fields, *_OTHER_NAMES}
        if holds_settings or not spelling_hint:
            return f" (settings go at the top level: remove the line [{key}])"
    return spelling_hint
