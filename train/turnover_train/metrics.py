"""A run's metrics, as JSON lines and as TensorBoard events."""

import json
import math
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter

from turnover_train import dashboard
from turnover_train.config import Config

METRICS = "metrics.jsonl"
_EVENTS = "events.out.tfevents"


class MetricsLog:
    """Appends to both forms, after cutting them back to `step`.

    The JSON lines are the record and the events are rebuilt from them, so a run that was killed
    between checkpoints shows each step once. Writes happen on the caller's thread, unlike
    SummaryWriter's, so a full disk is reported where it can be handled.
    """

    def __init__(self, folder: Path, step: int, config: Config) -> None:
        path = folder / METRICS
        path.touch()
        os.truncate(path, sum(len(line) for line, _ in read_rows(path, step)))
        for stale in folder.glob(f"{_EVENTS}.*.turnover"):
            stale.unlink()
        # A new, later name makes a running TensorBoard drop the steps that are written again.
        self._events = (folder / f"{_EVENTS}.{time.time_ns()}.turnover").open("wb")
        self._lines = path.open("ab")
        self._records = RecordWriter(self._events)
        version = Event(wall_time=time.time(), file_version="brain.Event:2")
        about = Event(wall_time=time.time(), summary=dashboard.of_run(config))
        for event in (version, about):
            self._records.write(event.SerializeToString())
        for _, row in read_rows(path, step):
            self._write_event(row)

    def write(self, row: Mapping[str, Any]) -> None:
        """Log `row`, which has `step`, `wall_time` and figures under tags of the form `a/b`."""
        self._lines.write(json.dumps(row).encode() + b"\n")
        self._lines.flush()
        self._write_event(row)
        self._events.flush()

    def sync(self) -> None:
        """Force the lines to disk, so that no checkpoint is ever ahead of them."""
        os.fsync(self._lines.fileno())

    def close(self) -> None:
        # Each row was flushed, so an error here only repeats one that is already on its way up.
        for file in (self._lines, self._events):
            with suppress(OSError):
                file.close()

    def _write_event(self, row: Mapping[str, Any]) -> None:
        event = Event(wall_time=row["wall_time"], step=row["step"], summary=dashboard.of_row(row))
        self._records.write(event.SerializeToString())


def read_rows(path: Path, last_step: float = math.inf) -> Iterator[tuple[bytes, dict[str, Any]]]:
    """Each line up to `last_step`, with its row. A line that a kill cut short is the end."""
    with path.open("rb") as file:
        for line in file:
            try:
                row = json.loads(line)
            except ValueError:
                return
            if row["step"] > last_step or not line.endswith(b"\n"):
                return
            yield line, row
