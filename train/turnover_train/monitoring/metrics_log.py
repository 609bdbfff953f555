"""Writes a run's metrics, as JSON lines and as TensorBoard events."""

import json
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.summary.writer.record_writer import RecordWriter

from turnover_agents.core.files import FileInUseError, atomic_file
from turnover_train.config.keys import Config
from turnover_train.monitoring import dashboard
from turnover_train.monitoring.metrics import METRICS, read_rows

_EVENTS = "events.out.tfevents"
_FILE_VERSION = "brain.Event:2"


class MetricsLog:
    """Appends to both forms, after taking back what was logged later than `step`.

    So a run that was killed between checkpoints shows each step once. Writes happen on the caller's
    thread, unlike SummaryWriter's, so a full disk is reported where it can be handled.
    """

    def __init__(self, folder: Path, step: int, config: Config) -> None:
        path, has_events = folder / METRICS, any(folder.glob(f"{_EVENTS}.*.turnover"))
        self._lines = path.open("a+b")
        end = max((end for end, row in read_rows(path) if row["step"] <= step), default=0)
        self._lines.truncate(end)
        self._lines.seek(max(end - 1, 0))
        if self._lines.read(1) not in (b"", b"\n"):
            self._lines.write(b"\n")
        _write_hyperparameters(folder, config)
        # Earlier files stay, since an open TensorBoard stops reading if its file is deleted.
        self._events = (folder / f"{_EVENTS}.{time.time_ns()}.turnover").open("wb")
        self._records = RecordWriter(self._events)
        self._write(file_version=_FILE_VERSION)
        if has_events:
            # TensorBoard drops the steps from a START on, but ignores the first START of a run.
            for _ in range(2):
                self._write(step=step + 1, session_log=SessionLog(status=SessionLog.START))
        self._write(step=step if has_events else 0, summary=dashboard.of_run(config))
        for _, row in () if has_events else read_rows(path):
            self._write_event(row)

    def write(self, row: Mapping[str, Any]) -> None:
        """Log `row`, which has `step`, `wall_time` and metrics under tags of the form `a/b`."""
        self._lines.write(json.dumps(row).encode() + b"\n")
        self._lines.flush()
        self._write_event(row)
        self._events.flush()

    def sync(self) -> None:
        """Force both files to disk, so that no checkpoint is ever ahead of them."""
        for file in (self._lines, self._events):
            file.flush()
            os.fsync(file.fileno())

    def close(self) -> None:
        # Each row was flushed, so an error here only repeats one that is already on its way up.
        for file in (self._lines, self._events):
            with suppress(OSError):
                file.close()

    def _write_event(self, row: Mapping[str, Any]) -> None:
        self._write(row.get("wall_time"), step=row["step"], summary=dashboard.of_row(row))

    def _write(self, wall_time: float | None = None, **fields: Any) -> None:
        self._records.write(_event(wall_time, **fields))


def _event(wall_time: float | None = None, **fields: Any) -> bytes:
    return Event(wall_time=wall_time or time.time(), **fields).SerializeToString()


def _write_hyperparameters(folder: Path, config: Config) -> None:
    """TensorBoard keeps the first that it reads, so they have a file whose name sorts first."""
    path = folder / f"{_EVENTS}.0.hparams"
    # On Windows an open TensorBoard holds the file, and would not read it again anyway.
    with suppress(FileInUseError), atomic_file(path, replace=True, sync=False) as file:
        records = RecordWriter(file)
        records.write(_event(file_version=_FILE_VERSION))
        records.write(_event(summary=dashboard.of_hyperparameters(config)))
