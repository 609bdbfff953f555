"""How long the searching players take over a move, on one core: python -m benchmarks.move_time"""

import time

import numpy as np

from benchmarks.harness import isolated
from turnover_agents import load_agent
from turnover_cli.output.tables import print_table
from turnover_env import BatchEnv

ROUNDS = 15
PLAYERS = (
    "rollout",
    "ismcts",
    "search,budget=8",
    "search,budget=32",
    "search",
    "search,network=champion-1",
    "search,budget=512",
)


def milliseconds(name: str) -> list[float]:
    """The time of each move that is not forced, in rounds of the player against itself."""
    import torch

    torch.set_num_threads(1)
    agent, env, times = load_agent(name, seed=0), BatchEnv(1, episode="round"), []
    step, rounds = env.reset(seed=0), 0
    while rounds < ROUNDS:
        start = time.perf_counter()
        cards = agent.act(step.observation, step.action_mask)
        if step.action_mask.sum() > 1:
            times.append(1000 * (time.perf_counter() - start))
        step = env.step(cards)
        rounds += int(step.done[0])
    return times


def main() -> None:
    rows = []
    for name in PLAYERS:
        times = isolated(milliseconds, name)
        figures = np.mean(times), *np.percentile(times, [50, 99, 100])
        rows.append([name, str(len(times)), *(f"{figure:.1f}" for figure in figures)])
    print_table(["player", "moves", "mean ms", "median", "99th percentile", "longest"], rows)


if __name__ == "__main__":
    main()
