"""Writes the observations of many games in one pass over memory.

Writing 2 kB a game is most of a batch step's cost. So the result is a single gather from a table
of rows of 8 floats: the first 256 rows spell out each byte of flags, and the rest hold every
game's times and gauges.
"""

from collections.abc import Sequence

import numpy as np

from turnover_env.cards import CARDS, Ints
from turnover_env.observation import FLAGS, OBSERVATION_SIZE, TIMES

_ROW = 8
_BYTES = 256
_TAIL = OBSERVATION_SIZE - FLAGS


class BatchEncoder:
    """Holds the games' times, and joins them with flags and gauges."""

    def __init__(self, games: int) -> None:
        self._table = np.zeros(_BYTES * _ROW + games * _TAIL, np.float32)
        every_byte = np.arange(_BYTES, dtype=np.uint8)
        self._table[: _BYTES * _ROW] = np.unpackbits(every_byte, bitorder="little")
        self._starts = _BYTES * _ROW + _TAIL * np.arange(games)
        self._rows = np.zeros((games, OBSERVATION_SIZE // _ROW), np.intp)
        self._rows[:, FLAGS // _ROW :] = self._starts[:, None] // _ROW + np.arange(_TAIL // _ROW)
        self._words = np.zeros((games, FLAGS // 64), "<i8")

    @property
    def _tails(self) -> np.ndarray:
        # Not stored: a stored view would come apart from the table in a copy or a pickle.
        return self._table[_BYTES * _ROW :].reshape(-1, _TAIL)

    @property
    def times(self) -> np.ndarray:
        """A writable view (N, 104): when each card was played, then when each was turned."""
        return self._tails[:, :TIMES]

    def mark_played(self, games: np.ndarray | slice, cards: np.ndarray, time: np.ndarray) -> None:
        self._table[self._starts[games] + cards] = time

    def mark_turned(self, games: np.ndarray, cards: np.ndarray, time: np.ndarray) -> None:
        # NO_CARD lands on the first gauge, which `encode` writes afresh.
        self._table[self._starts[games] + CARDS + cards] = time

    def encode(self, flags: Sequence[np.ndarray], gauges: Sequence[Ints]) -> np.ndarray:
        """Fresh observations, float32 (N, D)."""
        word = flags[0]
        for index, bits in enumerate(flags[1:], start=1):
            column, shift = divmod(index * CARDS, 64)
            word = word | bits << shift
            if shift + CARDS >= 64:
                self._words[:, column] = word
                word = bits >> 64 - shift
        tails = self._tails
        for column, gauge in enumerate(gauges, start=TIMES):
            tails[:, column] = gauge
        self._rows[:, : FLAGS // _ROW] = self._words.view(np.uint8)
        gathered = self._table.reshape(-1, _ROW).take(self._rows, axis=0, mode="wrap")
        return gathered.reshape(-1, OBSERVATION_SIZE)
