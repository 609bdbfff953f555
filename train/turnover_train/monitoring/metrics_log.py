"""Writes a run's metrics, as JSON lines and as TensorBoard events.

The events are written with TensorBoard's `RecordWriter`, because torch's `SummaryWriter` cannot do
three things that a run needs:

- It cannot force its file to disk, which must happen before a checkpoint is saved.
- Its `purge_step` writes one START event, and TensorBoard's Python loader ignores a run's first.
  After a first resumption, that loader would show the repeated steps twice.
- Its `add_hparams` writes to a subfolder, which TensorBoard lists as another run. It also names
  its files itself, so it cannot replace the hyperparameters of a run that is extended.
"""

import json
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.summary.writer.record_writer import RecordWriter

from turnover_agents.core.files import FileInUseError, atomic_file
from turnover_train.config.keys import Config
from turnover_train.monitoring import dashboard
from turnover_train.monitoring.metrics import METRICS, read_rows

_EVENTS = "events.out.tfevents"
_FILE_VERSION = "brain.Event:2"


class MetricsLog:
    """Appends rows to `metrics.jsonl` and to a file of TensorBoard events.

    Opening the log discards whatever was logged after `step`. A run that was killed between two
    checkpoints therefore shows each step once when it resumes.
    """

    def __init__(self, folder: Path, step: int, config: Config) -> None:
        metrics_path = folder / METRICS
        has_earlier_events = any(folder.glob(f"{_EVENTS}.*.turnover"))
        self._lines = _open_after_step(metrics_path, step)
        _write_hyperparameters(folder, config)

        # Earlier event files are kept, because a running TensorBoard stops reading a run if the
        # file that it has open is deleted.
        self._events = (folder / f"{_EVENTS}.{time.time_ns()}.turnover").open("wb")
        self._records = RecordWriter(self._events)
        self._write_event(file_version=_FILE_VERSION)
        if has_earlier_events:
            self._discard_events_after(step)
            self._write_event(step=step, summary=dashboard.run_summary(config))
        else:
            self._write_event(step=0, summary=dashboard.run_summary(config))
            # If the event files of a resumed run were lost, this restores its curves.
            for _, row in read_rows(metrics_path):
                self._write_row_event(row)

    def write(self, row: Mapping[str, Any]) -> None:
        """Log `row`, which has `step`, `wall_time` and metrics under tags of the form `a/b`."""
        self._lines.write(json.dumps(row).encode() + b"\n")
        self._lines.flush()
        self._write_row_event(row)
        self._events.flush()

    def sync(self) -> None:
        """Force both files to disk, so that no checkpoint is ever ahead of them."""
        for file in (self._lines, self._events):
            file.flush()
            os.fsync(file.fileno())

    def close(self) -> None:
        # Every row was flushed, so an error here only repeats one that has already been raised.
        for file in (self._lines, self._events):
            with suppress(OSError):
                file.close()

    def _discard_events_after(self, step: int) -> None:
        # A START event makes TensorBoard drop its step and all later ones. Two are written, since
        # TensorBoard ignores the first START of a run.
        for _ in range(2):
            self._write_event(step=step + 1, session_log=SessionLog(status=SessionLog.START))

    def _write_row_event(self, row: Mapping[str, Any]) -> None:
        summary = dashboard.row_summary(row)
        self._write_event(row.get("wall_time"), step=row["step"], summary=summary)

    def _write_event(self, wall_time: float | None = None, **fields: Any) -> None:
        self._records.write(_serialized_event(wall_time, **fields))


def _open_after_step(path: Path, step: int) -> BinaryIO:
    """Open the JSON lines for appending, and remove the rows that come after `step`."""
    file = path.open("a+b")
    kept_bytes = max((end for end, row in read_rows(path) if row["step"] <= step), default=0)
    file.truncate(kept_bytes)
    # An editor may have saved the file without its last newline.
    file.seek(max(kept_bytes - 1, 0))
    if file.read(1) not in (b"", b"\n"):
        file.write(b"\n")
    return file


def _serialized_event(wall_time: float | None = None, **fields: Any) -> bytes:
    return Event(wall_time=wall_time or time.time(), **fields).SerializeToString()


def _write_hyperparameters(folder: Path, config: Config) -> None:
    """Write or replace the run's row of TensorBoard's HParams table.

    TensorBoard keeps the first row that it reads, so the row has a file whose name sorts first.
    """
    path = folder / f"{_EVENTS}.0.hparams"
    # On Windows an open TensorBoard holds the file, and would not read it again anyway.
    with suppress(FileInUseError), atomic_file(path, replace=True, sync=False) as file:
        records = RecordWriter(file)
        records.write(_serialized_event(file_version=_FILE_VERSION))
        records.write(_serialized_event(summary=dashboard.hyperparameter_summary(config)))
