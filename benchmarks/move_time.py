"""Measures how long the searching players take over a move, on one core.

Usage: python -m benchmarks.move_time
"""

import time
from typing import Annotated

import numpy as np
import typer

from benchmarks.harness import isolated
from turnover_agents import evaluate, load_agent
from turnover_cli.output.tables import print_table
from turnover_env import BatchEnv

ROUNDS = 10
PLAYERS = "rollout", "ismcts", "search", "expectimax-1"


def warm_up(name: str) -> None:
    """Limit torch to one thread, and play a few rounds so that the player's code is compiled."""
    import torch

    torch.set_num_threads(1)
    evaluate(name, "greedy", deals=2)


def milliseconds(name: str) -> list[float]:
    """The time of each move that is not forced, in rounds of the player against itself."""
    warm_up(name)
    agent = load_agent(name, seed=0)
    env = BatchEnv(1, episode="round")
    step = env.reset(seed=0)
    times = []
    rounds = 0
    while rounds < ROUNDS:
        start = time.perf_counter()
        cards = agent.act(step.observation, step.action_mask)
        if step.action_mask.sum() > 1:
            times.append(1000 * (time.perf_counter() - start))
        step = env.step(cards)
        rounds += int(step.done[0])
    return times


def batch_milliseconds(name: str, games: int) -> float:
    """The mean time of a move that is not forced, when `games` rounds are played in one batch."""
    warm_up(name)
    agent = load_agent(name, seed=0)
    env = BatchEnv(games, episode="round", autoreset=False)
    step = env.reset(seed=0)
    moves = 0
    start = time.perf_counter()
    while step.action_mask.any():
        live = step.action_mask.any(axis=1)
        cards = np.zeros(games, np.int64)
        cards[live] = agent.act(step.observation[live], step.action_mask[live])
        moves += int((step.action_mask.sum(axis=1) > 1).sum())
        step = env.step(cards)
    return 1000 * (time.perf_counter() - start) / moves


def main(players: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    """Time these PLAYERS, or else the shipped ones that search."""
    rows = []
    for name in players or PLAYERS:
        times = isolated(milliseconds, name)
        batch = isolated(batch_milliseconds, name, 256 if "expectimax" in name else 4)
        figures = np.mean(times), *np.percentile(times, [50, 99, 100]), batch
        rows.append([name, str(len(times)), *(f"{figure:.1f}" for figure in figures)])
    print_table(
        ["player", "moves", "mean ms", "median", "99th percentile", "longest", "in a batch"], rows
    )


if __name__ == "__main__":
    typer.run(main)
