"""Makes the rule functions callable from numba, and compiles code that calls them."""

import hashlib
import inspect
from collections.abc import Callable
from typing import Any

import numba
from numba.extending import register_jitable

from turnover_env import cards, observation, rules

for _function in (
    rules.opening, rules.suit_of, rules.suit_cards, rules.beaters, rules.replies,
    rules.legal_cards, rules.play, rules.round_over,
    observation.any_of, observation.flags, observation.time_of, observation.gauges,
):  # fmt: skip
    register_jitable(_function)

_RULES_DIGEST = hashlib.blake2b(
    "".join(map(inspect.getsource, (cards, rules, observation))).encode(), digest_size=6
).hexdigest()


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` compiled on first use, and kept on disk where that is possible."""
    # numba watches only a function's own file. With the rules in the cached file's name, an edit
    # to them cannot leave old rules running.
    function.__qualname__ += f"_{_RULES_DIGEST}"
    try:
        return numba.njit(function, cache=True, nogil=True, error_model="numpy")
    except RuntimeError:  # nowhere to write
        return numba.njit(function, nogil=True, error_model="numpy")
