"""Turns Ctrl-C and SIGTERM into a request to stop at the next safe moment."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import FrameType


@dataclass
class StopRequest:
    """The first signal that arrived while signals were deferred."""

    signal_number: int = 0  # 0 until a signal comes


@contextmanager
def deferred_signals() -> Iterator[StopRequest]:
    """Record Ctrl-C and SIGTERM in the yielded request, instead of stopping the program.

    A second signal is ignored, because a launcher forwards signals that the terminal also sends.
    """
    request = StopRequest()

    def record(number: int, frame: FrameType | None) -> None:
        request.signal_number = request.signal_number or number

    # Python lets only the main thread handle signals.
    is_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if is_main else ()
    previous = {number: signal.signal(number, record) for number in numbers}
    try:
        yield request
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


@contextmanager
def signals_held() -> Iterator[None]:
    """Deliver Ctrl-C and SIGTERM after the block, for code that must not be interrupted."""
    with deferred_signals() as request:
        yield
    if request.signal_number:
        signal.raise_signal(request.signal_number)
