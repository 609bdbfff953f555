"""Finds saved games, and says how to continue them."""

import re
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from turnover_cli.output.paths import shell_line
from turnover_cli.table.opponents import HUMAN, Opponent
from turnover_cli.table.wording import display_names, game_text
from turnover_env import Record, load_record
from turnover_env.errors import InputError
from turnover_env.records.record_text import MAX_FILE_BYTES, parse_record
from turnover_env.text_files import read_text

PAGE = 50  # the number of games in one part of the list
# A card's name in an error message, unless the message gives it only as an example.
_CARD = re.compile(r"(?<!as in )\b[2-9TJQKA][CDHS]\b")
# The line of a record that names the human as a player.
_HUMAN_PLAYER = re.compile(rf":\s*{HUMAN}\s*$", re.IGNORECASE | re.MULTILINE)


def human_seat(record: Record) -> int | None:
    """The seat of the player named `you`, if there is one."""
    names = [name.lower() for name in record.players]
    return names.index(HUMAN) if HUMAN in names else None


def was_played(record: Record) -> bool:
    """Whether the human has played a card since the game began, or since taking it over."""
    seat = human_seat(record)
    if seat is None:
        return False
    first_round, first_count = 0, 0
    if record.takeovers:
        first_round, first_count, earlier_players = record.takeovers[-1]
        if earlier_players[seat] == record.players[seat] and earlier_players != record.players:
            return True  # it is the human's own game, resumed against another agent
    # A round's last position is left out, since no card has been played from it.
    played_from = list(record.positions[first_round][first_count:-1])
    for positions in record.positions[first_round + 1 :]:
        played_from += positions[:-1]
    return any(position.mover == seat for position in played_from)


def record_files(folders: Iterable[Path], more: Iterable[Path] = ()) -> list[Path]:
    """The files that may be records, newest first. They are `more`, and those in `folders`."""
    listed = [file for folder in folders for file in folder.glob("*.txt")]
    # Of two spellings of one path, the one in `more` is kept.
    distinct = {file.resolve(): file for file in [*listed, *more]}
    files = [file for file in distinct.values() if file.is_file()]
    return sorted(files, key=lambda file: file.stat().st_mtime_ns, reverse=True)


def last_played(folder: Path) -> Path:
    """The newest game in `folder` in which the human played a card, or else the newest file.

    Raises:
        InputError: There is no file, or a newer one is damaged and may be the game that is meant.
    """
    files = record_files([folder])
    if not files:
        raise InputError(f"{folder} holds no game to resume: name one with --out FILE")
    try:
        return next((file for file in files if was_played(load_record(file))), files[0])
    except InputError as error:
        raise InputError(f"{error}. To resume another game, name it with --out FILE") from None


def listed_file(name: Any, folders: Iterable[Path], named: Iterable[Path]) -> Path:
    """The file that the page calls `name`. It must be in one of `folders`, or be `named`."""
    # These errors mean that `name` is not a possible path.
    with suppress(TypeError, ValueError, OSError, RuntimeError):
        file = Path(name)
        is_inside = file.suffix == ".txt" and file.parent.resolve() in map(Path.resolve, folders)
        is_allowed = is_inside or file.resolve() in map(Path.resolve, named)
        if is_allowed and file.is_file():
            return file
    raise InputError(f"There is no saved game {str(name)[:200]}.")


def read(file: Path, *, names_cards: bool = False) -> Record:
    """The record that `file` holds now.

    An error in a human's game names no card, since it may be hidden, unless `names_cards` is set.
    """
    try:
        text = read_text(file, "game record", MAX_FILE_BYTES)
    except OSError as error:
        raise InputError(f"{file} cannot be read: {error.strerror}") from None
    try:
        return _cached_parse(text)
    except InputError as error:
        is_secret = not names_cards and _HUMAN_PLAYER.search(text)
        cause = str(error)
        if is_secret and _CARD.search(cause):
            cause = (
                f"{_CARD.sub('[a card]', cause)}. Cards are not named here, since they may be "
                f"hidden from you. To see them, run: {replay_command(file)}"
            )
        raise InputError(f"{file}: {cause}") from None


_cached_parse = lru_cache(maxsize=8)(parse_record)


def summaries(folders: Iterable[Path], named: Sequence[Path], skip: int) -> dict[str, Any]:
    """The next part of the list of games, which starts after the newest `skip` files.

    The answer has a row for each of its `games`, and the `skip` that gives the part after it, if
    there is one. A game in which the human has not moved has a row only if it is `named`.
    """
    files = record_files(folders, named)
    rows: list[dict[str, Any]] = []
    while skip < len(files) and len(rows) < PAGE:
        file = files[skip]
        skip += 1
        stat = file.stat()
        row = _summary(file, stat.st_mtime_ns, stat.st_size)
        if "error" in row or row["is_begun"] or file in named:
            rows.append(row)
    return {"games": rows, "skip": skip if skip < len(files) else None}


@lru_cache(maxsize=20 * PAGE)
def _summary(file: Path, modified_ns: int, length: int) -> dict[str, Any]:
    """A game's row in the list, or its `error`. It holds no hidden card.

    The file's time and length are arguments so that a changed file misses the cache.
    """
    when = time.strftime("%Y-%m-%d %H:%M", time.localtime(modified_ns / 1e9))
    try:
        record = read(file)
    except InputError as error:
        return {"file": str(file), "time": when, "error": str(error)}
    seat = human_seat(record)
    position = record.positions[-1][-1]

    def human_first(pair: Sequence[Any]) -> Sequence[Any]:
        return pair[::-1] if seat == 1 else pair

    has_scores = record.terms.is_match and (record.is_finished(0) or any(record.starting_scores))
    return {
        "file": str(file),
        "time": when,
        "seat": seat or 0,
        "players": human_first(display_names(record.players, record.setup)),
        "scores": human_first(record.scores[-1]) if has_scores else None,
        "tricks": human_first((position.tricks0, position.tricks1)),
        "target": record.target if record.terms.is_match else None,
        "stake": record.stake,
        "setup": game_text(record.setup),
        "round": len(record.rounds) - 1,
        "taken_over_in": record.takeovers[-1].round if record.takeovers else None,
        "is_over": record.is_over,
        "is_begun": seat is None or bool(record.takeovers) or was_played(record),
        "can_continue": seat is not None and not record.is_over,
        "can_review": seat is None or record.is_finished(0),
    }


def resume_command(file: Path, opponent: Opponent | None, flags: Sequence[str]) -> str:
    """The shell command that continues the game in `file`.

    It names the opponent only if that runs a user's code, which a record may not do by itself.
    """
    agent = [opponent.name] if opponent and opponent.spec.code_names() else []
    return shell_line("turnover", "play", *agent, "--out", str(file), "--resume", *flags)


def replay_command(file: Path, flags: Sequence[str] = ()) -> str:
    """The shell command that replays `file`."""
    # A relative name that starts with a dash would be read as a flag.
    name = str(file.absolute() if str(file).startswith("-") else file)
    return shell_line("turnover", "replay", name, *flags)
