"""What the folders of runs, sweeps and tournaments share: a lock, and a versioned JSON manifest.

The modules in `older_formats` convert what earlier releases stored.
"""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from turnover_agents.core.files import write_atomically
from turnover_env.errors import InputError

_Parsed = TypeVar("_Parsed")
# What a parser raises when a JSON value is missing, or has the wrong type or form.
_SIGNS_OF_DAMAGE = AttributeError, KeyError, RecursionError, TypeError, ValueError


class UnknownVersionError(InputError):
    """A file has a version that this release cannot read."""


def check_version(source: Path, what: str, found: object, latest: int) -> None:
    """Refuse `source` unless its `what`, such as "run format", has a version in 1..`latest`."""
    if found not in range(1, latest + 1):
        raise UnknownVersionError(
            f"{source} has {what} version {found}, and this release reads up to {latest}: "
            "upgrade turnover-bridge"
        )


@dataclass(frozen=True, kw_only=True)
class Store:
    """One kind of folder. Its manifest is a JSON file that says what the folder holds."""

    kind: str  # names the folder's content in messages
    manifest_name: str
    format_version: int  # the version that this release writes
    activity: str  # completes the message "another process is ..."

    def is_in(self, folder: Path) -> bool:
        """Whether `folder` has this kind of manifest."""
        return (folder / self.manifest_name).is_file()

    @contextmanager
    def lock(self, folder: Path) -> Iterator[None]:
        """Create `folder` and lock it, or raise an InputError if it is already locked.

        The operating system releases the lock if the process dies.
        """
        import filelock

        folder.mkdir(parents=True, exist_ok=True)
        try:
            held = filelock.FileLock(folder / ".lock").acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(f"another process is {self.activity} in {folder}") from None
        with held:
            yield

    def write(self, folder: Path, content: Mapping[str, Any]) -> None:
        """Replace the manifest atomically with `content` and the format version."""
        text = json.dumps({"format_version": self.format_version, **content}, indent=2)
        write_atomically(folder / self.manifest_name, f"{text}\n".encode())

    def read(self, folder: Path, parse: Callable[[dict[str, Any]], _Parsed]) -> _Parsed:
        """What `parse` makes of the manifest. It need not check for missing or mistyped values.

        Raises:
            InputError: The manifest is damaged, or a later release wrote it.
        """
        path = folder / self.manifest_name
        try:
            manifest = json.loads(path.read_bytes())
            version = manifest["format_version"]
            check_version(folder, f"{self.kind} format", version, self.format_version)
            return parse(manifest)
        except UnknownVersionError:
            raise
        except InputError as error:  # the cause may lie in another file that `parse` has read
            raise InputError(f"cannot open the {self.kind} in {folder}: {error}") from None
        except _SIGNS_OF_DAMAGE as error:
            reason = f"it lacks the key {error}" if isinstance(error, KeyError) else str(error)
            raise InputError(
                f"{path} is not the record of a turnover-bridge {self.kind}: {reason}"
            ) from None


RUN = Store(kind="run", manifest_name="run.json", format_version=3, activity="training")
SWEEP = Store(
    kind="sweep", manifest_name="sweep.json", format_version=1, activity="running a sweep"
)
TOURNAMENT = Store(
    kind="tournament",
    manifest_name="tournament.json",
    format_version=4,
    activity="playing a tournament",
)
