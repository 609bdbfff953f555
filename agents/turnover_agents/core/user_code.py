"""Names and imports a user's own code. All imports of such code go through this module."""

import importlib
import inspect
import re
import sys
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from pathlib import Path
from types import ModuleType
from typing import Any

from turnover_env.errors import InputError

IMPORT_NAME = re.compile(r"\w+(\.\w+)*:\w+(\.\w+)*")
Code = str | Callable[..., Any]  # a class or a function, or its `module:attribute`

GUARD_ADVICE = 'Put the script\'s own work under the guard `if __name__ == "__main__":`'
# The name of the user's module that is being imported, if any.
_IMPORTING: ContextVar[str] = ContextVar("importing", default="")


class MissingGuardError(InputError):
    """A user's script started its whole work again when its agent or class was imported."""


def require_main_guard(function: str) -> None:
    """Refuse a call of `function` that the import of a user's module has caused.

    A function that imports users' code, and may start processes, calls this first.
    """
    if module := _IMPORTING.get():
        raise MissingGuardError(f"importing {module!r} calls {function}() again. {GUARD_ADVICE}")


def code_name(code: Any) -> Any:
    """The `module:name` of a class or function, for `import_named`. Other values are unchanged."""
    if not callable(code):
        return code
    if not hasattr(code, "__qualname__"):
        raise InputError(f"expected a class or a function, not a {type(code).__name__} object")
    # This drops the brackets of `<locals>` and `<lambda>`, so that the name matches IMPORT_NAME.
    parts = (re.sub(r"[^\w.]", "", part) for part in (code.__module__, code.__qualname__))
    return ":".join(parts)


def import_named(name: Code) -> Callable[..., Any]:
    """The function or class that `module:attribute` names, or `name` itself if it is one."""
    if callable(name):
        return name
    if not (isinstance(name, str) and IMPORT_NAME.fullmatch(name)):
        raise InputError(f"{name!r} should have the form module:name, as in my_file:MyClass")
    module, attribute = name.split(":")
    found: Any = _import_module(module)
    for part in attribute.split("."):
        found = getattr(found, part, None)
    if not callable(found):
        problem = f"module {module!r} has no function or class {attribute!r}"
        if module == "__main__" or ".locals." in attribute:
            problem += (
                ". It was defined in a notebook, a script or a function: "
                "pass the class itself from Python, or put it in a file and name that"
            )
        raise InputError(problem)
    return found


def _import_module(module: str) -> ModuleType:
    # A console script, unlike `python -m`, does not search the working directory.
    here = str(Path.cwd())
    if here not in sys.path:
        sys.path.append(here)
    importlib.invalidate_caches()
    token = _IMPORTING.set(module)
    try:
        return importlib.import_module(module)
    except (ImportError, SyntaxError) as error:
        raise InputError(f"cannot import {module!r}: {error}") from error
    finally:
        _IMPORTING.reset(token)


def signature_error(
    factory: Callable[..., Any], options: Mapping[str, Any], *, positional: int = 0
) -> str | None:
    """Why `options`, after some `positional` arguments, do not fit `factory`. None if they fit."""
    placeholders = [None] * positional
    try:
        inspect.signature(factory).bind(*placeholders, **options)
    except TypeError as error:
        return f"cannot be made with the options [{', '.join(options)}]: {error}"
    except ValueError:  # a compiled callable with no signature
        pass
    return None
