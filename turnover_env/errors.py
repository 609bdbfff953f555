"""The error for bad input, and the input checks that all packages share."""

import difflib
import operator
from collections.abc import Collection, Iterable
from decimal import Decimal
from typing import Any

import numpy as np

_BOOLEANS = bool, np.bool_


class InputError(ValueError):
    """Bad input. The message names the cause, so it can be shown without a traceback."""


def integer(name: str, value: Any, low: int, high: int) -> int:
    """`value` as a plain int in `low..high`. Numpy integers count; floats and booleans do not."""
    try:
        number = operator.index(value)
    except TypeError:
        pass
    else:
        if low <= number <= high and not isinstance(value, _BOOLEANS):
            return number
    raise InputError(f"{name} must be an integer in {low}..{high}, not {value!r}")


def whole_number(text: str) -> int | str:
    """The integer in a text such as 1000, 1_000 or 1e3. Any other text is returned as it is."""
    try:
        number = Decimal(text)
        # The limit on the digits keeps 1e999999999 from filling the memory.
        return int(number) if number.adjusted() < 100 and number == int(number) else text
    except (ArithmeticError, ValueError):
        return text


def count(name: str, value: Any, low: int, high: int) -> int:
    """Like `integer`, but it also accepts a float with a whole value, such as 1e4."""
    is_whole = isinstance(value, float) and value.is_integer()
    return integer(name, int(value) if is_whole else value, low, high)


def one_of(name: str, value: Any, choices: Collection[Any]) -> None:
    """Raise InputError if `value` is not among `choices`."""
    if value not in tuple(choices):
        listed = ", ".join(repr(choice) for choice in choices)
        raise InputError(f"{name} must be one of {listed}, not {value!r}")


def missing_extra(extra: str, error: ImportError) -> ImportError:
    """The error to raise when an optional library could not be imported."""
    return ImportError(
        f"{error}. This needs turnover-bridge's {extra!r} extra: "
        f"in a clone, run pip install '.[{extra}]'"
    )


def suggestion(word: str, known: Iterable[str]) -> str:
    """A hint naming the known word nearest to a misspelt one, or nothing if none is near."""
    close = difflib.get_close_matches(word.lower(), list(known), n=1)
    return f" (did you mean {close[0]!r}?)" if close else ""
