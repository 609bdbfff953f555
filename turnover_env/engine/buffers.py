"""Fresh arrays without fresh memory."""

import weakref
from collections import deque

import numpy as np

# Past this size malloc gives memory back to the system, which must then clear it for every array.
_RECYCLE_BYTES = 16 << 20


class Recycler:
    """Hands out float32 arrays of one shape, reusing memory that nothing refers to any more."""

    def __init__(self, rows: int, columns: int) -> None:
        self._shape = rows, columns
        self._spare: deque[np.ndarray] = deque(maxlen=2)

    def __reduce__(self) -> tuple[type, tuple[int, int]]:
        return Recycler, self._shape

    def empty(self) -> np.ndarray:
        block = self._spare.pop() if self._spare else np.empty(self._shape, np.float32)
        if block.nbytes < _RECYCLE_BYTES:
            return block
        # Made from a buffer, `owner` is the base of every view, so it outlives them all.
        owner = np.frombuffer(block.data, np.float32)
        weakref.finalize(owner, self._spare.append, block)
        return owner.reshape(self._shape)
