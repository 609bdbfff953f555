"""Names the files and folders that commands write, and quotes them for the user's shell."""

import os
import re
import secrets
import shlex
import time
from pathlib import Path

from turnover_env.errors import InputError

GAMES = Path("games")


def new_record_file(folder: Path) -> Path:
    return _new_path(folder, "game", ".txt")


def output_folder(out: Path | None, name: str, *, resume: bool) -> Path:
    """The folder of `--out`, or else a new one under runs/ whose name starts with `name`."""
    if out is not None:
        return out
    if resume:
        raise InputError("--resume needs --out DIR, the folder to continue in")
    return _new_path(Path("runs"), name)


def holds_files(folder: Path) -> bool:
    return folder.exists() and any(folder.iterdir())


def require_empty_unless_resuming(out: Path, *, resume: bool) -> None:
    if holds_files(out) and not resume:
        raise InputError(f"{out} is not empty: continue in it with --resume, or choose another")


def shell_line(*words: str | os.PathLike[str]) -> str:
    """`words` as one line that the user can copy into a shell of this operating system."""
    texts = [os.fspath(word) for word in words]
    if os.name == "nt":
        return " ".join(map(_quoted_for_windows, texts))
    return shlex.join(texts)


def _new_path(folder: Path, prefix: str, suffix: str = "") -> Path:
    """A new name in `folder`. Its random part separates commands that start in the same second."""
    started = time.strftime("%Y%m%d-%H%M%S")
    return folder / f"{prefix}-{started}-{secrets.token_hex(3)}{suffix}"


def _quoted_for_windows(word: str) -> str:
    """cmd knows only double quotes, and PowerShell reads an unquoted comma as a list."""
    if re.fullmatch(r"[\w.:=+\\/-]+", word):
        return word

    # A backslash is an escape only before a quotation mark, which includes the closing one.
    def escape(found: re.Match[str]) -> str:
        backslashes, quotation_mark = found.groups()
        return 2 * backslashes + ('\\"' if quotation_mark else "")

    escaped = re.sub(r'(\\*)("|\Z)', escape, word)
    return f'"{escaped}"'
