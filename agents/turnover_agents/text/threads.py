"""Makes slow calls at the same time, in threads that never keep the program from ending."""

import queue
import threading
from collections.abc import Callable, Sequence
from typing import TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_POLL_SECONDS = 0.2  # Windows delivers Ctrl-C only between waits


def map_in_threads(
    function: Callable[[_Item, threading.Event], _Result],
    items: Sequence[_Item],
    threads: int,
    on_wait: Callable[[int], object],
) -> list[_Result]:
    """`function(item, stopping)` for each item.

    After an error or Ctrl-C, `stopping` is set and no further item is begun. `on_wait` is told how
    many are under way, and they are waited for. A further Ctrl-C abandons them, which the pools
    of `concurrent.futures` do not allow.
    """
    stopping = threading.Event()
    if threads == 1:
        return [function(item, stopping) for item in items]
    waiting: queue.SimpleQueue[int] = queue.SimpleQueue()
    for index in range(len(items)):
        waiting.put(index)
    results: dict[int, _Result] = {}
    errors: list[BaseException] = []
    # Not `Thread.join`, after whose interruption a running thread may count as ended.
    ended = [threading.Event() for _ in range(min(threads, len(items)))]

    def work(has_ended: threading.Event) -> None:
        try:
            while not stopping.is_set():
                try:
                    index = waiting.get_nowait()
                except queue.Empty:
                    return
                results[index] = function(items[index], stopping)
        except BaseException as error:
            errors.append(error)
            stopping.set()
        finally:
            has_ended.set()

    started = []
    try:
        for event in ended:
            threading.Thread(target=work, args=(event,), daemon=True).start()
            started.append(event)
        _wait(started, unless=stopping)
    finally:
        stopping.set()
        if under_way := [event for event in started if not event.is_set()]:
            on_wait(len(under_way))
            _wait(under_way)
    if errors:
        raise errors[0]
    return [results[index] for index in range(len(items))]


def _wait(events: list[threading.Event], unless: threading.Event | None = None) -> None:
    for event in events:
        while not event.wait(_POLL_SECONDS):
            if unless and unless.is_set():
                return
