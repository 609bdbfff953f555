"""Measures how an update's time divides between its activities."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

import torch


class Stopwatch:
    """Adds up wall seconds by activity. Time in a nested activity counts for that one alone."""

    def __init__(self, device: torch.device) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        self._device = device

    @contextmanager
    def __call__(self, activity: str) -> Iterator[None]:
        """Time a `with` block as `activity`. At its end, this waits for the device."""
        start = time.perf_counter()
        counted_before = sum(self.seconds.values())
        yield
        if self._device.type == "cuda":
            torch.cuda.synchronize(self._device)
        nested = sum(self.seconds.values()) - counted_before
        self.seconds[activity] += time.perf_counter() - start - nested
