"""The loop in which an opponent plays until it is the learner's turn again."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

MAX_CARDS_IN_A_ROW = 2  # a player replies to one trick and then leads the next

_Mask = TypeVar("_Mask")


def opponent_turns(to_move: Callable[[], _Mask]) -> Iterator[_Mask]:
    """Yield the games in which the opponent must play a card. The caller plays it each time.

    Args:
        to_move: Returns the games in which it is now the opponent's turn: a bool for one game, or
            a bool array or tensor (N,). A tensor is never read, since that would wait for its
            device. So with tensors there are always two iterations, and a mask may be all False.
    """
    for _ in range(MAX_CARDS_IN_A_ROW):
        turn = to_move()
        if turn is False or (isinstance(turn, np.ndarray) and not turn.any()):
            return
        yield turn
