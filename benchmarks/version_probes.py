"""The rates that `benchmarks.versions` compares. It runs this file in each version.

So the file imports only what release 1 has. Each function gives a count per CPU-second.
"""

import sys
from collections.abc import Iterator
from time import process_time
from typing import Any

import numpy as np

from turnover_agents import evaluate, load_agent
from turnover_env import BatchEnv


def stepping(network: str, games: int = 4096, steps: int = 500) -> float:
    """Random legal cards in matches. They are chosen first, and the clock runs on a replay."""
    env, rng, moves = BatchEnv(games), np.random.default_rng(0), []
    step = env.reset(seed=0)
    for _ in range(steps):
        moves.append((step.action_mask * (1 + rng.random((games, 52)))).argmax(axis=1))
        step = env.step(moves[-1])
    env.reset(seed=0)
    start = process_time()
    for cards in moves:
        env.step(cards)
    return games * steps / (process_time() - start)


def evaluation(network: str, deals: int = 2000) -> float:
    """Rounds between two copies of the network."""
    evaluate(network, network, deals=600)  # loads and compiles
    start = process_time()
    evaluate(network, network, deals=deals)
    return 2 * deals / (process_time() - start)


def search(network: str, games: int = 256, stride: int = 7) -> float:
    """Moves of `search,budget=32` at every stage of the network's self-play, forced ones too.

    `stride` is odd, so that both leads and replies are timed.
    """
    searcher = load_agent("search", seed=0, network=network, budget=32)
    positions = list(_self_play(network, games))[stride // 2 :: stride]
    for observations, action_masks in positions:
        searcher.act(observations[:4], action_masks[:4])  # loads and compiles
    start = process_time()
    moves = sum(len(searcher.act(*rows)) for rows in positions)
    return moves / (process_time() - start)


def _self_play(network: str, games: int) -> Iterator[tuple[Any, Any]]:
    """The observations and masks of the unfinished games, before each card."""
    player = load_agent(network, deterministic=True)
    env = BatchEnv(games, episode="round", autoreset=False)
    step = env.reset(seed=0)
    while (live := step.action_mask.any(axis=1)).any():
        rows = step.observation[live], step.action_mask[live]
        yield rows
        cards = step.action_mask.argmax(axis=1)
        cards[live] = player.act(*rows)
        step = env.step(cards)


if __name__ == "__main__":
    print(globals()[sys.argv[1]](sys.argv[2]))
