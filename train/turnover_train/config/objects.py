"""Gives names to the classes and agents that a config receives from Python.

A config's keys hold only the names, so that it can be written to a file. The objects are kept
beside them.
"""

import os
from collections.abc import Mapping
from typing import Any

from turnover_agents.core.agent_spec import name_text
from turnover_agents.core.user_code import code_name

_CODE_KEYS = "module", "algorithm"


def name_objects(settings: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """`settings` with names in place of objects and paths, and the objects by those names."""
    objects: dict[str, Any] = {}
    named = {key: _path_as_text(value) for key, value in settings.items()}
    for key in _CODE_KEYS:
        code = named.get(key)
        if callable(code):
            named[key] = code_name(code)
            objects[named[key]] = code

    opponents = named.get("opponents")
    if isinstance(opponents, Mapping):
        named["opponents"] = {
            _name_agent(agent, objects): share for agent, share in opponents.items()
        }
    eval_opponents = named.get("eval_opponents")
    if isinstance(eval_opponents, list | tuple):
        named["eval_opponents"] = [_name_agent(agent, objects) for agent in eval_opponents]

    options = named.get("algorithm_options")
    if isinstance(options, Mapping):
        if any(_is_agent(value) for value in options.values()):
            raise ValueError(
                "algorithm_options takes an agent only by name: save a module with save_agent, and "
                "name a class as module:Class"
            )
        named["algorithm_options"] = {key: _path_as_text(value) for key, value in options.items()}
    return named, objects


def with_objects(settings: Mapping[str, Any], objects: Mapping[str, Any]) -> dict[str, Any]:
    """The reverse of `name_objects`, for the settings of a checked config."""

    def object_of(name: str) -> Any:
        return objects.get(name, name)

    return {
        **settings,
        **{key: object_of(settings[key]) for key in _CODE_KEYS},
        "opponents": {object_of(name): share for name, share in settings["opponents"].items()},
        "eval_opponents": [object_of(name) for name in settings["eval_opponents"]],
    }


def _path_as_text(value: Any) -> Any:
    return name_text(value) if isinstance(value, os.PathLike) else value


def _is_agent(value: Any) -> bool:
    return callable(value) or hasattr(value, "act")


def _name_agent(agent: Any, objects: dict[str, Any]) -> Any:
    """The name of an opponent. If it is an object, this also adds it to `objects`.

    The objects of one class are named `<Class>`, `<Class 2>` and so on. An object that is given
    twice keeps its first name.
    """
    if isinstance(agent, type):
        raise ValueError(f"the opponent {agent.__name__} is a class: pass an instance of it")
    if not _is_agent(agent):
        return _path_as_text(agent)
    class_name = type(agent).__name__
    name = f"<{class_name}>"
    number = 1
    while name in objects and objects[name] is not agent:
        number += 1
        name = f"<{class_name} {number}>"
    objects[name] = agent
    return name
