"""Compares the steps per CPU-second of our Gymnasium vector env and of SyncVectorEnv.

A step is the learner's random legal card and `greedy`'s answers. Choosing the card is not timed.
"""

from time import process_time

import gymnasium
import numpy as np

import turnover_agents  # noqa: F401 (registers the env)
from benchmarks.harness import isolated, ratios, spread
from benchmarks.stepping import random_moves
from turnover_cli.output.tables import print_table

GAMES = 256


def rate(mode: str, steps: int) -> float:
    env = gymnasium.make_vec("turnover/TurnoverBridge-v0", GAMES, mode)
    seen, _ = env.reset(seed=0)
    rng = np.random.default_rng(0)
    seconds = 0.0
    for _ in range(steps):
        cards = random_moves(seen["action_mask"], rng)
        start = process_time()
        seen = env.step(cards)[0]
        seconds += process_time() - start
    return GAMES * steps / seconds


def report(repeats: int) -> None:
    pairs = [
        (isolated(rate, "vector_entry_point", 1000), isolated(rate, "sync", 100))
        for _ in range(repeats)
    ]
    native, plain = zip(*pairs, strict=True)
    print_table(
        ["games", "native", "SyncVectorEnv", "ratio"],
        [[str(GAMES), spread(native), spread(plain), ratios(native, plain)]],
    )
