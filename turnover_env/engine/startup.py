"""The work that a process does only once, such as loading numba and compiling.

Timers leave that work out of their figures, and the user is told the reason for the wait. A small
job does without numba, which takes about a second to load.
"""

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType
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


class WorkMeter:
    """Counts the calls that the numba kernels in `module` could serve, with the same results.

    Args:
        module: The name of that module.
        calls: After so many calls, more are likely to follow.
        rows: A single call with so many rows is a sign of a large job.
    """

    def __init__(self, module: str, *, calls: int, rows: float = math.inf) -> None:
        self._module = module
        self._calls_left = calls
        self._rows = rows

    @property
    def is_loaded(self) -> bool:
        """Whether this process has imported the kernels, for any caller."""
        return self._module in sys.modules

    def kernels(self) -> ModuleType:
        """The module of the kernels, which is imported on first use."""
        if not self.is_loaded:
            with startup_work():
                import_module(self._module)
        return import_module(self._module)

    def wants_numba(self, rows: int = 1) -> bool:
        """Count a call with `rows` rows, and say whether the kernels should serve it."""
        self._calls_left -= 1
        return self._calls_left < 0 or rows >= self._rows or self.is_loaded
