"""Runs an agent in a process of its own, so that it may crash or hang."""

import errno
import json
import os
import queue
import signal
import struct
import subprocess
import sys
import threading
import time
import zlib
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import IO

import numpy as np

from turnover_agents.core.agent_record import AgentRecord
from turnover_agents.core.protocol import ServiceError
from turnover_agents.core.user_code import GUARD_ADVICE, MissingGuardError
from turnover_agents.evaluation.faults import Fault
from turnover_env import OBSERVATION_SIZE
from turnover_env.cards import CARDS
from turnover_env.options import GameOptions

LOAD_SECONDS = 120.0
# A request: the slot, whether its episode is new to the worker, the observation and the mask.
REQUEST = struct.Struct(f"<i?{4 * OBSERVATION_SIZE}s{CARDS}s")
# A worker first answers with one of these. Each later answer is a card, a negated fault or
# SERVICE_FAILED.
READY, READY_WITH_MEMORY, UNGUARDED = 100, 101, 102
SERVICE_FAILED = 103
# Before any answer, these may enclose this library's own start-up work, which stops the clock.
STARTUP_BEGINS, STARTUP_ENDS = 104, 105


class IsolatedAgent:
    """An agent in a process of its own, asked for one move at a time.

    This protects against crashes and hangs. It is not a sandbox: the process has our permissions.
    """

    def __init__(
        self, record: AgentRecord, seed: int, *, move_seconds: float, calls: Path | None = None
    ) -> None:
        self._calls = calls  # the log of a language model
        self._record, self._seed, self._move_seconds = record, seed, move_seconds
        self._process: subprocess.Popen[bytes] | None = None
        self._starts = 0
        self._can_load, self._has_memory = True, False
        self._known: set[int] = set()  # the slots whose episodes the process has seen
        self._histories: dict[int, list[bytes]] = {}  # their requests, for an agent with a memory

    def start(self, slots: np.ndarray, options: GameOptions) -> None:
        self._options = options
        for slot in slots.tolist():
            self._known.discard(slot)
            self._histories.pop(slot, None)

    def act(self, observations: np.ndarray, masks: np.ndarray, slots: np.ndarray) -> np.ndarray:
        if self._can_load and self._process is None:
            self._can_load = self._start()
        cards = np.empty(len(slots), np.int64)
        for row in slots.argsort() if self._has_memory else range(len(slots)):
            cards[row] = self._move(int(slots[row]), observations[row], masks[row])
        return cards

    def check_loading(self, options: GameOptions) -> None:
        """Start the process now, for the errors that are not the agent's faults."""
        self._options = options
        self._can_load = self._start()

    def close(self) -> None:
        process, self._process = self._process, None
        if process and process.stdin:
            with suppress(OSError):
                _kill_with_children(process)
            with suppress(OSError):
                process.stdin.close()
            process.wait()

    def _move(self, slot: int, seen: np.ndarray, mask: np.ndarray) -> int:
        if self._can_load and self._process is None:
            self._can_load = self._start()
        if self._process is None:
            return -Fault.LOAD
        history, is_new = self._histories.setdefault(slot, []), slot not in self._known
        request = REQUEST.pack(slot, is_new and not history, seen.tobytes(), mask.tobytes())
        # After a fault in another game, the new process is shown this one from its start.
        for each in [*map(zlib.decompress, history if is_new else ()), request]:
            if (answer := self._ask(each)) in (-Fault.CRASH, -Fault.TIMEOUT):
                return answer
        self._known.add(slot)
        if self._has_memory:
            history.append(zlib.compress(request))
        return answer if 0 <= answer < CARDS and mask[answer] else -Fault.ILLEGAL

    def _ask(self, request: bytes) -> int:
        assert self._process and self._process.stdin
        with suppress(OSError):  # `_answer` detects a dead worker by the end of its output
            self._process.stdin.write(request)
            self._process.stdin.flush()
        if (answer := self._answer(self._move_seconds)) == SERVICE_FAILED:
            raise ServiceError(errno.EIO, f"the service behind agent {self._record.name!r} failed")
        return answer

    def _start(self) -> bool:
        seed = (self._seed + self._starts) % 2**32
        self._starts += 1
        self._known.clear()
        calls = self._calls and str(self._calls)
        arguments = map(json.dumps, (self._record.to_dict(), seed, asdict(self._options), calls))
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "turnover_agents.evaluation.worker", *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, "OMP_NUM_THREADS": "1"},
            start_new_session=True,
        )
        self._answers: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        threading.Thread(
            target=_read_answers, args=(self._process.stdout, self._answers), daemon=True
        ).start()
        if (first := self._answer(LOAD_SECONDS)) not in (READY, READY_WITH_MEMORY):
            self.close()
        if first == UNGUARDED:
            raise MissingGuardError(
                f"importing agent {self._record.name!r} runs its script again. {GUARD_ADVICE}"
            )
        self._has_memory = first == READY_WITH_MEMORY
        return self._process is not None

    def _answer(self, seconds: float) -> int:
        """The worker's next answer. On a crash or timeout, stop the worker and return the fault."""
        unfinished = 0  # pieces of start-up work
        while True:
            began = time.monotonic()
            answer = self._next_byte(LOAD_SECONDS if unfinished else seconds)
            if not unfinished:
                seconds -= time.monotonic() - began
            if answer not in (STARTUP_BEGINS, STARTUP_ENDS):
                return answer
            unfinished += 1 if answer == STARTUP_BEGINS else -1

    def _next_byte(self, seconds: float) -> int:
        fault, deadline = Fault.TIMEOUT, time.monotonic() + seconds
        while fault == Fault.TIMEOUT and (left := deadline - time.monotonic()) > 0:
            with suppress(queue.Empty):
                # In short waits, since Windows delivers Ctrl-C only between them.
                if answer := self._answers.get(timeout=min(left, 0.5)):
                    return int.from_bytes(answer, signed=True)
                fault = Fault.CRASH
        self.close()
        return -fault


def _kill_with_children(process: "subprocess.Popen[bytes]") -> None:
    """On Windows, a virtual environment's python is itself only the parent of the real one."""
    if sys.platform == "win32":
        command = ["taskkill", "/F", "/T", "/PID", str(process.pid)]
        subprocess.run(command, capture_output=True, check=False)
        process.kill()
    else:
        os.killpg(process.pid, signal.SIGKILL)


def _read_answers(stream: IO[bytes], answers: "queue.SimpleQueue[bytes]") -> None:
    """Copy each byte to the queue, then b"". A queue has a timeout on every operating system."""
    with stream:
        while byte := stream.read(1):
            answers.put(byte)
    answers.put(b"")
