"""Finds saved games, and says how to continue them."""

import shlex
import time
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

from turnover_agents.core.names import code_names
from turnover_cli.output.paths import GAMES
from turnover_cli.table.human_game import HumanGame
from turnover_cli.table.opponents import HUMAN
from turnover_cli.table.wording import display_names
from turnover_env import Record, load_record
from turnover_env.errors import InputError
from turnover_env.records.record import Takeover

MAX_LISTED = 50
_MAX_READ = 500  # files of a folder; it may hold many that are not records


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
    """The files that may be records: `more`, and the newest in `folders`. Newest first."""
    listed = _newest_first(file for folder in folders for file in folder.glob("*.txt"))
    # Of two spellings of one path, the one in `more` is kept.
    return _newest_first({file.resolve(): file for file in [*listed[:_MAX_READ], *more]}.values())


def _newest_first(files: Iterable[Path]) -> list[Path]:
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


def listed_file(name: Any, folder: Path, known: Sequence[Path]) -> Path:
    """The file that the page calls `name`. The page can open no file outside the list."""
    for file in [*known, *record_files([GAMES, folder], known)]:
        if str(file) == name:
            return file
    raise InputError(f"There is no saved game {str(name)[:200]}.")


def read(file: Path) -> Record:
    """The record in `file`. The cause of an error is left out, since it may name hidden cards."""
    try:
        return load_record(file)
    except (InputError, OSError):
        command = replay_command(file)
        raise InputError(f"{file} cannot be read as a game. To see why, run: {command}") from None


def summaries(folder: Path, always: Sequence[Path]) -> list[dict[str, Any]]:
    """A row for each saved game. A game without a move has one only if it is in `always`."""
    files = record_files([GAMES, folder], always)
    rows = ((file, _summary(file, file.stat().st_mtime_ns)) for file in files)
    shown = (row for file, row in rows if row and (row["is_begun"] or file in always))
    return list(islice(shown, MAX_LISTED))


@lru_cache(maxsize=2 * _MAX_READ)
def _summary(file: Path, modified_ns: int) -> dict[str, Any] | None:
    """A game's row in the list, or None if `file` is no record. It holds no card."""
    try:
        record = load_record(file)
    except (InputError, OSError):
        return None
    seat, p = human_seat(record), record.positions[-1][-1]
    scores = record.scores[-1] if record.terms.is_match else (p.tricks0, p.tricks1)
    order = slice(None, None, -1 if seat else 1)  # the human comes first
    return {
        "file": str(file),
        "time": time.strftime("%Y-%m-%d %H:%M", time.localtime(modified_ns / 1e9)),
        "seat": seat or 0,
        "players": display_names(record.players)[order],
        "scores": scores[order],
        "target": record.target if record.terms.is_match else None,
        "stake": record.stake,
        "round": len(record.rounds) - 1,
        "taken_over_in": record.takeovers[-1].round if record.takeovers else None,
        "is_over": record.is_over,
        "is_begun": seat is None or bool(record.takeovers) or was_played(record),
        "can_continue": seat is not None and not record.is_over,
        "can_review": seat is None or record.is_finished(0),
    }


def resume_command(game: HumanGame, flags: Sequence[str]) -> str:
    """The shell command that continues `game`."""
    agent = [game.opponent.name] if code_names(game.opponent.name) else []
    return shlex.join(["turnover", "play", *agent, "--out", str(game.path), "--resume", *flags])


def replay_command(file: Path, flags: Sequence[str] = ()) -> str:
    """The shell command that replays `file`."""
    name = str(file.absolute() if str(file).startswith("-") else file)
    return shlex.join(["turnover", "replay", name, *flags])
