"""Turns a command's expected errors into a short message and an exit status."""

import errno
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import Any, NoReturn

from turnover_cli.output.messages import note

FAILED, BAD_INPUT = 1, 2
_MACHINE_FAULTS = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.ENOMEM}
# torch reports a failed allocation as a RuntimeError.
_NO_MEMORY = "can't allocate memory", "not enough memory", "out of memory", "bad_alloc"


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
                stack.callback(signal.signal, number, signal.signal(number, interrupt))
        try:
            yield
        except BaseException as error:
            # An interrupted library may raise another error instead, for example in its import.
            if received or isinstance(error, KeyboardInterrupt):
                first = received[0] if received else signal.SIGINT
                sys.exit(128 + getattr(error, "signal_number", first))
            raise


@contextmanager
def _plain_warnings() -> Iterator[None]:
    """Show each warning once, without its source line. Hide libraries' deprecation warnings."""
    shown: set[str] = set()

    def show(message: Any, *details: Any, **more: Any) -> None:
        if str(message) not in shown:
            shown.add(str(message))
            note(f"warning: {message}")

    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        warnings.showwarning = show
        yield


@contextmanager
def exit_statuses(memory_advice: str = "") -> Iterator[None]:
    """Exit with a message on bad input (2), a full disk or memory (1), or a signal (128 + number).

    Any other exception is a bug, ours or an agent's, and keeps its traceback.
    """
    try:
        with _interruptible(), _plain_warnings():
            yield
    except BrokenPipeError:
        raise  # typer ends quietly, as `| head` expects
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        status = FAILED if error.errno in _MACHINE_FAULTS else BAD_INPUT
        fail(f"{where}{error.strerror or error}", status)
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and not any(text in str(error) for text in _NO_MEMORY):
            raise
        fail(f"out of memory. {memory_advice}".strip(), FAILED)
    except ValueError as error:
        from turnover_env.errors import InputError

        if not isinstance(error, InputError):
            raise
        fail(str(error), BAD_INPUT)
