"""Makes the rule functions callable from numba, and compiles code that calls them."""

import hashlib
import inspect
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.extending import register_jitable

from turnover_env import observation, rules

for _function in (
    rules.opening, rules.suit_of, rules.suit_cards, rules.beaters, rules.replies,
    rules.legal_cards, rules.play, rules.majority, rules.round_over,
    observation.any_of, observation.flags, observation.time_of, observation.gauges,
):  # fmt: skip
    register_jitable(_function)


@cache
def _digest(folder: Path) -> str:
    """A hash of the source in this package and in `folder`."""
    files = sorted({*Path(__file__).parent.glob("*.py"), *folder.glob("*.py")})
    return hashlib.blake2b(b"".join(map(Path.read_bytes, files)), digest_size=6).hexdigest()


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` compiled on first use, and kept on disk where that is possible."""
    # numba watches only a function's own file. With a hash of what it may call in the cached
    # file's name, an edit to the rules cannot leave old rules running.
    function.__qualname__ += f"_{_digest(Path(inspect.getfile(function)).parent)}"
    try:
        return numba.njit(function, cache=True, nogil=True, error_model="numpy")
    except RuntimeError:  # nowhere to write
        return numba.njit(function, nogil=True, error_model="numpy")
