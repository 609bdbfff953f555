"""Paths that users type, and text files in the encodings that editors write."""

import codecs
import os
from pathlib import Path

from turnover_env.errors import InputError


def user_path(name: str | os.PathLike[str]) -> Path:
    """A path as a user typed it, with `~` expanded."""
    if not os.fspath(name).strip():
        raise InputError("a path is empty: is a variable unset? For this directory, write .")
    return Path(os.path.expanduser(name))  # noqa: PTH111 (pathlib raises on an unknown user)


def read_text(path: Path, kind: str, limit: int) -> str:
    """The text of a file of at most `limit` bytes, with LF line ends.

    `kind` is what error messages call the file, such as "game record".
    """
    with path.open("rb") as file:
        data = file.read(limit + 1)
    if len(data) > limit:
        raise InputError(f"{path} is too large for a {kind}: the limit is {limit:,} bytes")
    # Windows PowerShell's `>` writes UTF-16.
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path} is not UTF-8 text (at line {line}): save it as UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")
