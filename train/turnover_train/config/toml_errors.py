"""What to change in a config file that is not valid TOML."""

import re
import tomllib

import tomli_w

from turnover_train.config.keys import Config

_SETTING = re.compile(r"\s*([\w.-]+)\s*(=|:|\s)\s*(.*?)\s*(\s#.*)?")
_QUOTES = "\"'“”‘’"  # noqa: RUF001


def explain_syntax(text: str, error: tomllib.TOMLDecodeError) -> str:
    """The end of a message about `text`: the line at fault, and what to write there if known."""
    place, lines = re.search(r"at line (\d+)", str(error)), text.rstrip().split("\n")
    number = min(int(place[1]), len(lines)) if place else len(lines)
    line = lines[number - 1][:200]
    remedy = None
    if setting := _SETTING.fullmatch(line):
        key, sign, value, _ = setting.groups()
        if "overwrite" in str(error):
            remedy = f"{key} is set twice, so remove one"
        elif not _is_valid(line):
            remedy = _remedy(key, value, knows_key=sign == "=" or key in Config.model_fields)
    return f" at line {number}, {line.strip()!r}: {remedy or error}"


def _is_valid(line: str) -> bool:
    try:
        tomllib.loads(line)
    except (tomllib.TOMLDecodeError, RecursionError):
        return False
    return True


def _remedy(key: str, value: str, *, knows_key: bool) -> str | None:
    if not knows_key:
        return "write each setting as key = value, and start a comment with #"
    if value.lower() in ("", "none", "null"):
        return f"give {key} a value, or leave the line out for its default"
    if value.lower() in ("true", "false"):
        value = value.lower()
    elif re.fullmatch(r"[-+]?[\d.,_ ]+(e[-+]?\d+)?", value) and not _is_valid(f"x = {value}"):
        return f"write {key} as a number such as 0.5, 3e-4 or 1_000_000"
    elif value.startswith("{"):
        return f'write {key} as a table such as {{ name = 0.5, "other name" = "text" }}'
    elif value.startswith("["):
        return f'write {key} as a list such as ["greedy", "expert"]'
    elif not _is_valid(f"x = {value}"):
        value = tomli_w.dumps({"x": value.strip(_QUOTES)}).removeprefix("x = ").rstrip()
    return f"write {key} = {value}"
