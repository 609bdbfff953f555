"""Imports a user's own code. No other module does."""

import importlib
import inspect
import re
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from turnover_env.errors import InputError

IMPORT_NAME = re.compile(r"\w+(\.\w+)*:\w+(\.\w+)*")


def import_named(name: str) -> Callable[..., Any]:
    """The function or class that `module:attribute` names."""
    if not (isinstance(name, str) and IMPORT_NAME.fullmatch(name)):
        raise InputError(f"{name!r} should have the form module:name, as in my_file:MyClass")
    module, attribute = name.split(":")
    # A console script, unlike `python -m`, does not search the working directory.
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    importlib.invalidate_caches()
    try:
        found: Any = importlib.import_module(module)
    except (ImportError, SyntaxError) as error:
        raise InputError(f"cannot import {module!r}: {error}") from error
    for part in attribute.split("."):
        found = getattr(found, part, None)
    if not callable(found):
        raise InputError(f"module {module!r} has no function or class {attribute!r}")
    return found


def signature_error(factory: Callable[..., Any], options: Mapping[str, Any]) -> str | None:
    """The reason why `factory(**options)` does not fit its signature, or None if it fits."""
    try:
        inspect.signature(factory).bind(**options)
    except TypeError as error:
        return f"cannot be made with the options [{', '.join(options)}]: {error}"
    except ValueError:  # a compiled callable with no signature
        pass
    return None
