"""What the text formats of records and of positions share: titles, headings and lists of cards."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from turnover_env.cards import parse_card
from turnover_env.errors import InputError
from turnover_env.options import CHOICES, LIMITS, GameOptions, Setup, checked_setup

# The headings of a game's setup, each with its parser.
SETUP_KEYS: dict[str, Callable[[str], Any]] = {
    **{key.replace("_", " "): int for key in LIMITS},
    **dict.fromkeys(CHOICES, str.lower),
}


def single_spaced(text: str) -> str:
    """`text` with single spaces, and without control characters."""
    printable = "".join(c if c.isprintable() else " " for c in text)
    return " ".join(printable.split())


@contextmanager
def at_line(number: int) -> Iterator[None]:
    """Add the line's number to an error in the block."""
    try:
        yield
    except InputError as error:
        raise InputError(f"line {number}: {error}") from None


def plain_lines(text: str) -> Iterator[tuple[int, str]]:
    """Each line's number, and its text with single spaces and without invisible characters."""
    for number, line in enumerate(text.split("\n"), start=1):
        # Pasted text may hold invisible characters, such as a second byte-order mark.
        visible = "".join(c for c in line if unicodedata.category(c) != "Cf")
        yield number, single_spaced(visible)


def check_title(line: str, kind: str, newest: int) -> None:
    """Check that `line` is the title of a "record" or "position" of a version up to `newest`."""
    title = re.fullmatch(rf"Turnover Bridge {kind} (\d{{1,9}})", line, re.IGNORECASE)
    if not title:
        raise InputError(f"a game {kind} starts with 'Turnover Bridge {kind} 1'")
    if not 1 <= int(title[1]) <= newest:
        raise InputError(
            f"the {kind} has format version {title[1]}, and this release reads "
            f"versions 1 to {newest}: upgrade turnover-bridge"
        )


def words(text: str) -> list[str]:
    """The parts of `text` between spaces, commas and semicolons."""
    return [word for word in re.split(r"[\s,;]+", text) if word]


def parse_cards(text: str) -> list[int]:
    """The numbers of the cards that `text` lists."""
    return [parse_card(word) for word in words(text)]


def split_at(line: str, separator: str) -> tuple[str, str]:
    """What stands before and after the first `separator` in `line`, without outer spaces."""
    before, _, after = line.partition(separator)
    return before.strip(), after.strip()


def pair(text: str) -> tuple[int, int]:
    """Two whole numbers, written as in `85 70` or `85-70`."""
    found = re.fullmatch(r"(\d{1,9})[ ,;:\u2013-]+(\d{1,9})", text)
    if not found:
        raise ValueError(text)
    return int(found[1]), int(found[2])


def heading_value(key: str, text: str, parse: Callable[[str], Any]) -> Any:
    """`parse(text)`, with an error that says what the heading `key` takes."""
    kinds = {int: "a whole number", float: "a number such as 2.5", pair: "two whole numbers"}
    try:
        value = parse(text)
    except ValueError:
        if parse not in kinds:
            raise
        raise InputError(f"{key} must be {kinds[parse]}, not {text[:40]!r}") from None
    if key in ("episode", "target", "stake", *CHOICES):
        GameOptions(**{key: value})  # checks the value here, so that the error names its line
    return value


def setup_from(facts: Mapping[str, Any], lines: Mapping[Any, int]) -> Setup:
    """The setup that the headings `facts` give. `lines` has the line of each heading."""
    given = [key for key in SETUP_KEYS if key in facts]
    try:
        return checked_setup({key.replace(" ", "_"): facts[key] for key in given})
    except InputError as error:
        numbers = sorted(lines[key] for key in given if key not in CHOICES)
        label = "lines" if len(numbers) > 1 else "line"
        raise InputError(f"{label} {', '.join(map(str, numbers))}: {error}") from None
