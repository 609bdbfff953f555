"""The text format of a position that a person types. docs/analysis.md describes it."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from turnover_env.cards import SUIT_NAMES, parse_card
from turnover_env.errors import InputError, suggestion
from turnover_env.options import GameOptions, Setup
from turnover_env.records import spelling
from turnover_env.records.typed_position import Side, TypedPosition
from turnover_env.rules import suit_of

FORMAT_VERSION = 2  # version 2 has headings for the rules
_ANY_TITLE = re.compile(r"turnover bridge position\b", re.IGNORECASE)
_STAR_BEFORE_CARD = re.compile(r"(?<![^\s,;])\*([^\s,;*]+)")  # only at the start of a word


def _marked_cards(text: str) -> list[tuple[int, bool]]:
    """Each card, and whether it has the `*` of a card that covers another: `KH*` or `*KH`."""
    # Each star is moved to the end of its card, where it also ends the word.
    text = _STAR_BEFORE_CARD.sub(r"\1*", text)
    text = re.sub(r" ?\*", "* ", text)
    words = spelling.words(text)
    return [(parse_card(word.removesuffix("*")), word.endswith("*")) for word in words]


def _suits(text: str) -> list[int]:
    return [_suit(word) for word in spelling.words(text)]


def _suit(word: str) -> int:
    """The suit that `word` names, as in `clubs`, `club`, `C` or `♣`."""
    for suit, name in enumerate(SUIT_NAMES):
        if word.lower() in (name, name[:-1]):
            return suit
    try:
        return suit_of(parse_card(f"2{word}"))
    except InputError:
        raise InputError(f"{word[:20]!r} is not a suit: write clubs, C or ♣") from None


def _is_me(text: str) -> bool:
    if text.lower() not in ("me", "opponent"):
        raise InputError(f"dealer must be 'me' or 'opponent', not {text[:40]!r}")
    return text.lower() == "me"


# The headings, each with its parser. A list may continue on the following lines.
_LIST_HEADINGS: dict[str, Callable[[str], list[Any]]] = {
    "hand": spelling.parse_cards,
    "row": _marked_cards,
    "opponent row": _marked_cards,
    "led": _marked_cards,
    "played": spelling.parse_cards,
    "unseen": spelling.parse_cards,
    "voids": _suits,
    "opponent voids": _suits,
}
_HEADINGS: dict[str, Callable[[str], Any]] = {
    **_LIST_HEADINGS,
    "opponent hand": int,
    "tricks": spelling.pair,
    "scores": spelling.pair,
    "target": int,
    "dealer": _is_me,
    **spelling.SETUP_KEYS,
}


def is_position(text: str) -> bool:
    """Whether the first line of `text` that is not a note is the title of a position."""
    for _, line in spelling.plain_lines(text):
        content, _note = spelling.split_at(line, "#")
        if content:
            return bool(_ANY_TITLE.match(content))
    return False


def parse_position(text: str) -> tuple[np.ndarray, Setup]:
    """The observation, float32 (D,), of the player who is to move in `text`, and the game's setup.

    The text does not give the order of the earlier plays, so the observation has an arbitrary one.

    Raises:
        ValueError: The text is no possible position. The message names the line or the card.
    """
    reader = _Reader()
    for number, line in spelling.plain_lines(text):
        with spelling.at_line(number):
            reader.read(line, number)
    position = reader.position()
    return position.observation(), position.setup


class _Reader:
    """Collects the headings of a position, one line at a time."""

    def __init__(self) -> None:
        self._has_title = False
        self._values: dict[str, Any] = {}  # by heading
        self._line_numbers: dict[str, int] = {}  # by heading
        self._last_heading = ""

    def read(self, line: str, number: int) -> None:
        line, _ = spelling.split_at(line, "#")
        if not line:
            return
        if not self._has_title:
            spelling.check_title(line, "position", FORMAT_VERSION)
            self._has_title = True
        elif ":" not in line and self._last_heading in _LIST_HEADINGS:
            parse = _LIST_HEADINGS[self._last_heading]
            self._values[self._last_heading] += parse(line)
        else:
            self._read_heading(line, number)

    def position(self) -> TypedPosition:
        """The position that the lines describe."""
        values = self._values
        required = "hand", "row", "opponent row", "opponent hand"
        missing = [key for key in required if key not in values]
        if missing:
            raise InputError(f"it needs a line '{missing[0].capitalize()}:'")
        leads = values.get("led", [])
        if len(leads) > 1:
            raise InputError(f"one card is led, not {len(leads)}")
        led, led_covers = leads[0] if leads else (None, False)
        tricks, opponent_tricks = values.get("tricks", (0, 0))
        scores = values.get("scores")
        if scores is None and "target" in values:
            scores = 0, 0
        return TypedPosition(
            hand=tuple(values["hand"]),
            own=self._side("row", "voids", len(values["hand"]), tricks),
            opponent=self._side(
                "opponent row", "opponent voids", values["opponent hand"], opponent_tricks
            ),
            led=led,
            led_covers=led_covers,
            played=values.get("played"),
            unseen=values.get("unseen"),
            is_dealer=values.get("dealer"),
            scores=scores,
            target=values.get("target", GameOptions.target),
            setup=spelling.setup_from(values, self._line_numbers),
        )

    def _side(self, row_heading: str, voids_heading: str, hand_size: int, tricks: int) -> Side:
        row = self._values[row_heading]
        return Side(
            row=tuple(card for card, _ in row),
            covering=frozenset(card for card, covers in row if covers),
            hand_size=hand_size,
            voids=frozenset(self._values.get(voids_heading, ())),
            tricks=tricks,
        )

    def _read_heading(self, line: str, number: int) -> None:
        key, value = spelling.split_at(line, ":")
        key = re.sub(r"['\u2019]s\b", "", key.lower())  # "Opponent's row" means "opponent row"
        if key not in _HEADINGS:
            raise InputError(f"{key[:40]!r} is not a heading{suggestion(key[:40], _HEADINGS)}")
        if key in self._values:
            raise InputError(f"{key} is given twice")
        self._values[key] = spelling.heading_value(key, value, _HEADINGS[key])
        self._line_numbers[key] = number
        self._last_heading = key
