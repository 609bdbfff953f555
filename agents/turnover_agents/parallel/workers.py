"""Spreads fixed pieces of work over this process and some workers.

Which process does a piece never affects its result, so `jobs` changes only the time.
"""

import math
import sys
import time
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Generic, TypeAlias, TypeVar

from turnover_agents.parallel.process import WorkerDiedError, WorkerProcess, tell_parent
from turnover_env.engine import startup
from turnover_env.errors import count

Piece = TypeVar("Piece")
Outcome = TypeVar("Outcome")
# Takes the amount of work that has just been done. A piece calls it often, with 0 if need be,
# since this process attends to its workers only then.
Report: TypeAlias = Callable[[Any], object]
# A number of processes, None to choose it by the work, or workers that several calls share.
Jobs: TypeAlias = "int | Workers | None"

MAX_JOBS = 1024
# Without a number of jobs, work runs alone for this long. Workers are then started for any time
# that is left beyond their own start, which takes seconds since they import torch.
_ALONE_SECONDS = 0.5
_WORTH_A_WORKER_SECONDS = 5.0
_POLL_SECONDS = 0.02


def available_cores() -> int:
    """The cores that this process may use, within its affinity and any container's quota."""
    import loky

    return loky.cpu_count()


class Workers:
    """This process, and up to `jobs` - 1 others that start when there is work for them."""

    def __init__(self, jobs: int | None) -> None:
        self.is_automatic = jobs is None
        self.jobs = available_cores() if jobs is None else count("jobs", jobs, 1, MAX_JOBS)
        self.idle: list[WorkerProcess] = []

    def map(
        self,
        function: Callable[[Piece, Report], Outcome],
        pieces: Sequence[Piece],
        progress: Report | None = None,
        on_finished: Callable[[int, Outcome], object] | None = None,
    ) -> Generator[Outcome, None, None]:
        """Yield `function(piece, report)` for each piece, in order.

        Closing the generator kills the workers that are busy. `on_finished(index, outcome)` is
        called as soon as a piece is done, in any order. Both callbacks run in this thread.
        """
        job = _Job(self, function, pieces, progress, on_finished)
        startup.listeners.append(job.restart_clock)
        try:
            for index in range(len(pieces)):
                yield job.outcome(index)
        finally:
            startup.listeners.remove(job.restart_clock)
            for worker in job.busy:
                worker.close(kill=True)

    def close(self) -> None:
        while self.idle:
            self.idle.pop().close(kill=True)  # an orderly exit would wait for torch to unload


@contextmanager
def workers_for(jobs: Jobs) -> Iterator[Workers]:
    """Workers that end with the block, unless `jobs` gives some that live longer."""
    if isinstance(jobs, Workers):
        yield jobs
        return
    workers = Workers(jobs)
    try:
        yield workers
    finally:
        workers.close()


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """As in a worker. The number of threads can change a network's output in its last bits."""
    torch = sys.modules.get("torch")
    if torch is None or (threads := torch.get_num_threads()) == 1:
        yield
        return
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


class _Job(Generic[Piece, Outcome]):
    """One call of `Workers.map`."""

    def __init__(
        self,
        workers: Workers,
        function: Callable[[Piece, Report], Outcome],
        pieces: Sequence[Piece],
        progress: Report | None,
        on_finished: Callable[[int, Outcome], object] | None,
    ) -> None:
        self._workers, self._function, self._pieces = workers, function, pieces
        self._progress, self._on_finished = progress, on_finished
        self.busy: dict[WorkerProcess, int] = {}  # each one's piece
        self._finished: dict[int, Outcome] = {}
        self._begun = 0  # the number of pieces
        self._awaited = 0  # the piece that is yielded next
        self._polled_at = -math.inf
        self._clock, self._begun_before_clock = time.monotonic(), 0

    def outcome(self, index: int) -> Outcome:
        """Work until the piece `index` is finished, here or elsewhere."""
        self._awaited = index
        while index not in self._finished:
            if self._may_begin():
                own, self._begun = self._begun, self._begun + 1
                self._attend_to_workers()
                with one_torch_thread():
                    self._finish(own, self._function(self._pieces[own], self._report))
            else:
                time.sleep(_POLL_SECONDS)
                self._attend_to_workers()
        return self._finished.pop(index)

    def restart_clock(self, begins: bool) -> None:
        """Compiling is done only once, so it says nothing of the time that is left."""
        self._clock, self._begun_before_clock = time.monotonic(), max(self._begun - 1, 0)

    def _may_begin(self) -> bool:
        # Outcomes wait in memory for their turn, unless `on_finished` has dealt with them.
        most_ahead = math.inf if self._on_finished else 4 * self._workers.jobs
        return self._begun < min(len(self._pieces), self._awaited + most_ahead)

    def _report(self, amount: Any) -> None:
        if amount and self._progress:
            self._progress(amount)
        if time.monotonic() > self._polled_at + _POLL_SECONDS:
            self._attend_to_workers()

    def _finish(self, index: int, outcome: Outcome) -> None:
        self._finished[index] = outcome
        if self._on_finished:
            self._on_finished(index, outcome)

    def _attend_to_workers(self) -> None:
        """Take their messages and their outcomes, and give them further pieces."""
        self._polled_at, idle = time.monotonic(), self._workers.idle
        try:
            for worker in list(self.busy):
                self._collect(worker)
            while self._may_begin() and (idle or self._wants_another_worker()):
                worker = idle.pop() if idle else WorkerProcess()
                self.busy[worker], self._begun = self._begun, self._begun + 1
                worker.start(_work_on, self._function, self._pieces[self.busy[worker]])
        except WorkerDiedError as error:
            message = f"{error.strerror}. If memory ran out, use fewer jobs"
            raise WorkerDiedError(error.errno, message) from None

    def _collect(self, worker: WorkerProcess) -> None:
        is_done = worker.is_done  # read first, so that none of its messages is missed
        for message in worker.messages():
            if isinstance(message, str):
                warnings.warn(message, stacklevel=1)
            elif self._progress:
                self._progress(message)
        if is_done:
            outcome = worker.result()
            self._workers.idle.append(worker)
            self._finish(self.busy.pop(worker), outcome)

    def _wants_another_worker(self) -> bool:
        processes = 1 + len(self.busy)
        if processes >= self._workers.jobs:
            return False
        if not self._workers.is_automatic:
            return True
        seconds = time.monotonic() - self._clock
        begun_since = self._begun - self._begun_before_clock
        # An underestimate, since the pieces that have begun count as finished.
        work_left = seconds * processes / begun_since * (len(self._pieces) - self._begun)
        return seconds > _ALONE_SECONDS and work_left > _WORTH_A_WORKER_SECONDS * processes


def _work_on(function: Callable[[Piece, Report], Outcome], piece: Piece) -> Outcome:
    """Runs in a worker, and passes its progress and its warnings on to the parent."""
    warnings.showwarning = lambda message, *details, **more: tell_parent(str(message))
    return function(piece, _report_to_parent)


def _report_to_parent(amount: Any) -> None:
    if amount:
        tell_parent(amount)
