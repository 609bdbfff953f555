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
# A callback that takes the amount of work just done. A piece must call it often, with 0 if need be,
# since this process checks on its workers only during those calls.
Report: TypeAlias = Callable[[Any], object]
# A number of processes, None to choose it by the amount of work, or workers that are shared.
Jobs: TypeAlias = "int | Workers | None"

MAX_JOBS = 1024
# When the number of jobs is automatic, this process first works alone for this long.
_ALONE_SECONDS = 0.5
# It then starts a worker whenever more than this much work is left for each process. Less would not
# repay the worker's start, which takes seconds since it imports torch.
_WORTH_A_WORKER_SECONDS = 5.0
_POLL_SECONDS = 0.02
_PIECES_AHEAD_PER_JOB = 4  # This limits the outcomes that wait in memory for their turn.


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
        call = _MapCall(self, function, pieces, progress, on_finished)
        startup.listeners.append(call.restart_clock)
        try:
            for index in range(len(pieces)):
                yield call.outcome(index)
        finally:
            startup.listeners.remove(call.restart_clock)
            for worker in call.busy:
                worker.close(kill=True)

    def close(self) -> None:
        """End the idle workers."""
        while self.idle:
            self.idle.pop().close(kill=True)  # An orderly exit would wait for torch to unload.


@contextmanager
def workers_for(jobs: Jobs) -> Iterator[Workers]:
    """New workers that end with the block, or the `Workers` in `jobs`, which stay open."""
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
    """Limit torch to one thread within the block, as it is in a worker.

    The number of threads can change the last bits of a network's output.
    """
    torch = sys.modules.get("torch")
    if torch is None or torch.get_num_threads() == 1:
        yield
        return
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


class _MapCall(Generic[Piece, Outcome]):
    """The state of one call of `Workers.map`. Pieces begin in the order of their indices."""

    def __init__(
        self,
        workers: Workers,
        function: Callable[[Piece, Report], Outcome],
        pieces: Sequence[Piece],
        progress: Report | None,
        on_finished: Callable[[int, Outcome], object] | None,
    ) -> None:
        self._workers = workers
        self._function = function
        self._pieces = pieces
        self._progress = progress
        self._on_finished = on_finished
        self.busy: dict[WorkerProcess, int] = {}  # the index of each busy worker's piece
        self._finished: dict[int, Outcome] = {}  # the outcomes that are not yet yielded, by index
        self._begun = 0  # the number of pieces that have begun
        self._awaited = 0  # the index of the piece that is yielded next
        self._polled_at = -math.inf
        # The time per piece is estimated from the pieces that have begun since the clock started.
        self._clock_started_at = time.monotonic()
        self._begun_before_clock = 0

    def outcome(self, index: int) -> Outcome:
        """Work until the piece `index` is finished, by this process or by a worker."""
        self._awaited = index
        while index not in self._finished:
            if self._may_begin():
                self._do_next_piece_here()
            else:
                time.sleep(_POLL_SECONDS)
                self._poll_workers()
        return self._finished.pop(index)

    def restart_clock(self, begins: bool) -> None:
        """Called when startup work, such as compiling, begins or ends.

        Such work is done only once, so it must not count in the estimate of the time that is left.
        """
        self._clock_started_at = time.monotonic()
        self._begun_before_clock = max(self._begun - 1, 0)  # The current piece counts as new.

    def _may_begin(self) -> bool:
        """Whether another piece is left, and may begin yet."""
        # Outcomes wait in memory for their turn, unless `on_finished` has dealt with them.
        most_ahead = math.inf if self._on_finished else _PIECES_AHEAD_PER_JOB * self._workers.jobs
        return self._begun < min(len(self._pieces), self._awaited + most_ahead)

    def _take_next_index(self) -> int:
        index = self._begun
        self._begun += 1
        return index

    def _do_next_piece_here(self) -> None:
        index = self._take_next_index()
        self._poll_workers()
        with one_torch_thread():
            outcome = self._function(self._pieces[index], self._report)
            self._finish(index, outcome)

    def _report(self, amount: Any) -> None:
        """The `Report` of a piece that runs in this process."""
        if amount and self._progress:
            self._progress(amount)
        if time.monotonic() > self._polled_at + _POLL_SECONDS:
            self._poll_workers()

    def _finish(self, index: int, outcome: Outcome) -> None:
        self._finished[index] = outcome
        if self._on_finished:
            self._on_finished(index, outcome)

    def _poll_workers(self) -> None:
        """Collect the workers' messages and outcomes, and give them further pieces."""
        self._polled_at = time.monotonic()
        idle = self._workers.idle
        try:
            for worker in list(self.busy):
                self._collect(worker)
            while self._may_begin() and (idle or self._wants_another_worker()):
                worker = idle.pop() if idle else WorkerProcess()
                index = self._take_next_index()
                self.busy[worker] = index
                worker.start(_work_on, self._function, self._pieces[index])
        except WorkerDiedError as error:
            message = f"{error.strerror}. If memory ran out, use fewer jobs"
            raise WorkerDiedError(error.errno, message) from None

    def _collect(self, worker: WorkerProcess) -> None:
        """Pass on a worker's warnings and progress, and take its outcome if it has finished."""
        is_done = worker.is_done  # Read first, so that none of its messages is missed.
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
        elapsed = time.monotonic() - self._clock_started_at
        # An underestimate, since the pieces that have begun count as finished.
        seconds_per_piece = elapsed * processes / (self._begun - self._begun_before_clock)
        seconds_left = seconds_per_piece * (len(self._pieces) - self._begun)
        return elapsed > _ALONE_SECONDS and seconds_left > _WORTH_A_WORKER_SECONDS * processes


def _work_on(function: Callable[[Piece, Report], Outcome], piece: Piece) -> Outcome:
    """Do one piece in a worker, and pass its progress and its warnings on to the parent."""
    warnings.showwarning = lambda message, *details, **more: tell_parent(str(message))
    return function(piece, _report_to_parent)


def _report_to_parent(amount: Any) -> None:
    if amount:
        tell_parent(amount)
