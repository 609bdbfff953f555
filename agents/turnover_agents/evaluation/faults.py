"""Agents that may crash, hang or revoke. A fault loses the episode, and play goes on."""

import os
import queue
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from enum import IntEnum
from typing import IO

import numpy as np

from turnover_agents.core.protocol import Agent
from turnover_agents.loading import load_agent
from turnover_env.cards import CARDS

LOAD_SECONDS = 120.0
READY = 100  # a worker's first byte; each later one is a card, or 256 less a fault's number


class Fault(IntEnum):
    """Where a card is expected, a fault is given as its number negated."""

    ILLEGAL = 1  # a revoke, or an answer that is no card
    CRASH = 2  # an exception, or the end of its process
    TIMEOUT = 3
    LOAD = 4  # it could not be imported or made


def guarded_cards(agent: Agent, observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
    """A legal card or a negated fault (N,) for each row."""
    try:
        cards = np.asarray(agent.act(observations.copy(), masks.copy()))
    except (Exception, SystemExit):
        fault = Fault.CRASH
    else:
        if cards.shape == (len(masks),) and cards.dtype.kind in "iu":
            cards = cards.astype(np.int64)
            legal = (
                (cards >= 0) & (cards < CARDS) & (masks[np.arange(len(cards)), cards % CARDS] != 0)
            )
            return np.where(legal, cards, -Fault.ILLEGAL)
        fault = Fault.ILLEGAL
    if len(masks) == 1:
        return np.array([-fault])
    # Row by row, so that only the games that cause the fault are lost.
    rows = zip(observations[:, None], masks[:, None], strict=True)
    return np.concatenate([guarded_cards(agent, *row) for row in rows])


class Guarded:
    """A named agent in this process. It cannot be stopped if it hangs."""

    def __init__(self, name: str, seed: int) -> None:
        self._agent = load_agent(name, seed=seed)

    def __call__(self, observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
        return guarded_cards(self._agent, observations, masks)


class Isolated:
    """A named agent in a process of its own, asked for one move at a time.

    This contains accidents. It is no sandbox: the process has all the rights of ours.
    """

    def __init__(self, name: str, seed: int, *, move_seconds: float) -> None:
        self._name, self._seed, self._move_seconds = name, seed, move_seconds
        self._process: subprocess.Popen[bytes] | None = None
        self._starts = 0
        self._loads = True

    def __call__(self, observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
        rows = zip(observations, masks, strict=True)
        return np.array([self._move(seen.tobytes() + mask.tobytes(), mask) for seen, mask in rows])

    def close(self) -> None:
        process, self._process = self._process, None
        if process and process.stdin:
            with suppress(OSError):
                if os.name == "posix":
                    os.killpg(process.pid, signal.SIGKILL)  # with whatever it has started
                else:
                    process.kill()
            with suppress(OSError):
                process.stdin.close()
            process.wait()

    def _move(self, request: bytes, mask: np.ndarray) -> int:
        if self._loads and self._process is None:
            self._loads = self._start()
        if not (self._process and self._process.stdin):
            return -Fault.LOAD
        with suppress(OSError):  # a dead worker shows as the end of its answers
            self._process.stdin.write(request)
            self._process.stdin.flush()
        answer = self._answer(self._move_seconds)
        if answer == -Fault.CRASH or (0 <= answer < CARDS and mask[answer]):
            return answer
        return answer if answer == -Fault.TIMEOUT else -Fault.ILLEGAL

    def _start(self) -> bool:
        seed = (self._seed + self._starts) % 2**32
        self._starts += 1
        self._process = subprocess.Popen(
            [
                sys.executable,
                "-P",
                "-m",
                "turnover_agents.evaluation.worker",
                self._name,
                str(seed),
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, "OMP_NUM_THREADS": "1"},
            start_new_session=True,
        )
        self._answers: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        threading.Thread(
            target=_relay, args=(self._process.stdout, self._answers), daemon=True
        ).start()
        if self._answer(LOAD_SECONDS) != READY:
            self.close()
        return self._process is not None

    def _answer(self, seconds: float) -> int:
        """The worker's next byte, or a negated fault after which the worker is gone."""
        fault, deadline = Fault.TIMEOUT, time.monotonic() + seconds
        while fault == Fault.TIMEOUT and (left := deadline - time.monotonic()) > 0:
            with suppress(queue.Empty):
                # In short waits, since Windows delivers Ctrl-C only between them.
                if answer := self._answers.get(timeout=min(left, 0.5)):
                    return int.from_bytes(answer, signed=True)
                fault = Fault.CRASH
        self.close()
        return -fault


def _relay(stream: IO[bytes], answers: "queue.SimpleQueue[bytes]") -> None:
    """Pass on each byte, and then an empty one. A thread, so that reading can time out anywhere."""
    with stream:
        while byte := stream.read(1):
            answers.put(byte)
    answers.put(b"")
