"""Lets a config hold classes and agents from Python, under names that a file can store."""

import os
from collections.abc import Callable, Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, WrapValidator

from turnover_agents.core.names import object_name
from turnover_agents.core.user_code import ObjectName, code_name


def _keep_object(value: Any, as_text: Callable[[Any], str]) -> str:
    """pydantic's own check of a string would return the text without its object."""
    return value if isinstance(value, ObjectName) else as_text(value)


AgentName = Annotated[str, WrapValidator(_keep_object)]
CodeName = Annotated[AgentName, BeforeValidator(code_name)]  # text, a class or a function


def name_opponents(settings: Any) -> Any:
    """`settings` with a name for each object among the opponents. One object gets one name."""
    if not isinstance(settings, Mapping):
        return settings
    kinds: dict[str, Any] = {"opponents": Mapping, "eval_opponents": list | tuple}
    groups = {k: settings[k] for k, kind in kinds.items() if isinstance(settings.get(k), kind)}
    agents = [agent for group in groups.values() for agent in group]
    names = {id(agent.target): agent for agent in agents if isinstance(agent, ObjectName)}

    def name(agent: Any) -> Any:
        if isinstance(agent, type):
            raise ValueError(f"the opponent {agent.__name__} is a class: pass an instance of it")
        if not (callable(agent) or hasattr(agent, "act")):
            return os.fspath(agent) if isinstance(agent, os.PathLike) else agent
        return names.setdefault(id(agent), object_name(agent, names.values()))

    return dict(settings) | {
        key: {name(a): group[a] for a in group} if key == "opponents" else list(map(name, group))
        for key, group in groups.items()
    }
