"""Reuse of the memory of large observation arrays."""

import weakref
from collections import deque

import numpy as np

# Above this size, malloc returns freed memory to the system, and each new array costs page faults.
_POOLED_BYTES = 16 << 20


class BufferPool:
    """Allocates float32 arrays of one shape, in the memory of earlier ones that were freed."""

    def __init__(self, rows: int, columns: int) -> None:
        self._shape = rows, columns
        self._spare: deque[np.ndarray] = deque(maxlen=2)

    def __reduce__(self) -> tuple[type, tuple[int, int]]:
        return BufferPool, self._shape

    def empty(self) -> np.ndarray:
        block = self._spare.pop() if self._spare else np.empty(self._shape, np.float32)
        if block.nbytes < _POOLED_BYTES:
            return block
        # `owner` is the base of every view of the result, so it is freed after all of them.
        owner = np.frombuffer(block.data, np.float32)
        weakref.finalize(owner, self._spare.append, block)
        return owner.reshape(self._shape)
