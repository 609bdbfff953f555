"""The text format of a position that a person types. docs/analysis.md describes it."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from turnover_env.cards import SUIT_NAMES, parse_card
from turnover_env.errors import InputError, suggestion
from turnover_env.records import spelling
from turnover_env.records.typed_position import Side, TypedPosition
from turnover_env.rules import suit_of
from turnover_env.size import Size

FORMAT_VERSION = 2  # adds the rules
_ANY_TITLE = re.compile(r"turnover bridge position\b", re.IGNORECASE)


def _marked_cards(text: str) -> list[tuple[int, bool]]:
    """Each card, and whether it has the `*` of a card that covers another: `KH*` or `*KH`."""
    text = re.sub(r"(?<![^\s,;])\*([^\s,;*]+)", r"\1*", text)
    words = spelling.words(re.sub(r" ?\*", "* ", text))
    return [(parse_card(word.removesuffix("*")), word.endswith("*")) for word in words]


def _suits(text: str) -> list[int]:
    return [_suit(word) for word in spelling.words(text)]


def _suit(word: str) -> int:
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


_LISTS: dict[str, Callable[[str], list[Any]]] = {
    "hand": spelling.parse_cards, "row": _marked_cards, "opponent row": _marked_cards,
    "led": _marked_cards, "played": spelling.parse_cards, "unseen": spelling.parse_cards,
    "voids": _suits, "opponent voids": _suits,
}  # fmt: skip
_VALUES: dict[str, Callable[[str], Any]] = {
    "opponent hand": int, "tricks": spelling.pair, "scores": spelling.pair, "target": int,
    "dealer": _is_me, **spelling.SIZE_KEYS,
}  # fmt: skip


def is_position(text: str) -> bool:
    """Whether the first line of `text` that is not a note is the title of a position."""
    lines = (line.partition("#")[0] for _, line in spelling.plain_lines(text))
    return bool(_ANY_TITLE.match(next(filter(None, lines), "")))


def parse_position(text: str) -> tuple[np.ndarray, Size]:
    """The observation, float32 (D,), of the player who is to move in `text`, and the game's size.

    The text does not give the order of the earlier plays, so the observation has an arbitrary one.

    Raises:
        ValueError: The text is no possible position. The message names the line or the card.
    """
    reader = _Reader()
    for number, line in spelling.plain_lines(text):
        with spelling.at_line(number):
            reader.read(line, number)
    position = reader.position()
    return position.observation(), position.size


class _Reader:
    def __init__(self) -> None:
        self._titled = False
        self._facts: dict[str, Any] = {}
        self._key = ""  # the latest heading
        self._lines: dict[str, int] = {}  # by heading

    def read(self, line: str, number: int) -> None:
        if not (line := line.partition("#")[0].strip()):
            return
        if not self._titled:
            spelling.check_title(line, "position", FORMAT_VERSION)
            self._titled = True
        elif ":" in line or self._key not in _LISTS:
            self._heading(line)
            self._lines[self._key] = number
        else:
            self._facts[self._key] += _LISTS[self._key](line)

    def position(self) -> TypedPosition:
        facts = self._facts
        for key in "hand", "row", "opponent row", "opponent hand":
            if key not in facts:
                raise InputError(f"it needs a line '{key.capitalize()}:'")
        if len(led := facts.get("led", [])) > 1:
            raise InputError(f"one card is led, not {len(led)}")
        tricks = facts.get("tricks", (0, 0))
        own, opponent = (
            Side(
                row=tuple(card for card, _ in facts[f"{whose}row"]),
                covering=frozenset(card for card, covers in facts[f"{whose}row"] if covers),
                hand_size=hand_size,
                voids=frozenset(facts.get(f"{whose}voids", ())),
                tricks=taken,
            )
            for whose, hand_size, taken in (
                ("", len(facts["hand"]), tricks[0]),
                ("opponent ", facts["opponent hand"], tricks[1]),
            )
        )
        return TypedPosition(
            hand=tuple(facts["hand"]),
            own=own,
            opponent=opponent,
            led=led[0][0] if led else None,
            led_covers=bool(led and led[0][1]),
            played=facts.get("played"),
            unseen=facts.get("unseen"),
            is_dealer=facts.get("dealer"),
            scores=facts.get("scores", (0, 0) if "target" in facts else None),
            target=facts.get("target", 100),
            size=spelling.size_from(facts, self._lines),
        )

    def _heading(self, line: str) -> None:
        key, _, value = (part.strip() for part in line.partition(":"))
        self._key = key = re.sub(r"['\u2019]s\b", "", key.lower())
        if key not in _LISTS | _VALUES:
            hint = suggestion(key[:40], _LISTS | _VALUES)
            raise InputError(f"{key[:40]!r} is not a heading{hint}")
        if key in self._facts:
            raise InputError(f"{key} is given twice")
        self._facts[key] = spelling.heading_value(key, value, (_LISTS | _VALUES)[key])
