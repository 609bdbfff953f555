"""Slow work on one background thread, with progress. Work that nobody waits for is dropped."""

import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

Report = Callable[[float], None]  # takes the share of the work that is done
_PATIENCE = 2.0  # seconds without a poll, after which a job is dropped
_POLL = 0.25  # seconds that a poll waits for the result
_MAX_KEPT = 64  # results


class _DroppedError(Exception):
    """Unwinds a job that nobody waits for."""


class _Job:
    future: Future[Any]

    def __init__(self) -> None:
        self.progress, self.polled_at = 0.0, time.monotonic()

    def run(self, work: Callable[[Report], Any]) -> Any:
        self._report(0)
        return work(self._report)

    def _report(self, progress: float) -> None:
        # This also ends the job when the program exits, since Python waits for the thread.
        if time.monotonic() - self.polled_at > _PATIENCE:
            raise _DroppedError
        self.progress = progress


class Background:
    """Runs one job at a time, and keeps the latest results."""

    def __init__(self) -> None:
        self._thread, self._lock = ThreadPoolExecutor(1), threading.Lock()
        self._jobs: dict[Hashable, _Job] = {}

    def result(self, key: Hashable, work: Callable[[Report], Any]) -> Any:
        """Like `poll`, but it waits until the result is ready, and returns only that."""
        while (found := self.poll(key, work)[0]) is None:
            pass
        return found

    def poll(self, key: Hashable, work: Callable[[Report], Any]) -> tuple[Any, float]:
        """Start `work` unless the job `key` exists, and wait for a moment.

        Returns:
            The result, or None if it is not ready, and the share of the work that is done. An
            error of `work` is raised here, and the next poll starts it again.
        """
        with self._lock:
            if not (job := self._jobs.pop(key, None)):
                job = _Job()
                job.future = self._thread.submit(job.run, work)
            self._jobs[key], job.polled_at = job, time.monotonic()
            if len(self._jobs) > _MAX_KEPT:
                del self._jobs[next(iter(self._jobs))]
        if not wait([job.future], _POLL).done:
            return None, job.progress
        if error := job.future.exception():
            with self._lock:
                self._jobs.pop(key, None)
            if isinstance(error, _DroppedError):
                return None, 0.0
        return job.future.result(), 1.0
