"""Makes the rule functions callable from numba, and compiles code that calls them."""

import hashlib
import inspect
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from numbers import Number
from types import FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.extending import register_jitable

from turnover_env import observation, rules, step
from turnover_env.engine.startup import announced, startup_work

_LIBRARIES = "numpy", "numba", "llvmlite", "math"

for _function in (
    rules.opening, rules.suit_of, rules.suit_cards, rules.trumps, rules.beaters,
    rules.following_cards, rules.replies,
    rules.legal_cards, rules.play, rules.turn_up, rules.turned_cards, rules.majority,
    rules.void_cards, rules.round_over, rules.match_over,
    step.step, step.ends_episode, step.points_needed, step.sign, step.at_least,
    observation.any_of, observation.flags, observation.variant_of, observation.time_of,
    observation.encode_points, observation.scalars,
):  # fmt: skip
    register_jitable(_function)


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` compiled on first use, and kept on disk where that is possible."""
    dispatcher = numba.njit(function, nogil=True, error_model="numpy", no_cfunc_wrapper=True)
    dispatcher.compile = startup_work()(dispatcher.compile)
    dispatcher._compiler.compile = announced(dispatcher._compiler.compile)
    with suppress(RuntimeError, OSError):  # no writable cache folder
        dispatcher._cache = _Cache(function)
    return dispatcher


def _fingerprint(value: Any, names: set[str], seen: set[Any]) -> str:
    """A text that changes with `value`, and with the functions and constants that it uses.

    Of a module, only the attributes in `names` count. `seen` has the functions met so far.
    """
    value = getattr(value, "py_func", None) or getattr(value, "_defn", value)  # numba's wrappers
    if isinstance(value, ModuleType) and value.__name__.partition(".")[0] not in _LIBRARIES:
        parts = (vars(value)[name] for name in sorted(names & vars(value).keys()))
        return " ".join(_fingerprint(p, names, seen) for p in parts if not inspect.ismodule(p))
    if isinstance(value, FunctionType):
        if value in seen or value.__module__.partition(".")[0] in _LIBRARIES:
            return ""
        seen.add(value)
        source = inspect.getsource(value)
        names = set(re.findall(r"\w+", source))
        used = (value.__globals__[name] for name in sorted(names & value.__globals__.keys()))
        return source + " ".join(
            _fingerprint(each, names, seen) for each in used if each is not compiled
        )
    if isinstance(value, np.ndarray):
        return f"{value.dtype} {value.shape} {value.tobytes()!r}"
    if isinstance(value, tuple):
        return " ".join(_fingerprint(each, names, seen) for each in value)
    return repr(value if isinstance(value, Number | str) else getattr(value, "_fields", None))


class _Cache(FunctionCache):
    """numba's cache, with two changes.

    Each version of a kernel, and of all that it uses, has files of its own for each signature.
    numba looks only at the kernel's own source file. It also reuses the names of its files, and
    writes its index first, so after a failed write that would lead to other code.

    A full disk or a damaged file only means compiling again.
    """

    def load_overload(self, signature: Any, context: Any) -> Any:
        self._choose_files(signature, context.codegen())
        return super().load_overload(signature, context)

    def save_overload(self, signature: Any, result: Any) -> None:
        self._choose_files(signature, result.codegen)
        super().save_overload(signature, result)

    def _choose_files(self, signature: Any, codegen: Any) -> None:
        source = _fingerprint(self._py_func, set(), set())
        version = f"{numba.__version__} {codegen.magic_tuple()} {signature} {source}"
        digest = hashlib.sha256(version.encode()).hexdigest()[:32]
        self._cache_file = IndexDataCacheFile(
            self._cache_path, f"{self._impl.filename_base}-{digest}", source_stamp=digest
        )

    @contextmanager
    def _guard_against_spurious_io_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError:
            pass
        except Exception:  # unpickling a file that a crash cut short can raise any error
            with suppress(OSError):
                self.flush()
