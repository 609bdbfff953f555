"""Slow work on one background thread, with progress. Work that nobody waits for is dropped."""

import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

Report = Callable[[float], None]  # takes the share of the work that is done
_PATIENCE = 2.0  # seconds without a poll, after which a job is dropped
_POLL_SECONDS = 0.25  # how long a poll waits for the result
_MAX_KEPT_JOBS = 64


class _DroppedError(Exception):
    """Unwinds a job that nobody waits for."""


class _Job:
    future: Future[Any]

    def __init__(self) -> None:
        self.progress = 0.0
        self.polled_at = time.monotonic()

    def run(self, work: Callable[[Report], Any]) -> Any:
        self._report(0)  # drops a job that was abandoned while it waited for its turn
        return work(self._report)

    def _report(self, progress: float) -> None:
        # This also ends the job when the program exits, since Python waits for the thread.
        if time.monotonic() - self.polled_at > _PATIENCE:
            raise _DroppedError
        self.progress = progress


class Background:
    """Runs one job at a time, and keeps the latest results."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1)
        self._lock = threading.Lock()
        self._jobs: dict[Hashable, _Job] = {}  # the job that was polled last comes last

    def result(self, key: Hashable, work: Callable[[Report], Any]) -> Any:
        """Like `poll`, but it waits until the result is ready, and returns only that."""
        while True:
            result, _ = self.poll(key, work)
            if result is not None:
                return result

    def poll(self, key: Hashable, work: Callable[[Report], Any]) -> tuple[Any, float]:
        """Start `work` unless the job `key` exists, and wait for a moment.

        Returns:
            The result, or None if it is not ready, and the share of the work that is done. An
            error of `work` is raised here, and the next poll starts it again.
        """
        with self._lock:
            job = self._jobs.pop(key, None)
            if job is None:
                job = _Job()
                job.future = self._thread.submit(job.run, work)
            job.polled_at = time.monotonic()
            self._jobs[key] = job
            if len(self._jobs) > _MAX_KEPT_JOBS:
                oldest_key = next(iter(self._jobs))
                del self._jobs[oldest_key]
        if not wait([job.future], _POLL_SECONDS).done:
            return None, job.progress
        error = job.future.exception()
        if error:
            with self._lock:
                self._jobs.pop(key, None)
            if isinstance(error, _DroppedError):
                return None, 0.0
        return job.future.result(), 1.0
