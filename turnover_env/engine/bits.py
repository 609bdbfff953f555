"""Operations on sets of cards. They can be called only from numba code."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic, register_jitable


@intrinsic
def lowest(typing_context: Any, cards: Any) -> Any:
    """The lowest card of a set that is not empty."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], context.get_constant(types.boolean, False))

    return types.int64(types.int64), generate


@intrinsic
def size(typing_context: Any, cards: Any) -> Any:
    """How many cards a set has."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.int64), generate


@register_jitable
def up_to_highest(cards: int) -> int:
    """Every card numbered no higher than the highest of `cards`; none if that is empty."""
    for shift in (1, 2, 4, 8, 16, 32):
        cards |= cards >> shift
    return cards


@register_jitable
def any_one(cards: int, rng: np.random.Generator) -> int:
    """A uniformly random card of a set that is not empty."""
    for _ in range(int(rng.random() * size(cards))):
        cards &= cards - 1  # drops the lowest card
    return lowest(cards)
