"""The process behind `faults.Isolated`: python -m turnover_agents.worker NAME SEED"""

import os
import sys
import threading
import time

import numpy as np

from turnover_agents.faults import READY, guarded_cards
from turnover_agents.loading import load_agent
from turnover_env import OBSERVATION_SIZE
from turnover_env.cards import CARDS

_OBSERVATION_BYTES = 4 * OBSERVATION_SIZE


def _end_with_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)


def main(name: str, seed: str) -> None:
    # The pipes move aside, so that an agent that prints or reads input cannot disturb them.
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    threading.Thread(target=_end_with_parent, args=(os.getppid(),), daemon=True).start()
    try:
        agent = load_agent(name, seed=int(seed))
    except Exception as error:
        sys.exit(f"agent {name!r} did not load: {type(error).__name__}: {error}")
    answers.write(bytes([READY]))
    while request := requests.read(_OBSERVATION_BYTES + CARDS):
        seen = np.frombuffer(request[:_OBSERVATION_BYTES], np.float32)
        mask = np.frombuffer(request[_OBSERVATION_BYTES:], np.int8)
        answers.write(guarded_cards(agent, seen[None], mask[None]).astype(np.int8).tobytes())


if __name__ == "__main__":
    main(*sys.argv[1:])
