"""Makes the rule functions callable from numba, and compiles code that calls them."""

import hashlib
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.extending import register_jitable

from turnover_env import observation, rules

for _function in (
    rules.opening, rules.suit_of, rules.suit_cards, rules.beaters, rules.replies,
    rules.legal_cards, rules.play, rules.turned_cards, rules.majority, rules.round_over,
    observation.any_of, observation.flags, observation.time_of, observation.scalars,
):  # fmt: skip
    register_jitable(_function)


@cache
def _digest(package: str) -> str:
    """A hash of all the source in turnover_env and in `package`."""
    folders = (Path(inspect.getfile(sys.modules[p])).parent for p in {"turnover_env", package})
    files = sorted(file for folder in folders for file in folder.rglob("*.py"))
    return hashlib.blake2b(b"".join(map(Path.read_bytes, files)), digest_size=6).hexdigest()


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` compiled on first use, and kept on disk where that is possible."""
    # numba checks only the function's own file for changes. A hash of the packages in the name of
    # the cache file makes it compile again after an edit to a rule or a constant in another file.
    function.__qualname__ += f"_{_digest(function.__module__.partition('.')[0])}"
    dispatcher = numba.njit(function, nogil=True, error_model="numpy")
    with suppress(RuntimeError, OSError):  # no writable cache folder
        dispatcher._cache = _OptionalCache(function)
    return dispatcher


class _OptionalCache(FunctionCache):
    """numba's cache, except that a full disk or a damaged file only means compiling again."""

    @contextmanager
    def _guard_against_spurious_io_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError:
            pass
        except Exception:  # unpickling a file that a crash cut short can raise any error
            with suppress(OSError):
                self.flush()
