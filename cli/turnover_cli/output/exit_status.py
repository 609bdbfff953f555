"""Turns a command's expected errors into a short message and an exit status."""

import errno
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import Any, NoReturn

from turnover_cli.output.writer import note

FAILED = 1
BAD_INPUT = 2
# These errors come from the machine, such as a full disk. Any other OSError is due to a bad path.
_MACHINE_ERRORS = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.ENOMEM}
# torch reports a failed allocation as a RuntimeError that contains one of these.
_NO_MEMORY_PHRASES = "can't allocate memory", "not enough memory", "out of memory", "bad_alloc"


def fail(message: str, status: int) -> NoReturn:
    note(f"error: {message}")
    sys.exit(status)


@contextmanager
def _interruptible() -> Iterator[None]:
    """Make SIGINT and SIGTERM unwind the block, and then exit with 128 plus the signal's number."""
    received: list[int] = []

    def interrupt(number: int, frame: FrameType | None) -> NoReturn:
        received.append(number)
        raise KeyboardInterrupt

    with ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM):
            if signal.getsignal(number) is not signal.SIG_IGN:
                previous_handler = signal.signal(number, interrupt)
                stack.callback(signal.signal, number, previous_handler)
        try:
            yield
        except BaseException as error:
            # An interrupted library may raise another error instead, for example in its import.
            if received or isinstance(error, KeyboardInterrupt):
                first = received[0] if received else signal.SIGINT
                # Training catches signals by itself, and its error says which one arrived.
                sys.exit(128 + getattr(error, "signal_number", first))
            raise


@contextmanager
def _plain_warnings() -> Iterator[None]:
    """Show each warning once, without its source line. Hide libraries' deprecation warnings."""
    shown: set[str] = set()

    def show(message: Any, *args: Any, **kwargs: Any) -> None:
        if str(message) not in shown:
            shown.add(str(message))
            note(f"warning: {message}")

    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        warnings.showwarning = show
        yield


def _is_out_of_memory(error: Exception) -> bool:
    if isinstance(error, MemoryError):
        return True
    return any(phrase in str(error) for phrase in _NO_MEMORY_PHRASES)


@contextmanager
def exit_statuses(memory_advice: str = "") -> Iterator[None]:
    """Exit with a message on bad input (2), a full disk or memory (1), or a signal (128 + number).

    Any other exception is a bug in this package or in an agent, so it keeps its traceback.
    """
    try:
        with _interruptible(), _plain_warnings():
            yield
    except BrokenPipeError:
        raise  # typer ends quietly, as `| head` expects
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        status = FAILED if error.errno in _MACHINE_ERRORS else BAD_INPUT
        fail(f"{where}{error.strerror or error}", status)
    except (MemoryError, RuntimeError) as error:
        if not _is_out_of_memory(error):
            raise
        fail(f"out of memory. {memory_advice}".strip(), FAILED)
    except ValueError as error:
        from turnover_env.errors import InputError

        if not isinstance(error, InputError):
            raise
        fail(str(error), BAD_INPUT)
