"""The text format of a game record. docs/records.md describes it."""

import os
import re
from functools import lru_cache
from typing import Any

from turnover_env.errors import InputError, suggestion
from turnover_env.records import spelling
from turnover_env.records.record import Record, RecordError, Round, Takeover
from turnover_env.records.spelling import SIZE_KEYS, card_names, one_line, parse_cards
from turnover_env.text_files import read_text, user_path

# Version 2 adds starting scores, the seed and takeovers, and version 3 checksums and the rules.
FORMAT_VERSION = 3
MAX_FILE_BYTES = 1 << 20
_TITLE = "Turnover Bridge record"
_CHECKSUMS = "player 0 checksum", "player 1 checksum"
_KEYS = {
    "episode": str.lower, "target": int, "stake": float, "scores": spelling.pair,
    "first dealer": int, "player 0": str, "player 1": str, "seed": int,
    **SIZE_KEYS, **dict.fromkeys(_CHECKSUMS, str.lower),
}  # fmt: skip
_EARLIER_PLAYERS = "player 0 before", "player 1 before"


def format_record(record: Record) -> str:
    """The text of `record`, in the file format that `load_record` reads."""
    facts: dict[str, Any] = {"episode": record.episode}
    if record.terms.is_match:
        facts["target"] = record.target
    if any(record.starting_scores):
        facts["scores"] = " ".join(map(str, record.starting_scores))
    if record.stake is not None:
        facts["stake"] = str(float(record.stake)).removesuffix(".0")
    facts |= {key.replace("_", " "): value for key, value in record.size.stated().items()}
    facts |= {f"player {seat}": one_line(name) for seat, name in enumerate(record.players)}
    facts |= {k: one_line(v) for k, v in zip(_CHECKSUMS, record.checksums, strict=True) if v}
    facts["first dealer"] = record.dealer
    if record.seed is not None:
        facts["seed"] = record.seed
    lines = [f"{_TITLE} {FORMAT_VERSION}", *(f"# {one_line(note)}" for note in record.notes)]
    lines += [f"{key.capitalize()}: {value}" for key, value in facts.items()]
    for index, cards, players in record.takeovers:
        lines += ["", f"Takeover: round {index + 1}, after card {cards}"]
        lines += [f"Player {seat} before: {one_line(name)}" for seat, name in enumerate(players)]
    for number, played in enumerate(record.rounds, start=1):
        text = _round_text(tuple(played.deck), tuple(played.cards), record.size.piles)
        lines += ["", f"Round {number}", text]
    return "\n".join(lines) + "\n"


# A game is saved after every move, and only its last round changes. The longest match of the full
# game has fewer rounds than the cache holds.
@lru_cache(maxsize=1024)
def _round_text(deck: tuple[int, ...], cards: tuple[int, ...], piles: int) -> str:
    row = 2 * piles
    parts = (
        card_names(part) for part in (deck[:row], deck[row : 2 * row], deck[2 * row :]) if part
    )
    tricks = (f"{i // 2 + 1:2}. {card_names(cards[i : i + 2])}" for i in range(0, len(cards), 2))
    return "\n".join(["Deck: " + "\n      ".join(parts), *tricks])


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
        raise InputError(f"line {reader.lines[error.place]}: {error}") from None


def _players(facts: dict[str, Any], keys: tuple[str, str]) -> tuple[str, str]:
    return facts.get(keys[0]) or "player_0", facts.get(keys[1]) or "player_1"


