"""How close each judge comes to `search` at a large budget: python -m benchmarks.judges RUN"""

import time

import numpy as np
import typer

from turnover_agents import analyze, load_agent
from turnover_agents.evaluation.arena import evaluation_stream
from turnover_cli.output.tables import print_table
from turnover_env import BatchEnv


def choices(players: list[str], count: int, seed: int) -> np.ndarray:
    """`count` observations (N, D) with more than one legal card, from `players`' self-play."""
    found: list[np.ndarray] = []
    for name in players:
        agent, env = load_agent(name, seed=seed), BatchEnv(count // 8 + 1, episode="round")
        step = env.reset(seed=evaluation_stream(seed + len(found)))
        for _ in range(48):
            found.append(step.observation[step.action_mask.sum(axis=1) > 1])
            step = env.step(agent.act(step.observation, step.action_mask))
    return np.random.default_rng(seed).choice(np.concatenate(found), count, replace=False)


def main(run: str, positions: int = 200, budget: int = 1024, seed: int = 2026) -> None:
    """Compare each card's loss, by the champion and by RUN of `td`, to that in `budget` deals."""
    seen, rows = choices(["champion", run, "expert"], positions, seed), []
    reference = analyze(seen, f"search,budget={budget}", seed=seed + 1).losses["margin"]
    for name in "search", "search,budget=16", f"search,network={run}":
        judge = load_agent(name)
        analyze(seen[:1], judge)  # loads and compiles
        start = time.process_time()
        found = analyze(seen, judge, seed=seed)
        milliseconds = 1000 * (time.process_time() - start) / positions
        errors = np.nanmean(abs(found.losses["margin"] - reference), axis=1)
        regrets = reference[np.arange(positions), found.best]
        means = (
            f"{x.mean():.3f} ±{1.96 * x.std() / positions**0.5:.3f}" for x in (errors, regrets)
        )
        rows.append([name, *means, f"{milliseconds:.0f}"])
    print_table(["judge", "error in a card's loss", "loss of its best card", "CPU ms"], rows)


if __name__ == "__main__":
    typer.run(main)
