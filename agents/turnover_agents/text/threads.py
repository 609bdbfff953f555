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
    """The result of `function(item, stopping)` for each item, in order.

    After an error or Ctrl-C, the event `stopping` is set and no further call begins. This function
    then passes the number of running calls to `on_wait`, and waits for them. A second Ctrl-C
    abandons them, which the pools of `concurrent.futures` do not allow.
    """
    stopping = threading.Event()
    if threads == 1:
        return [function(item, stopping) for item in items]
    waiting: queue.SimpleQueue[int] = queue.SimpleQueue()
    for index in range(len(items)):
        waiting.put(index)
    results: dict[int, _Result] = {}
    errors: list[BaseException] = []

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

    # Each thread sets an event when it ends. `Thread.join` would not do: if it is interrupted, a
    # thread that is still running may count as ended.
    endings = []
    try:
        for _ in range(min(threads, len(items))):
            has_ended = threading.Event()
            threading.Thread(target=work, args=(has_ended,), daemon=True).start()
            endings.append(has_ended)
        _wait_for_all(endings, unless=stopping)
    finally:
        stopping.set()
        running = [has_ended for has_ended in endings if not has_ended.is_set()]
        if running:
            on_wait(len(running))
            _wait_for_all(running)
    if errors:
        raise errors[0]
    return [results[index] for index in range(len(items))]


def _wait_for_all(events: list[threading.Event], unless: threading.Event | None = None) -> None:
    """Wait until all `events` are set, or until the event `unless` is."""
    for event in events:
        while not event.wait(_POLL_SECONDS):
            if unless and unless.is_set():
                return
