"""Splits a name such as `0.7*search,budget=8+0.3*runs/mine` into its parts.

The separators may also occur within a path, or within a value in brackets or quotes. So a part
ends at the next separator only if it is not the start of an existing path or of such a value.
"""

import re
import tomllib
from itertools import islice
from typing import Any, NamedTuple

from turnover_agents.core.checkpoint_files import is_existing_path
from turnover_env.errors import InputError

MAX_NAME = 20_000  # characters
_WEIGHT = r"\s*((?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*\*"  # before a member of a mixture
_OPTION_KEY = r"\s*\w+\s*="
_NEXT_OPTION = re.compile(f",(?={_OPTION_KEY})")
_NEXT_OPTION_OR_MEMBER = re.compile(rf",(?={_OPTION_KEY})|\+(?={_WEIGHT})")
_MOST_SEPARATORS = 32  # the most that one path or value may contain


class Written(NamedTuple):
    """The name of one agent, and its parts as text."""

    text: str
    source: str
    options: dict[str, str]


def split_agent(text: str) -> Written:
    """The parts of a name that is not a mixture."""
    if len(text) > MAX_NAME:
        raise InputError(f"an agent's name has at most {MAX_NAME:,} characters")
    return _first_agent(text, _NEXT_OPTION)


def split_mixture(text: str) -> list[tuple[str, Written]]:
    """The weight and the parts of each member of a mixture. It is empty for any other name."""
    if not re.match(_WEIGHT, text) or is_existing_path(split_agent(text).source):
        return []
    members = []
    rest = f"+{text}"
    while weight := re.match(rf"\+{_WEIGHT}\s*", rest):
        rest = rest[weight.end() :]
        member = _first_agent(rest, _NEXT_OPTION_OR_MEMBER)
        rest = rest[len(member.text) :]
        stripped = Written(member.text.strip(), member.source.strip(), member.options)
        members.append((weight[1], stripped))
    return members


def split_list(text: str) -> list[str]:
    """The names in a list such as `greedy,search,budget=8`."""
    names = []
    rest = text.lstrip(", ")
    while rest:
        name = _first_agent(rest, re.compile(",")).text
        names.append(name.strip())
        rest = rest[len(name) :].lstrip(", ")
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
    """The agent at the start of `text`: its source, and all options that follow it."""
    end = _end_of_part(text, 0, separator)
    source = text[:end]
    options = {}
    while _NEXT_OPTION.match(text, end):
        start = text.index("=", end) + 1
        key = text[end + 1 : start - 1].strip()
        end = _end_of_part(text, start, separator)
        options[key] = text[start:end]
    return Written(text[:end], source, options)


def _end_of_part(text: str, start: int, separator: re.Pattern[str]) -> int:
    """The index at which the part that begins at `start` ends.

    The part is the longest existing path, or else the shortest whole value in brackets or quotes,
    or else the text up to the next separator.
    """
    ends = [found.start() for found in islice(separator.finditer(text, start), _MOST_SEPARATORS)]
    ends.append(len(text))
    for end in reversed(ends[1:]):
        if is_existing_path(text[start:end].strip()):
            return end
    for end in ends:
        if _is_enclosed_value(text[start:end].strip()):
            return end
    return ends[0]


def _is_enclosed_value(text: str) -> bool:
    """Whether `text` is a whole TOML table, array or quoted string."""
    return text.startswith(("{", "[", '"', "'")) and parse_value(text) != text
