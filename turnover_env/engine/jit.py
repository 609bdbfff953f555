"""Makes the rule functions callable from numba, and compiles code that calls them."""

import hashlib
import inspect
import io
import tokenize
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

_LIBRARIES = "numpy", "numba", "llvmlite", "math"  # their code is left out of a fingerprint

# The plain Python functions that kernels call. Their own modules must not import numba.
_SHARED_FUNCTIONS = (
    rules.majority, rules.opening, rules.suit_of, rules.suit_cards, rules.trumps, rules.beaters,
    rules.following_cards, rules.replies, rules.dealt_to, rules.legal_cards, rules.play,
    rules.turn_up, rules.turned_cards, rules.face_down_cards, rules.void_cards, rules.round_over,
    rules.match_over,
    step.step, step.ends_episode, step.points_needed, step.sign, step.at_least,
    observation.any_of, observation.flags, observation.variant_of, observation.time_of,
    observation.encode_points, observation.scalars,
)  # fmt: skip
for _function in _SHARED_FUNCTIONS:
    register_jitable(_function)


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` compiled on first use, and kept on disk where that is possible."""
    dispatcher = numba.njit(function, nogil=True, error_model="numpy", no_cfunc_wrapper=True)
    # The first method also loads from the cache. The second runs only when there is no entry.
    dispatcher.compile = startup_work()(dispatcher.compile)
    dispatcher._compiler.compile = announced(dispatcher._compiler.compile)
    with suppress(RuntimeError, OSError):  # no writable cache folder
        dispatcher._cache = _Cache(function)
    return dispatcher


def _fingerprint(value: Any, names: set[str], seen: set[Any]) -> str:
    """A text that changes with `value`, and with the functions and constants that it uses.

    Of a module, only the attributes in `names` count. `seen` has the functions met so far.
    """
    # numba keeps the Python function behind a kernel in `py_func`, and an intrinsic's in `_defn`.
    value = getattr(value, "py_func", None) or getattr(value, "_defn", value)
    if isinstance(value, ModuleType) and not _is_library(value.__name__):
        used = [each for each in _named_values(vars(value), names) if not inspect.ismodule(each)]
        return " ".join(_fingerprint(each, names, seen) for each in used)
    if isinstance(value, FunctionType):
        return _function_fingerprint(value, seen)
    if isinstance(value, np.ndarray):
        return f"{value.dtype} {value.shape} {value.tobytes()!r}"
    if isinstance(value, tuple):
        return " ".join(_fingerprint(each, names, seen) for each in value)
    if isinstance(value, Number | str):
        return repr(value)
    return repr(getattr(value, "_fields", None))  # the class of a named tuple has these


def _function_fingerprint(function: FunctionType, seen: set[Any]) -> str:
    """The source of `function`, and the fingerprints of the globals that the source names."""
    if function in seen or _is_library(function.__module__):
        return ""
    seen.add(function)
    source = inspect.getsource(function)
    # Only identifiers count, since a docstring may name a function that the code never calls.
    tokens = tokenize.generate_tokens(io.StringIO(source).readline)
    names = {token.string for token in tokens if token.type == tokenize.NAME}
    used = [each for each in _named_values(function.__globals__, names) if each is not compiled]
    return source + " ".join(_fingerprint(each, names, seen) for each in used)


def _named_values(namespace: dict[str, Any], names: set[str]) -> list[Any]:
    """The values that `namespace` has for `names`, in alphabetical order of the names."""
    return [namespace[name] for name in sorted(names & namespace.keys())]


def _is_library(module_name: str) -> bool:
    return module_name.partition(".")[0] in _LIBRARIES


class _Cache(FunctionCache):
    """numba's cache, with two changes.

    First, the names of the files hold a hash of the signature and of all the code that the kernel
    uses. numba itself notices changes only in the kernel's own source file. It also reuses the
    names of its files and writes its index first, so after a failed write the index could point to
    the code of an older version.

    Second, a full disk or a damaged file is no error: the kernel is compiled again.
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
