"""Writing a file so that a crash or a full disk leaves the old one whole."""

import os
from pathlib import Path

PARTIAL = ".partial"


def write_atomically(path: Path, data: bytes) -> None:
    """Put `data` at `path`: readers see the old content or the new, never a part."""
    partial = path.with_name(f".{path.name}{PARTIAL}")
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
