"""Files that stay whole through a crash, a full disk or a second process."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from turnover_agents.core.interrupts import signals_held
from turnover_env.errors import InputError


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
def atomic_file(path: Path, *, replace: bool = False, sync: bool = True) -> Iterator[BinaryIO]:
    """A file to fill. It appears at `path` once it is whole, or not at all.

    An existing file is refused unless `replace` is set. With `sync`, it survives a power cut.
    """
    taken = InputError(f"{path} already exists: remove it, or choose another name")
    if not replace and path.exists():
        raise taken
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
            partial.replace(path)
    except FileExistsError:
        raise taken from None
    except OSError as error:
        if error.errno and error.filename in (None, str(partial)):
            raise OSError(error.errno, os.strerror(error.errno), str(path)) from error
        raise
    finally:
        partial.unlink(missing_ok=True)
    if sync and os.name == "posix":
        # The rename must reach the disk before the caller deletes an older file.
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def write_atomically(path: Path, data: bytes) -> None:
    """Put `data` at `path`, in place of any file there."""
    with atomic_file(path, replace=True) as file:
        file.write(data)
