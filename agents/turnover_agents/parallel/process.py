"""A worker process, for evaluations and sweeps.

Each worker is a separate loky executor, since one dead worker breaks a whole executor. Unlike
the standard library's pools, loky does not run the user's script again in a worker.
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
    """A process that runs one function at a time.

    The process starts when it is given its first function, and it ends if its parent does.

    Args:
        threads: The number of threads that torch and numpy may use in the process.
    """

    def __init__(self, threads: int = 1) -> None:
        import loky

        self._pipe, self._workers_pipe = Pipe()
        self._future: Future[Any] = Future()
        thread_limits = dict.fromkeys(_THREAD_VARIABLES, str(threads))
        self._executor = loky.ProcessPoolExecutor(
            max_workers=1,
            initializer=_set_up_worker,
            initargs=(self._workers_pipe,),
            env=thread_limits | {"PYTHONUNBUFFERED": "1"},
        )

    def start(self, function: Callable[..., Any], *arguments: Any) -> None:
        """Begin `function(*arguments)` in the worker, without waiting for it."""
        try:
            # Ctrl-C during the start could leave a process that nothing stops.
            with signals_held():
                self._future = self._executor.submit(function, *arguments)
        except BrokenExecutor as error:
            raise _died_error(error) from None

    @property
    def is_done(self) -> bool:
        """Whether the latest function has returned or raised."""
        return self._future.done()

    def result(self) -> Any:
        """Wait for the function, and return its result or raise its exception."""
        try:
            return self._future.result()
        except BrokenExecutor as error:
            raise _died_error(error) from None

    def messages(self) -> Iterator[Any]:
        """What the worker has given to `tell_parent` since the last call."""
        while self._pipe.poll():
            yield self._pipe.recv()

    def ask_to_stop(self) -> None:
        """Raise SIGTERM in the worker, which makes a training run save and stop.

        The request goes through the pipe, since on Windows a signal from outside kills at once.
        """
        self._pipe.send(None)

    def close(self, *, kill: bool) -> None:
        """End the process: at once with `kill`, and otherwise after its function returns."""
        self._executor.shutdown(kill_workers=kill)
        self._pipe.close()
        self._workers_pipe.close()


def tell_parent(message: Any) -> None:
    """In a worker, send a message to `WorkerProcess.messages`."""
    _to_parent.send(message)


def _set_up_worker(pipe: Any) -> None:
    """Runs once in a new worker, with its end of the pipe."""
    global _to_parent
    _to_parent = pipe
    # A terminal sends Ctrl-C to every process, and the parent decides what follows.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # What a user's agent prints must not end up in a command's JSON.
    os.dup2(2, 1)  # Send standard output to standard error, even from compiled code.
    sys.stdout = sys.stderr
    startup.will_announce = False
    warnings.simplefilter("ignore", DeprecationWarning)
    threading.Thread(target=_stop_when_asked, args=(pipe,), daemon=True).start()


def _stop_when_asked(pipe: Any) -> None:
    """Raise SIGTERM in this worker once the parent asks for it, or dies."""
    with suppress(EOFError, OSError):  # These mean that the parent has died.
        pipe.recv()
    # The signal is repeated, since a training run handles the first by saving and returning.
    while True:
        signal.raise_signal(signal.SIGTERM)
        threading.Event().wait(1)


def _died_error(error: BrokenExecutor) -> WorkerDiedError:
    """Our error for a dead worker, with the exit code that loky's message gives."""
    exit_code = re.search(r"exit codes of the workers are \{\w*\((-?\d+)\)", str(error))
    cause = "ended unexpectedly"
    if exit_code:
        status = int(exit_code[1])
        cause = f"was stopped by signal {-status}" if status < 0 else f"exited with status {status}"
    return WorkerDiedError(errno.EIO, f"a worker process {cause}")
