"""Splits a name such as `0.7*search,budget=8+0.3*runs/mine` into its parts.

A path may contain the separators, and so may a value in brackets or quotes. So a part extends as
far as an existing path does, or such a value.
"""

import re
import tomllib
from itertools import chain, islice
from typing import Any, NamedTuple

from turnover_agents.core.checkpoint_files import is_existing_path
from turnover_env.errors import InputError

MAX_NAME = 20_000  # characters
_WEIGHT = r"\s*((?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*\*"  # before a member of a mixture
_OPTION_KEY = r"\s*\w+\s*="
_NEXT_OPTION = re.compile(f",(?={_OPTION_KEY})")
_NEXT_OPTION_OR_MEMBER = re.compile(rf",(?={_OPTION_KEY})|\+(?={_WEIGHT})")
_MOST_SEPARATORS = 32  # within one path


class Written(NamedTuple):
    """One agent, as text."""

    text: str
    source: str
    options: dict[str, str]


def split_agent(text: str) -> Written:
    """The parts of a name that is no mixture."""
    if len(text) > MAX_NAME:
        raise InputError(f"an agent's name has at most {MAX_NAME:,} characters")
    return _first_agent(text, _NEXT_OPTION)


def split_mixture(text: str) -> list[tuple[str, Written]]:
    """The weight and the parts of each member of a mixture. Another name has no members."""
    if not re.match(_WEIGHT, text) or is_existing_path(split_agent(text).source):
        return []
    members, rest = [], f"+{text}"
    while weight := re.match(rf"\+{_WEIGHT}\s*", rest):
        rest = rest[weight.end() :]
        member = _first_agent(rest, _NEXT_OPTION_OR_MEMBER)
        rest = rest[len(member.text) :]
        members.append(
            (weight[1], Written(member.text.strip(), member.source.strip(), member.options))
        )
    return members


def split_list(text: str) -> list[str]:
    """The names in a list such as `greedy,search,budget=8`."""
    names, rest = [], text
    while rest := rest.lstrip(", "):
        name = _first_agent(rest, re.compile(",")).text
        names.append(name.strip())
        rest = rest[len(name) :]
    return names


def parse_value(text: str) -> Any:
    """Parse a command-line value as TOML. Text that is not valid TOML stays a string."""
    text = text.strip()
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except (tomllib.TOMLDecodeError, RecursionError):
        # Accept Python's spelling too, because the string "False" would be truthy.
        return {"True": True, "False": False}.get(text, text)


def parse_text(text: str) -> str:
    """A command-line value that is always text, such as a folder named 1e-3. It may be quoted."""
    text = text.strip()
    value = parse_value(text)
    return value if isinstance(value, str) and not is_existing_path(text) else text


def _first_agent(text: str, separator: re.Pattern[str]) -> Written:
    end = _end_of_part(text, 0, separator)
    source, options = text[:end], {}
    while _NEXT_OPTION.match(text, end):
        start = text.index("=", end) + 1
        key = text[end + 1 : start - 1].strip()
        end = _end_of_part(text, start, separator)
        options[key] = text[start:end]
    return Written(text[:end], source, options)


def _end_of_part(text: str, start: int, separator: re.Pattern[str]) -> int:
    """The next separator after `start`, or a later one that ends a path or a TOML value."""
    ends = [found.start() for found in islice(separator.finditer(text, start), _MOST_SEPARATORS)]
    first, *later = [*ends, len(text)]
    paths = (end for end in reversed(later) if is_existing_path(text[start:end].strip()))
    values = (end for end in (first, *later) if _is_enclosed_value(text[start:end].strip()))
    return next(chain(paths, values), first)


def _is_enclosed_value(text: str) -> bool:
    """Whether `text` is a whole TOML table, array or quoted string."""
    return text.startswith(("{", "[", '"', "'")) and parse_value(text) != text
