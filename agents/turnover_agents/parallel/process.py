"""One worker process. Evaluations and sweeps both use these.

Each is a loky executor of its own, since one dead worker breaks a whole executor. Unlike the
standard library's pools, loky does not run the user's script again in a worker.
"""

import errno
import os
import re
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future
from contextlib import suppress
from multiprocessing import Pipe
from typing import Any

from turnover_agents.core.interrupts import signals_held
from turnover_env.engine import startup

_THREAD_VARIABLES = "OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"
_to_parent: Any = None  # in a worker, its end of the pipe


class WorkerDiedError(OSError):
    """A worker process was killed, or crashed."""


class WorkerProcess:
    """It runs one function at a time. It starts with the first, and ends if its parent does."""

    def __init__(self, threads: int = 1) -> None:
        import loky

        self._pipe, self._far_end = Pipe()
        self._future: Future[Any] = Future()
        self._executor = loky.ProcessPoolExecutor(
            1,
            initializer=_set_up,
            initargs=(self._far_end,),
            env=dict.fromkeys(_THREAD_VARIABLES, str(threads)) | {"PYTHONUNBUFFERED": "1"},
        )

    def start(self, function: Callable[..., Any], *arguments: Any) -> None:
        try:
            with signals_held():  # or Ctrl-C could leave a process that nothing stops
                self._future = self._executor.submit(function, *arguments)
        except BrokenExecutor as error:
            raise _death(error) from None

    @property
    def is_done(self) -> bool:
        return self._future.done()

    def result(self) -> Any:
        """Wait for what the function returns or raises."""
        try:
            return self._future.result()
        except BrokenExecutor as error:
            raise _death(error) from None

    def messages(self) -> Iterator[Any]:
        """What the worker has given to `tell_parent` since the last call."""
        while self._pipe.poll():
            yield self._pipe.recv()

    def ask_to_stop(self) -> None:
        """Raise SIGTERM in the worker, on which a training run saves.

        It goes through the pipe, since on Windows a signal from outside kills at once.
        """
        self._pipe.send(None)

    def close(self, *, kill: bool) -> None:
        """End the process, at once or after its function."""
        self._executor.shutdown(kill_workers=kill)
        self._pipe.close()
        self._far_end.close()


def tell_parent(message: Any) -> None:
    """In a worker, send a message to `WorkerProcess.messages`."""
    _to_parent.send(message)


def _set_up(pipe: Any) -> None:
    global _to_parent
    _to_parent = pipe
    # A terminal sends Ctrl-C to every process, and the parent decides what follows.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # What a user's agent prints must not end up in a command's JSON.
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    startup.will_announce = False
    warnings.simplefilter("ignore", DeprecationWarning)
    threading.Thread(target=_stop_when_asked, args=(pipe,), daemon=True).start()


def _stop_when_asked(pipe: Any) -> None:
    with suppress(EOFError, OSError):  # the parent has died
        pipe.recv()
    # Repeated, since a run takes the first for a request to save, and then returns.
    while True:
        signal.raise_signal(signal.SIGTERM)
        threading.Event().wait(1)


def _death(error: BrokenExecutor) -> WorkerDiedError:
    found = re.search(r"exit codes of the workers are \{\w*\((-?\d+)\)", str(error))
    cause = "ended unexpectedly"
    if found:
        status = int(found[1])
        cause = f"was stopped by signal {-status}" if status < 0 else f"exited with status {status}"
    return WorkerDiedError(errno.EIO, f"a worker process {cause}")
