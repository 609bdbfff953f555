"""Decides when a process has enough work to repay loading numba, which takes about a second."""

import math
import sys
from importlib import import_module
from types import ModuleType

from turnover_env.engine.startup import startup_work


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
