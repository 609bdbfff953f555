"""Atomic file writes, and the checksum of a file."""

import errno
import hashlib
import os
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from turnover_agents.core.interrupts import signals_held
from turnover_env.errors import InputError

READER_SECONDS = 10.0  # how long a write waits for another program to close the file
_OPEN_FILES_ARE_LOCKED = os.name == "nt"


class FileInUseError(OSError):
    """A file could not be replaced, because Windows protects a file that is open."""


@contextmanager
def atomic_file(path: Path, *, replace: bool = False, sync: bool = True) -> Iterator[BinaryIO]:
    """Yield a temporary file, and rename it to `path` if the block ends without an error.

    An existing file is refused unless `replace` is set. With `sync`, the data is flushed to disk,
    so that it survives a power cut.
    """
    exists_error = InputError(f"{path} already exists: remove it, or choose another name")
    if not replace and path.exists():
        raise exists_error
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{secrets.token_hex(4)}{path.suffix[:20]}.partial")
    try:
        with partial.open("x+b") as file:
            yield file
            file.flush()
            if sync:
                os.fsync(file.fileno())
        with signals_held():
            if not replace:
                path.touch(exist_ok=False)  # another process may have taken the name meanwhile
            _replace_once_closed(partial, path)
    except FileExistsError:
        raise exists_error from None
    except OSError as error:
        # The message should name the user's file, and not the temporary one.
        if error.errno and error.filename in (None, str(partial)):
            raise OSError(error.errno, os.strerror(error.errno), str(path)) from error
        raise
    finally:
        partial.unlink(missing_ok=True)
    if sync and os.name == "posix":
        # The rename must reach the disk before the caller deletes an older file.
        _sync_folder(path.parent)


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _replace_once_closed(source: Path, target: Path) -> None:
    """Windows refuses to replace a file that a reader has open, so this waits for the reader."""
    deadline = time.monotonic() + READER_SECONDS
    while True:
        try:
            source.replace(target)
            return
        except PermissionError:
            if not _OPEN_FILES_ARE_LOCKED or not target.is_file():
                raise
            if time.monotonic() > deadline:
                message = "another program keeps it open, or it is read-only"
                raise FileInUseError(errno.EBUSY, message, str(target)) from None
        time.sleep(0.05)


def write_atomically(path: Path, data: bytes) -> None:
    """Write `data` to `path` atomically, replacing any existing file."""
    with atomic_file(path, replace=True) as file:
        file.write(data)


def file_digest(path: Path) -> str:
    """The SHA-256 of a file's bytes."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
