"""From the ways a command can fail to a short message and an exit status."""

import errno
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import NoReturn

FAILED, BAD_INPUT = 1, 2
_MACHINE_FAULTS = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO}


def fail(message: str, status: int) -> NoReturn:
    print(f"error: {message}", file=sys.stderr)
    sys.exit(status)


class _Terminated(KeyboardInterrupt):
    """SIGTERM, which every command then handles as it does Ctrl-C."""

    signal_number = signal.SIGTERM


def _terminate(number: int, frame: FrameType | None) -> NoReturn:
    raise _Terminated


@contextmanager
def exit_statuses() -> Iterator[None]:
    """Any other exception is a bug, ours or an agent's, and keeps its traceback."""
    previous = signal.signal(signal.SIGTERM, _terminate)
    try:
        yield
    except KeyboardInterrupt as interrupt:
        sys.exit(128 + getattr(interrupt, "signal_number", signal.SIGINT))
    except BrokenPipeError:
        raise  # typer ends quietly, as `| head` expects
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        status = FAILED if error.errno in _MACHINE_FAULTS else BAD_INPUT
        fail(f"{where}{error.strerror or error}", status)
    except ValueError as error:
        from turnover_env.errors import InputError

        if not isinstance(error, InputError):
            raise
        fail(str(error), BAD_INPUT)
    finally:
        signal.signal(signal.SIGTERM, previous)