class _Reader:
    def __init__(self) -> None:
        self._titled = False
        self._facts: dict[str, Any] = {}
        self._notes: list[str] = []
        self._takeovers: list[tuple[int, int, dict[str, Any]]] = []  # round, cards, its headings
        self._rounds: list[tuple[list[int], list[int]]] = []  # deck, cards played
        self.lines: dict[Any, int] = {}  # by the `place` of a RecordError

    def read(self, line: str, number: int) -> None:
        if not line.lower().startswith("player"):  # a name may hold a #
            line, _, note = (part.strip() for part in line.partition("#"))
            self._notes += [note] if note else []
        if not line:
            return
        if not self._titled:
            spelling.check_title(line, "record", FORMAT_VERSION)
            self._titled = True
        elif heading := re.fullmatch(r"round ?(\d{1,9}):?", line, re.IGNORECASE):
            if int(heading[1]) != len(self._rounds) + 1:
                raise InputError(f"round {len(self._rounds) + 1} should come next")
            self.lines["round", len(self._rounds)] = number
            self._rounds.append(([], []))
        elif self._rounds:
            lists = dict(zip(("deck", "card"), self._rounds[-1], strict=True))
            before = {kind: len(cards) for kind, cards in lists.items()}
            self._play(line, *self._rounds[-1])
            for kind, cards in lists.items():
                for index in range(before[kind], len(cards)):
                    self.lines[kind, len(self._rounds) - 1, index] = number
        else:
            self._fact(line, number)

    def record(self) -> Record:
        facts = self._facts
        if not self._titled:
            raise InputError("it is empty, so it is not a game record")
        if "first dealer" not in facts:
            raise InputError("it needs a line 'First dealer: 0' or 'First dealer: 1'")
        return Record(
            rounds=tuple(Round(tuple(deck), tuple(cards)) for deck, cards in self._rounds),
            dealer=facts["first dealer"],
            players=_players(facts, ("player 0", "player 1")),
            checksums=(facts.get(_CHECKSUMS[0], ""), facts.get(_CHECKSUMS[1], "")),
            takeovers=tuple(
                Takeover(index, cards, _players(names, _EARLIER_PLAYERS))
                for index, cards, names in self._takeovers
            ),
            starting_scores=facts.get("scores", (0, 0)),
            size=spelling.size_from(facts, self.lines),
            notes=tuple(self._notes),
            **{key: facts[key] for key in ("episode", "target", "stake", "seed") if key in facts},
        )

    def _fact(self, line: str, number: int) -> None:
        key, _, value = (part.strip() for part in line.partition(":"))
        key = key.lower()
        if key == "takeover":
            self.lines[key, len(self._takeovers)] = number
            self._takeover(value)
            return
        facts = self._facts
        if key in _EARLIER_PLAYERS:
            if not self._takeovers:
                raise InputError(f"{key!r} belongs under a line 'Takeover:'")
            facts = self._takeovers[-1][2]
        elif key not in _KEYS:
            hint = suggestion(key[:40], [*_KEYS, "takeover", *_EARLIER_PLAYERS])
            raise InputError(f"{key[:40]!r} is not a heading{hint}, and 'Round 1' has not begun")
        if key in facts:
            raise InputError(f"{key} is given twice")
        facts[key] = spelling.heading_value(key, value, _KEYS.get(key, str))
        self.lines[key] = number

    def _takeover(self, text: str) -> None:
        point = re.fullmatch(r"round ?(\d{1,9}) ?,? ?after card ?(\d{1,9})", text, re.IGNORECASE)
        if not point:
            raise InputError("a takeover is written as in 'Takeover: round 2, after card 9'")
        self._takeovers.append((int(point[1]) - 1, int(point[2]), {}))

    @staticmethod
    def _play(line: str, deck: list[int], cards: list[int]) -> None:
        if trick := re.fullmatch(r"(\d{1,9}) ?[.):](.*)", line):
            if len(cards) % 2:
                raise InputError(f"trick {len(cards) // 2 + 1} has one card, so none can follow it")
            if int(trick[1]) != len(cards) // 2 + 1:
                raise InputError(f"trick {len(cards) // 2 + 1} should come next")
            if len(pair := parse_cards(trick[2])) not in (1, 2):
                raise InputError(f"a trick has the card led and the reply, not {len(pair)} cards")
            cards += pair
        elif cards:
            raise InputError("a trick starts with its number, as in '3. AS 2S'")
        else:
            deck += parse_cards(re.sub(r"(?i)^deck ?:", "", line))
