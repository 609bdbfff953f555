"""The text format of a game record. docs/records.md describes it."""

import os
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from turnover_env.cards import card_names
from turnover_env.errors import InputError, suggestion
from turnover_env.records import spelling
from turnover_env.records.record import Record, RecordError, Round, Takeover
from turnover_env.records.spelling import SETUP_KEYS, parse_cards, single_spaced
from turnover_env.text_files import read_text, user_path

# Version 2 adds starting scores, the seed and takeovers, and version 3 checksums and the rules.
FORMAT_VERSION = 3
MAX_FILE_BYTES = 1 << 20
_TITLE = "Turnover Bridge record"
_PLAYERS = "player 0", "player 1"
_CHECKSUMS = "player 0 checksum", "player 1 checksum"
_EARLIER_PLAYERS = "player 0 before", "player 1 before"  # these stand under a takeover
# The headings of the whole game, each with its parser.
_HEADINGS: dict[str, Callable[[str], Any]] = {
    "episode": str.lower,
    "target": int,
    "stake": float,
    "scores": spelling.pair,
    "first dealer": int,
    **dict.fromkeys(_PLAYERS, str),
    "seed": int,
    **SETUP_KEYS,
    **dict.fromkeys(_CHECKSUMS, str.lower),
}
_ROUND_LINE = re.compile(r"round ?(\d{1,9}):?", re.IGNORECASE)
_TRICK_LINE = re.compile(r"(\d{1,9}) ?[.):](.*)")
_TAKEOVER_POINT = re.compile(r"round ?(\d{1,9}) ?,? ?after card ?(\d{1,9})", re.IGNORECASE)


def format_record(record: Record) -> str:
    """The text of `record`, in the file format that `load_record` reads."""
    lines = [f"{_TITLE} {FORMAT_VERSION}"]
    lines += [f"# {single_spaced(note)}" for note in record.notes]
    lines += [f"{key.capitalize()}: {value}" for key, value in _heading_values(record).items()]
    for index, cards, players in record.takeovers:
        lines += ["", f"Takeover: round {index + 1}, after card {cards}"]
        lines += [
            f"Player {seat} before: {single_spaced(name)}" for seat, name in enumerate(players)
        ]
    for number, played in enumerate(record.rounds, start=1):
        text = _round_text(tuple(played.deck), tuple(played.cards), record.setup.piles)
        lines += ["", f"Round {number}", text]
    return "\n".join(lines) + "\n"


def _heading_values(record: Record) -> dict[str, Any]:
    """The headings that `record` needs, in the order in which they are written."""
    values: dict[str, Any] = {"episode": record.episode}
    if record.terms.is_match:
        values["target"] = record.target
    if any(record.starting_scores):
        values["scores"] = " ".join(map(str, record.starting_scores))
    if record.stake is not None:
        values["stake"] = str(float(record.stake)).removesuffix(".0")
    for option, value in record.setup.stated().items():
        values[option.replace("_", " ")] = value
    for seat, name in enumerate(record.players):
        values[_PLAYERS[seat]] = single_spaced(name)
    for key, checksum in zip(_CHECKSUMS, record.checksums, strict=True):
        if checksum:
            values[key] = single_spaced(checksum)
    values["first dealer"] = record.dealer
    if record.seed is not None:
        values["seed"] = record.seed
    return values


# A game is saved after every move, and only its last round changes. The longest match of the full
# game has fewer rounds than the cache holds.
@lru_cache(maxsize=1024)
def _round_text(deck: tuple[int, ...], cards: tuple[int, ...], piles: int) -> str:
    """A round's deck and its numbered tricks."""
    # The face-down cards, the face-up cards and the hands get a line each.
    first_top, first_hand_card = 2 * piles, 4 * piles
    parts = deck[:first_top], deck[first_top:first_hand_card], deck[first_hand_card:]
    lines = ["Deck: " + "\n      ".join(card_names(part) for part in parts if part)]
    for number, start in enumerate(range(0, len(cards), 2), start=1):
        lines.append(f"{number:2}. {card_names(cards[start : start + 2])}")
    return "\n".join(lines)


def load_record(path: str | os.PathLike[str]) -> Record:
    """Read a game record.

    Args:
        path: A text file of at most 1 MiB, in UTF-8 or UTF-16.

    Raises:
        ValueError: The file is no valid record. The message names the line and the cause.
        OSError: The file cannot be read.
    """
    text = read_text(user_path(path), "game record", MAX_FILE_BYTES)
    try:
        return parse_record(text)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def parse_record(text: str) -> Record:
    """The record in `text`. It raises the same ValueError as `load_record`."""
    reader = _Reader()
    for number, line in spelling.plain_lines(text):
        with spelling.at_line(number):
            reader.read(line, number)
    try:
        return reader.record()
    except RecordError as error:
        raise InputError(f"line {reader.line_numbers[error.place]}: {error}") from None


