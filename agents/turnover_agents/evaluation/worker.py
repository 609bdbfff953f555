"""The process of an `IsolatedAgent`. `isolation` describes the requests and the answers."""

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
from turnover_agents.core.seat import Seat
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


def _take_pipes() -> tuple[IO[bytes], IO[bytes]]:
    """Move the pipes off stdin and stdout, so that an agent may print or read input safely."""
    requests = os.fdopen(os.dup(0), "rb")
    answers = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return requests, answers


def _answer(seat: Seat, game: GameOptions, request: bytes) -> int:
    """A legal card, a negated fault, or SERVICE_FAILED."""
    slot, starts_episode, observation, mask = REQUEST.unpack(request)
    slots = np.array([slot])
    observations = np.frombuffer(observation, np.float32)[None]
    masks = np.frombuffer(mask, np.int8)[None]
    try:
        if starts_episode:
            seat.start(slots, game)
        return int(seat.act(observations, masks, slots)[0])
    except ServiceError as error:
        print(error.strerror or error, file=sys.stderr, flush=True)
        return SERVICE_FAILED


def main(record_json: str, seed: str, options_json: str, calls_json: str) -> None:
    """Load the agent, and answer requests until the parent closes the pipe.

    `calls_json` is the path of the log for a language model's calls, or null.
    """
    entry = json.loads(record_json)
    (record,) = read_records({entry["name"]: entry}).values()
    game = GameOptions(**json.loads(options_json))
    calls = json.loads(calls_json)
    requests, answers = _take_pipes()

    def send(answer: int) -> None:
        answers.write(answer.to_bytes(signed=True))

    waiting: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_read_requests, args=(requests, waiting), daemon=True).start()
    startup.will_announce = False
    startup.listeners.append(lambda begins: send(STARTUP_BEGINS if begins else STARTUP_ENDS))
    try:
        seat = take_seat(record, game, int(seed), GuardedSeat)
        if calls:
            keep_calls(seat.agent, Path(calls))
    except MissingGuardError:
        send(UNGUARDED)
        sys.exit(1)
    except Exception as error:
        sys.exit(f"agent {record.name!r} did not load: {type(error).__name__}: {error}")
    send(READY_WITH_MEMORY if seat.has_memory else READY)
    while request := waiting.get():
        send(_answer(seat, game, request))


if __name__ == "__main__":
    main(*sys.argv[1:])
