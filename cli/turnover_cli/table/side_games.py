"""A side game's way back, which its record keeps in a comment, so that it outlasts the server."""

import re
from dataclasses import replace
from typing import NamedTuple
from urllib.parse import quote, unquote

from turnover_env import Record

_NOTE = re.compile(r"Side game from round (\d{1,9}), after card (\d{1,9}), of (\S+)(?: in (\S+))?")


class Origin(NamedTuple):
    file: str  # the record that was being replayed
    round: int  # counted from 0
    cards: int  # that round's cards before the side game
    game: str | None  # the game that the player had left for that replay


def with_origin(record: Record, origin: Origin) -> Record:
    note = f"Side game from round {origin.round + 1}, after card {origin.cards}, of "
    note += " in ".join(
        quote(file, errors="replace") for file in (origin.file, origin.game) if file
    )
    others = (each for each in record.notes if not _NOTE.fullmatch(each))
    return replace(record, notes=(*others, note))


def origin_of(record: Record) -> Origin | None:
    for found in filter(None, map(_NOTE.fullmatch, record.notes)):
        index, cards = int(found[1]) - 1, int(found[2])
        if 0 <= index < len(record.rounds):
            return Origin(unquote(found[3]), index, cards, found[4] and unquote(found[4]))
    return None


def own_start(record: Record) -> tuple[int, int]:
    """The round and the number of its cards at which a game's own plays begin.

    The earlier plays of a side game are copies, which would be counted twice.
    """
    origin = origin_of(record)
    return (origin.round, origin.cards) if origin else (0, 0)
