"""Finds saved games, and says how to continue them."""

import re
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from turnover_cli.output.shell import shell_line
from turnover_cli.table.opponents import HUMAN, Opponent
from turnover_cli.table.wording import display_names, game_text
from turnover_env import Record, load_record
from turnover_env.errors import InputError
from turnover_env.records.record import Takeover
from turnover_env.records.record_text import MAX_FILE_BYTES, parse_record
from turnover_env.text_files import read_text

PAGE = 50  # games in one part of the list
_CARD = re.compile(r"(?<!as in )\b[2-9TJQKA][CDHS]\b")


def human_seat(record: Record) -> int | None:
    """The seat of the player named `you`, if there is one."""
    names = [name.lower() for name in record.players]
    return names.index(HUMAN) if HUMAN in names else None


def was_played(record: Record) -> bool:
    """Whether the human has played a card since the game began, or since taking it over."""
    if (seat := human_seat(record)) is None:
        return False
    index, count, before = (record.takeovers or [Takeover(0, 0, record.players)])[-1]
    if before[seat] == record.players[seat] and before != record.players:
        return True  # the human's own game, resumed against another agent
    first, *later = record.positions[index:]
    return any(p.mover == seat for positions in (first[count:], *later) for p in positions[:-1])


def record_files(folders: Iterable[Path], more: Iterable[Path] = ()) -> list[Path]:
    """The files that may be records: `more`, and those in `folders`. Newest first."""
    listed = [file for folder in folders for file in folder.glob("*.txt")]
    # Of two spellings of one path, the one in `more` is kept.
    files = {file.resolve(): file for file in [*listed, *more]}.values()
    return sorted(filter(Path.is_file, files), key=lambda file: -file.stat().st_mtime_ns)


def last_played(folder: Path) -> Path:
    """The newest game in `folder` in which the human played a card, or else the newest file.

    Raises:
        InputError: There is no file, or a newer one is damaged and may be the game that is meant.
    """
    if not (files := record_files([folder])):
        raise InputError(f"{folder} holds no game to resume: name one with --out FILE")
    try:
        return next((file for file in files if was_played(load_record(file))), files[0])
    except InputError as error:
        raise InputError(f"{error}. To resume another game, name it with --out FILE") from None


def listed_file(name: Any, folders: Iterable[Path], named: Iterable[Path]) -> Path:
    """The file that the page calls `name`. It must be in one of `folders`, or be `named`."""
    with suppress(TypeError, ValueError, OSError, RuntimeError):  # not a possible path
        file = Path(name)
        is_inside = file.suffix == ".txt" and file.parent.resolve() in map(Path.resolve, folders)
        if (is_inside or file.resolve() in map(Path.resolve, named)) and file.is_file():
            return file
    raise InputError(f"There is no saved game {str(name)[:200]}.")


def read(file: Path, *, names_cards: bool = False) -> Record:
    """The record that `file` holds now. By default, an error names no card of a human's game."""
    try:
        text = read_text(file, "game record", MAX_FILE_BYTES)
    except OSError as error:
        raise InputError(f"{file} cannot be read: {error.strerror}") from None
    try:
        return _parsed(text)
    except InputError as error:
        is_secret = not names_cards and re.search(rf"(?im):\s*{HUMAN}\s*$", text)
        cause = str(error)
        if is_secret and _CARD.search(cause):
            cause = (
                f"{_CARD.sub('[a card]', cause)}. Cards are not named here, since they may be "
                f"hidden from you. To see them, run: {replay_command(file)}"
            )
        raise InputError(f"{file}: {cause}") from None


_parsed = lru_cache(maxsize=8)(parse_record)


def summaries(folders: Iterable[Path], named: Sequence[Path], skip: int) -> dict[str, Any]:
    """A row for each of the next `games` after `skip` files, and the `skip` for any older ones.

    A game without a move has a row only if it is `named`.
    """
    files = record_files(folders, named)
    rows: list[dict[str, Any]] = []
    while skip < len(files) and len(rows) < PAGE:
        file, skip = files[skip], skip + 1
        row = _summary(file, (stat := file.stat()).st_mtime_ns, stat.st_size)
        rows += [row] * (row.get("is_begun", True) or file in named)
    return {"games": rows, "skip": skip if skip < len(files) else None}


@lru_cache(maxsize=20 * PAGE)
def _summary(file: Path, modified_ns: int, length: int) -> dict[str, Any]:
    """A game's row in the list, or its `error`. It holds no hidden card."""
    when = time.strftime("%Y-%m-%d %H:%M", time.localtime(modified_ns / 1e9))
    try:
        record = read(file)
    except InputError as error:
        return {"file": str(file), "time": when, "error": str(error)}
    seat, p = human_seat(record), record.positions[-1][-1]
    order = slice(None, None, -1 if seat else 1)  # the human comes first
    has_scores = record.terms.is_match and (record.is_finished(0) or any(record.starting_scores))
    return {
        "file": str(file),
        "time": when,
        "seat": seat or 0,
        "players": display_names(record.players, record.size)[order],
        "scores": record.scores[-1][order] if has_scores else None,
        "tricks": (p.tricks0, p.tricks1)[order],
        "target": record.target if record.terms.is_match else None,
        "stake": record.stake,
        "size": game_text(record.size),
        "round": len(record.rounds) - 1,
        "taken_over_in": record.takeovers[-1].round if record.takeovers else None,
        "is_over": record.is_over,
        "is_begun": seat is None or bool(record.takeovers) or was_played(record),
        "can_continue": seat is not None and not record.is_over,
        "can_review": seat is None or record.is_finished(0),
    }


def resume_command(file: Path, opponent: Opponent | None, flags: Sequence[str]) -> str:
    """The shell command that continues the game in `file`. It names an opponent that is code."""
    agent = [opponent.name] if opponent and opponent.spec.code_names() else []
    return shell_line("turnover", "play", *agent, "--out", str(file), "--resume", *flags)


def replay_command(file: Path, flags: Sequence[str] = ()) -> str:
    """The shell command that replays `file`."""
    name = str(file.absolute() if str(file).startswith("-") else file)
    return shell_line("turnover", "replay", name, *flags)
