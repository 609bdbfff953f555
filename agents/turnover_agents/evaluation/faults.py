"""Runs agents that may crash, hang or play illegal cards. A fault loses only its episode."""

import json
import os
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from enum import IntEnum
from functools import partial
from typing import IO

import numpy as np

from turnover_agents.core.agent_record import AgentRecord
from turnover_agents.core.protocol import Agent
from turnover_agents.loading import load_agent
from turnover_env.cards import CARDS

LOAD_SECONDS = 120.0
READY = 100  # a worker's first byte; each later one is a signed byte: a card or a negated fault


class Fault(IntEnum):
    """Why an agent forfeits. In an array of cards, a fault is stored as its negated value."""

    ILLEGAL = 1  # an illegal card, or an answer that is not a card
    CRASH = 2  # an exception, or the end of its process
    TIMEOUT = 3
    LOAD = 4  # the agent could not be imported or created


def guarded_cards(agent: Agent, observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
    """A legal card or a negated fault (N,) for each row."""
    try:
        cards = np.asarray(agent.act(observations.copy(), masks.copy()))
    except (Exception, SystemExit):
        fault = Fault.CRASH
    else:
        if cards.shape == (len(masks),) and cards.dtype.kind in "iu":
            cards = cards.astype(np.int64)
            allowed = masks[np.arange(len(cards)), cards % CARDS] != 0
            return np.where(allowed & (cards >= 0) & (cards < CARDS), cards, -Fault.ILLEGAL)
        fault = Fault.ILLEGAL
    if len(masks) == 1:
        return np.array([-fault])
    # Retry row by row, so that only the games that cause the fault are lost.
    rows = zip(observations[:, None], masks[:, None], strict=True)
    return np.concatenate([guarded_cards(agent, *row) for row in rows])


def guarded_chooser(
    record: AgentRecord, seed: int
) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    """Load an agent in this process. It cannot be stopped if it hangs."""
    return partial(guarded_cards, load_agent(record, seed=seed))


class IsolatedAgent:
    """An agent in a process of its own, asked for one move at a time.

    This protects against crashes and hangs. It is not a sandbox: the process has our permissions.
    """

    def __init__(self, record: AgentRecord, seed: int, *, move_seconds: float) -> None:
        self._record, self._seed, self._move_seconds = record, seed, move_seconds
        self._process: subprocess.Popen[bytes] | None = None
        self._starts = 0
        self._can_load = True

    def __call__(self, observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
        rows = zip(observations, masks, strict=True)
        return np.array([self._move(seen.tobytes() + mask.tobytes(), mask) for seen, mask in rows])

    def close(self) -> None:
        process, self._process = self._process, None
        if process and process.stdin:
            with suppress(OSError):
                if os.name == "posix":
                    os.killpg(process.pid, signal.SIGKILL)  # also kills its child processes
                else:
                    process.kill()
            with suppress(OSError):
                process.stdin.close()
            process.wait()

    def _move(self, request: bytes, mask: np.ndarray) -> int:
        if self._can_load and self._process is None:
            self._can_load = self._start()
        if not (self._process and self._process.stdin):
            return -Fault.LOAD
        with suppress(OSError):  # `_answer` detects a dead worker by the end of its output
            self._process.stdin.write(request)
            self._process.stdin.flush()
        answer = self._answer(self._move_seconds)
        if answer == -Fault.CRASH or (0 <= answer < CARDS and mask[answer]):
            return answer
        return answer if answer == -Fault.TIMEOUT else -Fault.ILLEGAL

    def _start(self) -> bool:
        seed = (self._seed + self._starts) % 2**32
        self._starts += 1
        worker = "turnover_agents.evaluation.worker"
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", worker, json.dumps(self._record.to_dict()), str(seed)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, "OMP_NUM_THREADS": "1"},
            start_new_session=True,
        )
        self._answers: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        threading.Thread(
            target=_read_answers, args=(self._process.stdout, self._answers), daemon=True
        ).start()
        if self._answer(LOAD_SECONDS) != READY:
            self.close()
        return self._process is not None

    def _answer(self, seconds: float) -> int:
        """The worker's next byte. On a crash or timeout, stop the worker and return the fault."""
        fault, deadline = Fault.TIMEOUT, time.monotonic() + seconds
        while fault == Fault.TIMEOUT and (left := deadline - time.monotonic()) > 0:
            with suppress(queue.Empty):
                # In short waits, since Windows delivers Ctrl-C only between them.
                if answer := self._answers.get(timeout=min(left, 0.5)):
                    return int.from_bytes(answer, signed=True)
                fault = Fault.CRASH
        self.close()
        return -fault


def _read_answers(stream: IO[bytes], answers: "queue.SimpleQueue[bytes]") -> None:
    """Copy each byte to the queue, then b"". A queue has a timeout on every operating system."""
    with stream:
        while byte := stream.read(1):
            answers.put(byte)
    answers.put(b"")
