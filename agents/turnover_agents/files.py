"""Files that stay whole through a crash, a full disk or a second process."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from turnover_env.errors import InputError

_PARTIAL = ".partial"


def user_path(name: str | os.PathLike[str]) -> Path:
    """A path as a user typed it, with `~` expanded."""
    return Path(os.path.expanduser(name))  # noqa: PTH111 (pathlib raises on an unknown user)


@contextmanager
def locked(folder: Path, refusal: str) -> Iterator[None]:
    """Make `folder` and keep other processes out. The system releases the lock if this one dies."""
    import filelock

    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = filelock.FileLock(folder / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"{refusal} in {folder}") from None
    with held:
        yield


@contextmanager
def new_file(path: Path) -> Iterator[BinaryIO]:
    """A file to fill bit by bit. It appears at `path` once it is whole, and replaces nothing."""
    if path.exists():
        raise InputError(f"{path} already exists: remove it, or choose another name")
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.{os.getpid()}{_PARTIAL}")
    try:
        with partial.open("w+b") as file:
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_atomically(path: Path, data: bytes, *, shared_folder: bool = False) -> None:
    """Put `data` at `path`: readers see the old content or the new, never a part.

    Unless it is a `shared_folder`, the folder may have only one writer at a time.
    """
    # One name for the whole folder, so that what kills leave behind cannot pile up.
    partial = path.with_name(f".{os.getpid()}{_PARTIAL}" if shared_folder else _PARTIAL)
    try:
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)
    if os.name == "posix":
        # The rename must reach the disk before the caller deletes an older file.
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