def _players(values: dict[str, Any], keys: tuple[str, str]) -> tuple[str, str]:
    """The names under the two headings `keys`. A seat without one gets the env's name for it."""
    return values.get(keys[0]) or "player_0", values.get(keys[1]) or "player_1"


class _Reader:
    """Collects the headings and the rounds of a record, one line at a time."""

    def __init__(self) -> None:
        self._has_title = False
        self._values: dict[str, Any] = {}  # by heading
        self._notes: list[str] = []
        self._takeovers: list[tuple[int, int, dict[str, Any]]] = []  # round, cards, its headings
        self._rounds: list[tuple[list[int], list[int]]] = []  # deck, cards played
        self.line_numbers: dict[Any, int] = {}  # by the `place` of a RecordError

    def read(self, line: str, number: int) -> None:
        if not line.lower().startswith("player"):  # a name may hold a #
            line, note = spelling.split_at(line, "#")
            if note:
                self._notes.append(note)
        if not line:
            return
        if not self._has_title:
            spelling.check_title(line, "record", FORMAT_VERSION)
            self._has_title = True
        elif match := _ROUND_LINE.fullmatch(line):
            self._start_round(int(match[1]), number)
        elif not self._rounds:
            self._read_heading(line, number)
        elif match := _TRICK_LINE.fullmatch(line):
            self._read_trick(int(match[1]), match[2], number)
        else:
            self._read_deck(line, number)

    def record(self) -> Record:
        """The record that the lines describe."""
        values = self._values
        if not self._has_title:
            raise InputError("it is empty, so it is not a game record")
        if "first dealer" not in values:
            raise InputError("it needs a line 'First dealer: 0' or 'First dealer: 1'")
        optional = "episode", "target", "stake", "seed"
        return Record(
            rounds=tuple(Round(tuple(deck), tuple(cards)) for deck, cards in self._rounds),
            dealer=values["first dealer"],
            players=_players(values, _PLAYERS),
            checksums=(values.get(_CHECKSUMS[0], ""), values.get(_CHECKSUMS[1], "")),
            takeovers=tuple(
                Takeover(index, cards, _players(names, _EARLIER_PLAYERS))
                for index, cards, names in self._takeovers
            ),
            starting_scores=values.get("scores", (0, 0)),
            setup=spelling.setup_from(values, self.line_numbers),
            notes=tuple(self._notes),
            **{key: values[key] for key in optional if key in values},
        )

    def _read_heading(self, line: str, number: int) -> None:
        key, text = spelling.split_at(line, ":")
        key = key.lower()
        if key == "takeover":
            self._start_takeover(text, number)
            return
        if key in _HEADINGS:
            values = self._values
        elif key in _EARLIER_PLAYERS:
            if not self._takeovers:
                raise InputError(f"{key!r} belongs under a line 'Takeover:'")
            _, _, values = self._takeovers[-1]
        else:
            hint = suggestion(key[:40], [*_HEADINGS, "takeover", *_EARLIER_PLAYERS])
            raise InputError(f"{key[:40]!r} is not a heading{hint}, and 'Round 1' has not begun")
        if key in values:
            raise InputError(f"{key} is given twice")
        values[key] = spelling.heading_value(key, text, _HEADINGS.get(key, str))
        self.line_numbers[key] = number

    def _start_takeover(self, text: str, number: int) -> None:
        point = _TAKEOVER_POINT.fullmatch(text)
        if not point:
            raise InputError("a takeover is written as in 'Takeover: round 2, after card 9'")
        self.line_numbers["takeover", len(self._takeovers)] = number
        self._takeovers.append((int(point[1]) - 1, int(point[2]), {}))

    def _start_round(self, round_number: int, number: int) -> None:
        index = len(self._rounds)
        if round_number != index + 1:
            raise InputError(f"round {index + 1} should come next")
        self.line_numbers["round", index] = number
        self._rounds.append(([], []))

    def _read_deck(self, line: str, number: int) -> None:
        deck, played = self._rounds[-1]
        if played:
            raise InputError("a trick starts with its number, as in '3. AS 2S'")
        cards = parse_cards(re.sub(r"(?i)^deck ?:", "", line))
        self._extend("deck", deck, cards, number)

    def _read_trick(self, trick_number: int, text: str, number: int) -> None:
        _, played = self._rounds[-1]
        current = len(played) // 2 + 1
        if len(played) % 2:
            raise InputError(f"trick {current} has one card, so none can follow it")
        if trick_number != current:
            raise InputError(f"trick {current} should come next")
        cards = parse_cards(text)
        if len(cards) not in (1, 2):
            raise InputError(f"a trick has the card led and the reply, not {len(cards)} cards")
        self._extend("card", played, cards, number)

    def _extend(self, kind: str, so_far: list[int], cards: list[int], number: int) -> None:
        """Add `cards` to the last round's list `so_far`, and note their line's `number`."""
        for card in cards:
            self.line_numbers[kind, len(self._rounds) - 1, len(so_far)] = number
            so_far.append(card)
