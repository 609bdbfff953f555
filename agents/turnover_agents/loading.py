"""From a name to an agent."""

import importlib
import os
import re
import tomllib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from turnover_agents.baselines import GreedyAgent, RandomAgent
from turnover_agents.expert import ExpertAgent
from turnover_agents.protocol import Agent
from turnover_agents.user_code import IMPORT_NAME, import_named, refusal
from turnover_env.dealing import MAX_SEED
from turnover_env.errors import InputError, count, one_of, suggestion
from turnover_env.text_files import user_path

BASELINES = ("random", "greedy", "expert")
STRONGEST_NETWORK = "champion"
RUN_AGENT = "agent.safetensors"

_SEARCHERS = {  # named, not imported, since they load numba
    "rollout": ("classic", "RolloutAgent"),
    "ismcts": ("classic", "IsmctsAgent"),
    "search": ("guided", "SearchAgent"),
}
_RULE_PLAYERS: dict[str, Callable[..., Agent]] = {
    "random": RandomAgent,
    "greedy": lambda seed: GreedyAgent(),
    "expert": lambda seed: ExpertAgent(),
}
OPTION_KEY = r"\s*\w+\s*="  # after a comma, this starts an option and not another name
_OPTION_START = re.compile(f",(?={OPTION_KEY})")


def shipped_folder(module_file: str, name: str) -> Path:
    """A data folder: inside the package in a wheel, and at the project's root in a checkout."""
    package = Path(module_file).resolve().parent
    return package / name if (package / name).is_dir() else package.parents[1] / name


def shipped_checkpoints() -> dict[str, Path]:
    """The trained agents that come with the package, by name."""
    files = sorted(shipped_folder(__file__, "checkpoints").glob("*.safetensors"))
    return {file.stem: file for file in files}


def shipped_names() -> list[str]:
    return [*_RULE_PLAYERS, *_SEARCHERS, *shipped_checkpoints()]


def parse_value(text: str) -> Any:
    """A value typed on the command line: TOML if it is, else the text itself."""
    text = text.strip()
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except (tomllib.TOMLDecodeError, RecursionError):
        # As text, Python's spelling of False would count as true.
        return {"True": True, "False": False}.get(text, text)


def split_options(spec: str) -> tuple[str, dict[str, Any]]:
    """`name,key=value,...` as the name and its options. Paths and lists may hold commas."""
    parts = _OPTION_START.split(spec)
    length = next((n for n in range(len(parts), 1, -1) if _exists(",".join(parts[:n]))), 1)
    pairs = (part.split("=", 1) for part in parts[length:])
    return ",".join(parts[:length]), {key.strip(): parse_value(value) for key, value in pairs}


def load_agent(
    name: str | os.PathLike[str],
    *,
    seed: int | None = None,
    deterministic: bool = False,
    **options: Any,
) -> Agent:
    """The agent with a shipped name, in a checkpoint or run folder, or made by `module:factory`.

    Options may also follow the name, as in `quick,deterministic=true`, and then take precedence.
    With `deterministic`, a network plays its likeliest card; otherwise it samples. It runs on the
    CPU, or on the option `device`. The checkpoint of a user's own network needs the option
    `module`, which names the code to import.
    """
    base, typed = split_options(os.fspath(name))
    options = {
        "seed": seed,
        **({"deterministic": deterministic} if deterministic else {}),
        **options,
    }
    options.update(typed)
    if options["seed"] is not None:
        options["seed"] = count("seed", options["seed"], 0, MAX_SEED)
    one_of("deterministic", options.get("deterministic", False), (True, False))
    factory = _factory(base)
    # Any agent may be asked to be deterministic; only some have the choice.
    if "deterministic" in options and refusal(factory, options):
        del options["deterministic"]
    if reason := refusal(factory, options):
        raise InputError(f"agent {base!r} {reason}")
    agent = factory(**options)
    if not callable(getattr(agent, "act", None)):
        raise InputError(f"{base!r} gave a {type(agent).__name__}, which has no act() method")
    return agent


def checkpoint_file(name: str) -> Path:
    """The checkpoint that a shipped name, a file or a run folder stands for."""
    shipped = shipped_checkpoints()
    if name in shipped:
        return shipped[name]
    path = user_path(name) if name.strip() else Path(name)
    if name and _exists(name):
        if path.is_dir() and not (path / RUN_AGENT).is_file():
            raise InputError(f"{name} is not a run folder: it has no {RUN_AGENT}")
        return path / RUN_AGENT if path.is_dir() else path
    if path.suffix == ".safetensors" or len(path.parts) > 1:
        raise InputError(f"no checkpoint or run folder at {name}")
    known = shipped_names()
    if name in known:
        raise InputError(f"{name!r} is not a trained network")
    raise InputError(
        f"unknown agent {name!r}{suggestion(name, known)}. Name one of {', '.join(known)}, "
        "a checkpoint file, a run folder or module:factory, with any options as ,key=value"
    )


def runs_user_code(name: str) -> bool:
    """Whether loading `name` would."""
    base, options = split_options(name)
    return _is_factory(base) or "module" in options


def _is_factory(name: str) -> bool:
    return bool(IMPORT_NAME.fullmatch(name)) and not _exists(name)


def _exists(name: str) -> bool:
    # Unlike pathlib, os.path does not raise on text that cannot be a path.
    return os.path.exists(os.path.expanduser(name))  # noqa: PTH110, PTH111


def _factory(name: str) -> Callable[..., Agent]:
    if name in _RULE_PLAYERS:
        return _RULE_PLAYERS[name]
    if name in _SEARCHERS:
        module, attribute = _SEARCHERS[name]
        return getattr(importlib.import_module(f"turnover_agents.search.{module}"), attribute)
    if _is_factory(name):
        return import_named(name)
    path = checkpoint_file(name)
    from turnover_agents.network_agent import load_network_agent  # loads torch

    return partial(load_network_agent, path)
