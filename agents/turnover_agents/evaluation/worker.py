"""The process of a `faults.IsolatedAgent`. Its arguments are the agent's record and seed."""

import json
import os
import queue
import sys
import threading
from typing import IO

import numpy as np

from turnover_agents.core.agent_record import AgentRecord
from turnover_agents.evaluation.faults import READY, guarded_cards
from turnover_agents.loading import load_agent
from turnover_env import OBSERVATION_SIZE
from turnover_env.cards import CARDS

_OBSERVATION_BYTES = 4 * OBSERVATION_SIZE


def _read_requests(requests: IO[bytes], waiting: "queue.SimpleQueue[bytes]") -> None:
    """Copy each request to the queue. Exit when the pipe closes, even if the agent is hanging."""
    while request := requests.read(_OBSERVATION_BYTES + CARDS):
        waiting.put(request)
    os._exit(1)


def main(stored: str, seed: str) -> None:
    record = AgentRecord(**json.loads(stored))
    # Move the pipes off stdin and stdout, so that an agent may print or read input safely.
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    waiting: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_read_requests, args=(requests, waiting), daemon=True).start()
    try:
        agent = load_agent(record, seed=int(seed))
    except Exception as error:
        sys.exit(f"agent {record.name!r} did not load: {type(error).__name__}: {error}")
    answers.write(bytes([READY]))
    while request := waiting.get():
        seen = np.frombuffer(request[:_OBSERVATION_BYTES], np.float32)
        mask = np.frombuffer(request[_OBSERVATION_BYTES:], np.int8)
        answers.write(guarded_cards(agent, seen[None], mask[None]).astype(np.int8).tobytes())


if __name__ == "__main__":
    main(*sys.argv[1:])
