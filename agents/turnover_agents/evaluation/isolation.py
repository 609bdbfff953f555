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

LOAD_SECONDS = 120.0  # the time limit for loading an agent, and for this library's start-up work
# A request: the slot, whether its episode is new to the worker, the observation and the mask.
REQUEST = struct.Struct(f"<i?{4 * OBSERVATION_SIZE}s{CARDS}s")
# Each answer is one signed byte. The first is one of these three.
READY = 100
READY_WITH_MEMORY = 101
UNGUARDED = 102  # importing the agent's script started the tournament again
# Each later answer is a card, a negated fault, or this.
SERVICE_FAILED = 103
# Before any answer, these two may enclose start-up work of this library, such as compiling. That
# time does not count against the agent.
STARTUP_BEGINS = 104
STARTUP_ENDS = 105


class IsolatedAgent:
    """An agent in a process of its own, asked for one move at a time.

    This protects against crashes and hangs. It is not a sandbox: the process has our permissions.
    """

    def __init__(
        self, record: AgentRecord, seed: int, *, move_seconds: float, calls: Path | None = None
    ) -> None:
        self._record = record
        self._seed = seed
        self._move_seconds = move_seconds
        self._calls = calls  # the log of a language model
        self._process: subprocess.Popen[bytes] | None = None
        self._launches = 0
        self._can_load = True
        self._has_memory = False
        self._known_slots: set[int] = set()  # those whose episodes the current process has seen
        # For an agent with a memory: the compressed requests so far in each slot's episode.
        self._histories: dict[int, list[bytes]] = {}

    def start(self, slots: np.ndarray, options: GameOptions) -> None:
        """Note that new episodes begin in `slots`. The process is told at their first moves."""
        self._options = options
        for slot in slots.tolist():
            self._known_slots.discard(slot)
            self._histories.pop(slot, None)

    def act(self, observations: np.ndarray, masks: np.ndarray, slots: np.ndarray) -> np.ndarray:
        """A legal card or a negated fault (N,) for each row."""
        self._launch_if_needed()  # which finds out whether the agent has a memory
        cards = np.empty(len(slots), np.int64)
        for row in slots.argsort() if self._has_memory else range(len(slots)):
            cards[row] = self._move(int(slots[row]), observations[row], masks[row])
        return cards

    def check_loading(self, options: GameOptions) -> None:
        """Launch the process now, to raise any error that does not count as the agent's fault."""
        self._options = options
        self._launch_if_needed()

    def close(self) -> None:
        """End the process, if there is one. The next move launches another."""
        process = self._process
        self._process = None
        if process and process.stdin:
            with suppress(OSError):
                _kill_with_children(process)
            with suppress(OSError):
                process.stdin.close()
            process.wait()

    def _move(self, slot: int, observation: np.ndarray, mask: np.ndarray) -> int:
        self._launch_if_needed()
        if self._process is None:
            return -Fault.LOAD
        history = self._histories.setdefault(slot, [])
        is_new_to_process = slot not in self._known_slots
        starts_episode = is_new_to_process and not history
        request = REQUEST.pack(slot, starts_episode, observation.tobytes(), mask.tobytes())
        # After a fault in another game, the new process is shown this one from its start.
        replayed = [zlib.decompress(each) for each in history] if is_new_to_process else []
        for message in [*replayed, request]:
            answer = self._ask(message)
            if answer in (-Fault.CRASH, -Fault.TIMEOUT):
                return answer
        self._known_slots.add(slot)
        if self._has_memory:
            history.append(zlib.compress(request))
        is_legal = 0 <= answer < CARDS and mask[answer]
        return answer if is_legal else -Fault.ILLEGAL

    def _ask(self, request: bytes) -> int:
        assert self._process and self._process.stdin
        with suppress(OSError):  # `_next_byte` detects a dead worker by the end of its output
            self._process.stdin.write(request)
            self._process.stdin.flush()
        answer = self._next_answer(self._move_seconds)
        if answer == SERVICE_FAILED:
            raise ServiceError(errno.EIO, f"the service behind agent {self._record.name!r} failed")
        return answer

    def _launch_if_needed(self) -> None:
        """Launch a worker unless one is running, or the agent has failed to load before."""
        if self._process is not None or not self._can_load:
            return
        seed = (self._seed + self._launches) % 2**32
        self._launches += 1
        self._known_slots.clear()
        calls = str(self._calls) if self._calls else None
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
        greeting = self._next_answer(LOAD_SECONDS)
        self._can_load = greeting in (READY, READY_WITH_MEMORY)
        self._has_memory = greeting == READY_WITH_MEMORY
        if not self._can_load:
            self.close()
        if greeting == UNGUARDED:
            raise MissingGuardError(
                f"importing agent {self._record.name!r} runs its script again. {GUARD_ADVICE}"
            )

    def _next_answer(self, seconds: float) -> int:
        """Wait up to `seconds` for an answer. The clock stands still during start-up work."""
        open_startups = 0
        while True:
            began = time.monotonic()
            answer = self._next_byte(LOAD_SECONDS if open_startups else seconds)
            if not open_startups:
                seconds -= time.monotonic() - began
            if answer == STARTUP_BEGINS:
                open_startups += 1
            elif answer == STARTUP_ENDS:
                open_startups -= 1
            else:
                return answer

    def _next_byte(self, seconds: float) -> int:
        """The worker's next byte. On a crash or a timeout, end it and return the negated fault."""
        deadline = time.monotonic() + seconds
        while (remaining := deadline - time.monotonic()) > 0:
            try:
                # The waits are short, since Windows delivers Ctrl-C only between them.
                byte = self._answers.get(timeout=min(remaining, 0.5))
            except queue.Empty:
                continue
            if not byte:
                self.close()
                return -Fault.CRASH
            return int.from_bytes(byte, signed=True)
        self.close()
        return -Fault.TIMEOUT


def _kill_with_children(process: "subprocess.Popen[bytes]") -> None:
    if sys.platform == "win32":
        # Here a virtual environment's python is only the parent of the real interpreter.
        command = ["taskkill", "/F", "/T", "/PID", str(process.pid)]
        subprocess.run(command, capture_output=True, check=False)
        process.kill()
    else:
        os.killpg(process.pid, signal.SIGKILL)


def _read_answers(stream: IO[bytes], answers: "queue.SimpleQueue[bytes]") -> None:
    """Copy each byte to the queue, and then b"" for the end of the stream.

    Unlike a pipe, a queue can be read with a timeout on every operating system.
    """
    with stream:
        while byte := stream.read(1):
            answers.put(byte)
    answers.put(b"")
