"""Side games, which the human starts by playing on from a position of a replay.

A side game's record names its origin in a comment, so that the page can return there even after
the server is restarted.
"""

import re
from dataclasses import replace
from typing import NamedTuple
from urllib.parse import quote, unquote

from turnover_env import Record

_NOTE = re.compile(r"Side game from round (\d{1,9}), after card (\d{1,9}), of (\S+)(?: in (\S+))?")


class Origin(NamedTuple):
    """The position at which a side game branched off."""

    file: str  # the record that was being replayed
    round: int  # counted from 0
    cards: int  # the number of that round's cards before the side game
    game: str | None  # the game that the player had left to watch that replay


def with_origin(record: Record, origin: Origin) -> Record:
    """`record` with a comment that names `origin`, in place of any earlier such comment."""
    file = quote(origin.file, errors="replace")
    note = f"Side game from round {origin.round + 1}, after card {origin.cards}, of {file}"
    if origin.game:
        note += f" in {quote(origin.game, errors='replace')}"
    other_notes = [other for other in record.notes if not _NOTE.fullmatch(other)]
    return replace(record, notes=(*other_notes, note))


def origin_of(record: Record) -> Origin | None:
    """Where `record` branched off, or None if it is not a side game."""
    for note in record.notes:
        found = _NOTE.fullmatch(note)
        if found is None:
            continue
        round_number, cards, file, game = found.groups()
        index = int(round_number) - 1
        if 0 <= index < len(record.rounds):
            return Origin(unquote(file), index, int(cards), unquote(game) if game else None)
    return None


def own_start(record: Record) -> tuple[int, int]:
    """The round and the number of its cards at which a game's own plays begin.

    The earlier plays of a side game are copies, which a review must not count a second time.
    """
    origin = origin_of(record)
    return (origin.round, origin.cards) if origin else (0, 0)
