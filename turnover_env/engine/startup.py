"""Marks work that a process does once, such as compiling, so that a move's clock can skip it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

# Each is called with True when such work begins, and with False when it ends. The work may nest.
listeners: list[Callable[[bool], object]] = []


@contextmanager
def startup_work() -> Iterator[None]:
    for listener in listeners:
        listener(True)
    try:
        yield
    finally:
        for listener in listeners:
            listener(False)
