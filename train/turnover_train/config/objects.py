"""Lets a config be given classes and agents from Python, under names that a file can store."""

import os
from collections.abc import Mapping
from itertools import count
from typing import Any

from turnover_agents.core.agent_spec import name_text
from turnover_agents.core.user_code import code_name

_CODE_KEYS = "module", "algorithm"


def name_objects(settings: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """`settings` with names in place of objects and paths, and the objects by those names."""
    objects: dict[str, Any] = {}

    def path_name(value: Any) -> Any:
        return name_text(value) if isinstance(value, os.PathLike) else value

    def agent_name(agent: Any) -> Any:
        if isinstance(agent, type):
            raise ValueError(f"the opponent {agent.__name__} is a class: pass an instance of it")
        if not (callable(agent) or hasattr(agent, "act")):
            return path_name(agent)
        kind = type(agent).__name__
        names = (f"<{kind} {number}>" if number > 1 else f"<{kind}>" for number in count(1))
        # One object gets one name.
        return next(name for name in names if objects.setdefault(name, agent) is agent)

    named = {key: path_name(value) for key, value in settings.items()}
    for key in _CODE_KEYS:
        if callable(code := named.get(key)):
            named[key] = code_name(code)
            objects[named[key]] = code
    if isinstance(opponents := named.get("opponents"), Mapping):
        named["opponents"] = {agent_name(agent): share for agent, share in opponents.items()}
    if isinstance(opponents := named.get("eval_opponents"), list | tuple):
        named["eval_opponents"] = list(map(agent_name, opponents))
    if isinstance(options := named.get("algorithm_options"), Mapping):
        if any(callable(value) or hasattr(value, "act") for value in options.values()):
            raise ValueError(
                "algorithm_options takes an agent only by name: save a module with save_agent, and "
                "name a class as module:Class"
            )
        named["algorithm_options"] = {key: path_name(value) for key, value in options.items()}
    return named, objects


def with_objects(settings: Mapping[str, Any], objects: Mapping[str, Any]) -> dict[str, Any]:
    """The reverse of `name_objects`, for the settings of a checked config."""
    return {
        **settings,
        **{key: objects.get(settings[key], settings[key]) for key in _CODE_KEYS},
        "opponents": {objects.get(name, name): s for name, s in settings["opponents"].items()},
        "eval_opponents": [objects.get(name, name) for name in settings["eval_opponents"]],
    }
