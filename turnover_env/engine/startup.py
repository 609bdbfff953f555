"""Marks the work that a process does only once, such as compiling.

Timers leave that work out of their figures, and the user is told the reason for the wait.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

# Each is called with True when such work begins, and with False when it ends. The work may nest.
listeners: list[Callable[[bool], object]] = []
# Whether compiling is yet to be announced. Workers leave that to their parent.
will_announce = True


@contextmanager
def startup_work() -> Iterator[None]:
    """Tell the `listeners` that the block does such work."""
    for listener in listeners:
        listener(True)
    try:
        yield
    finally:
        for listener in listeners:
            listener(False)


def announced(compiler: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `compiler`, so that the first compilation in a process prints a notice."""

    def compile_with_notice(*arguments: Any) -> Any:
        global will_announce
        if will_announce:
            will_announce = False
            print("Compiling for this machine. Later runs need not wait for it.", file=sys.stderr)
        return compiler(*arguments)

    return compile_with_notice
