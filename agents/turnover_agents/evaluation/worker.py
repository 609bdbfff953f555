"""The process of an `IsolatedAgent`. Its arguments are JSON values."""

import json
import os
import queue
import sys
import threading
from pathlib import Path
from typing import IO

import numpy as np

from turnover_agents.core.agent_record import read_records
from turnover_agents.core.protocol import ServiceError
from turnover_agents.core.user_code import MissingGuardError
from turnover_agents.evaluation.faults import GuardedSeat
from turnover_agents.evaluation.isolation import (
    READY,
    READY_WITH_MEMORY,
    REQUEST,
    SERVICE_FAILED,
    STARTUP_BEGINS,
    STARTUP_ENDS,
    UNGUARDED,
)
from turnover_agents.loading import take_seat
from turnover_agents.text.text_agent import keep_calls
from turnover_env.engine import startup
from turnover_env.options import GameOptions


def _read_requests(requests: IO[bytes], waiting: "queue.SimpleQueue[bytes]") -> None:
    """Copy each request to the queue. Exit when the pipe closes, even if the agent is hanging."""
    while request := requests.read(REQUEST.size):
        waiting.put(request)
    os._exit(1)


def main(stored: str, seed: str, options: str, calls: str) -> None:
    entry, game = json.loads(stored), GameOptions(**json.loads(options))
    (record,) = read_records({entry["name"]: entry}).values()
    # Move the pipes off stdin and stdout, so that an agent may print or read input safely.
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    waiting: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_read_requests, args=(requests, waiting), daemon=True).start()
    startup.will_announce = False
    startup.listeners.append(
        lambda begins: answers.write(bytes([STARTUP_BEGINS if begins else STARTUP_ENDS]))
    )
    try:
        seat = take_seat(record, game, int(seed), GuardedSeat)
        if log := json.loads(calls):
            keep_calls(seat.agent, Path(log))
    except MissingGuardError:
        answers.write(bytes([UNGUARDED]))
        sys.exit(1)
    except Exception as error:
        sys.exit(f"agent {record.name!r} did not load: {type(error).__name__}: {error}")
    answers.write(bytes([READY_WITH_MEMORY if seat.has_memory else READY]))
    while request := waiting.get():
        slot, is_new, seen, mask = REQUEST.unpack(request)
        slots, rows = (
            np.array([slot]),
            (np.frombuffer(seen, np.float32), np.frombuffer(mask, np.int8)),
        )
        try:
            seat.start(slots[:is_new], game)
            card = seat.act(rows[0][None], rows[1][None], slots)[0]
        except ServiceError as error:
            print(error.strerror or error, file=sys.stderr, flush=True)
            card = SERVICE_FAILED
        answers.write(int(card).to_bytes(signed=True))


if __name__ == "__main__":
    main(*sys.argv[1:])
