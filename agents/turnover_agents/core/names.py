"""Parses agent names (shipped names, files and `module:factory`) and their options."""

import os
import re
import tomllib
from collections.abc import Container
from itertools import count
from pathlib import Path
from typing import Any

from turnover_agents.core.user_code import IMPORT_NAME, ObjectName
from turnover_env.errors import InputError, suggestion
from turnover_env.text_files import user_path

BASELINES = ("random", "greedy", "expert")
SEARCHERS = ("rollout", "ismcts", "search")
STRONGEST_NETWORK = "champion"
LLM, NASH = "llm", "nash"
RUN_AGENT = "agent.safetensors"

OPTION_KEY = r"\s*\w+\s*="  # after a comma, this starts an option and not another name
_OPTION_START = re.compile(f",(?={OPTION_KEY})")
_WEIGHT = r"\s*((?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*\*"  # before a member of a mixture
_OBJECT_NAME = re.compile(r"<\w+( \d+)?>")


def shipped_folder(module_file: str, name: str) -> Path:
    """A data folder: inside the package in a wheel, and at the project's root in a checkout.

    `module_file` is the path of a module that lies one folder below its package.
    """
    package = Path(module_file).resolve().parents[1]
    return package / name if (package / name).is_dir() else package.parents[1] / name


def numbered_checkpoints() -> dict[str, Path]:
    """The shipped networks, by names such as `champion-1`. A name's weights never change."""
    files = shipped_folder(__file__, "checkpoints").glob("*-*.safetensors")
    return {file.stem: file for file in sorted(files, key=lambda file: split_number(file.stem))}


def split_number(name: str) -> tuple[str, int]:
    """`("champion", 1)` for `"champion-1"`."""
    family, _, number = name.rpartition("-")
    return family, int(number)


def shipped_checkpoints() -> dict[str, Path]:
    """The shipped networks by every name. A name without a number is the one with the highest."""
    numbered = numbered_checkpoints()
    return {split_number(name)[0]: file for name, file in numbered.items()} | numbered


def shipped_names() -> list[str]:
    return [*BASELINES, *SEARCHERS, NASH, *shipped_checkpoints()]


def distinct_names() -> list[str]:
    """One name for each shipped player of the full game. The latest networks have no number."""
    shortest = {file: name for name, file in reversed(shipped_checkpoints().items())}
    return [*BASELINES, *SEARCHERS, *sorted(shortest.values())]


def object_name(agent: object, taken: Container[str]) -> ObjectName:
    """A name for an agent object: `<ItsClass>`, or `<ItsClass 2>` and so on if that is `taken`."""
    texts = (f"<{type(agent).__name__}{f' {n}' if n > 1 else ''}>" for n in count(1))
    return ObjectName(next(text for text in texts if text not in taken), agent)


def parse_value(text: str) -> Any:
    """Parse a command-line value as TOML. Text that is not valid TOML stays a string."""
    text = text.strip()
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except (tomllib.TOMLDecodeError, RecursionError):
        # Accept Python's spelling too, because the string "False" would be truthy.
        return {"True": True, "False": False}.get(text, text)


def split_options(spec: str) -> tuple[str, dict[str, Any]]:
    """Split `name,key=value,...` into the name and options. Paths and lists may hold commas."""
    parts = _OPTION_START.split(spec)
    length = next((n for n in range(len(parts), 1, -1) if _exists(",".join(parts[:n]))), 1)
    pairs = (part.split("=", 1) for part in parts[length:])
    return ",".join(parts[:length]), {key.strip(): parse_value(value) for key, value in pairs}


def mixture_members(name: str) -> list[tuple[str, str]]:
    """The weights and names in a mixture such as `0.7*expert+0.3*quick`; none for another name."""
    if not re.match(_WEIGHT, name) or _exists(name):
        return []
    parts = re.split(rf"(?:^|\+){_WEIGHT}", name)[1:]
    return list(zip(parts[::2], map(str.strip, parts[1::2]), strict=True))


def normalized(name: str) -> str:
    """`name` with its shipped names and their option keys in lower case. Paths keep their case."""
    base, *options = _OPTION_START.split(name)
    if base.lower() not in shipped_names():
        return name
    pairs = (option.partition("=") for option in options)
    known = {*shipped_checkpoints(), "true", "false", "margin", "stake", "match"}
    lowered = (f"{k.lower()}={v.lower() if v.lower().strip() in known else v}" for k, _, v in pairs)
    return ",".join([base.lower(), *lowered])


def checkpoint_file(name: str) -> Path:
    """The checkpoint file that a shipped name, a file or a run folder refers to."""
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
    if _OBJECT_NAME.fullmatch(name):
        raise InputError(
            f"agent {name!r} was a Python object, which no file stores: "
            "call train from Python again, with that object in the config"
        )
    known = shipped_names()
    if name in known or name == LLM or mixture_members(name):
        raise InputError(f"{name!r} is not a trained network")
    raise InputError(
        f"unknown agent {name!r}{suggestion(name, known)}. Name one of {', '.join(known)}, "
        "a checkpoint file, a run folder or module:factory, with any options as ,key=value"
    )


def code_names(name: str) -> list[str]:
    """What the agent `name` makes this process trust: code that it imports, or a server."""
    if members := mixture_members(name):
        return [code for _, member in members for code in code_names(member)]
    base, options = split_options(name)
    if base == LLM:
        return [name]
    return [base] * is_factory(base) + [str(options[key]) for key in options if key == "module"]


def is_factory(name: str) -> bool:
    return bool(IMPORT_NAME.fullmatch(name)) and not _exists(name)


def _exists(name: str) -> bool:
    # Unlike pathlib, os.path does not raise on text that cannot be a path.
    return os.path.exists(os.path.expanduser(name))  # noqa: PTH110, PTH111
