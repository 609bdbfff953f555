"""The names of the files and folders that commands write."""

import secrets
import time
from pathlib import Path

from turnover_env.errors import InputError

GAMES = Path("games")


def _new_path(folder: Path, prefix: str, suffix: str = "") -> Path:
    """A new name in `folder`: the time, and a random part for commands that start together."""
    return folder / f"{prefix}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}{suffix}"


def new_record_file(folder: Path) -> Path:
    return _new_path(folder, "game", ".txt")


def output_folder(out: Path | None, name: str, *, resume: bool) -> Path:
    """`--out`, or a new folder under runs/ that starts with `name`."""
    if out is not None:
        return out
    if resume:
        raise InputError("--resume needs --out DIR, the folder to continue in")
    return _new_path(Path("runs"), name)
