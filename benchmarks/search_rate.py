"""Moves per CPU-second of `search` in many games at once, beside another version of the project.

python -m benchmarks.search_rate OTHER_CHECKOUT

Both versions use the other one's `champion`, in the same positions. Each runs this file in its own
process, so the file imports only what release 1 has.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

GAMES, BUDGET, REPEATS = 256, 32, 3
STRIDE = 7  # cards between the timed moves; odd, so that both leads and replies are timed


def moves_per_second(network: str) -> float:
    """Search is timed at every stage of the network's self-play. Forced moves count too."""
    from turnover_agents import load_agent
    from turnover_env import BatchEnv

    player = load_agent(network, deterministic=True)
    searcher = load_agent("search", seed=0, network=network, budget=BUDGET)
    env, moves, seconds = BatchEnv(GAMES, episode="round", autoreset=False), 0, 0.0
    step = env.reset(seed=0)
    for count in range(52):
        live = step.action_mask.any(axis=1)
        positions = step.observation[live], step.action_mask[live]
        if count % STRIDE == STRIDE // 2:
            start = time.process_time()
            searcher.act(*positions)
            moves, seconds = moves + int(live.sum()), seconds + time.process_time() - start
        cards = step.action_mask.argmax(axis=1)
        cards[live] = player.act(*positions)
        step = env.step(cards)
    return moves / seconds


def measure(checkout: Path, network: Path) -> float:
    paths = os.pathsep.join(map(str, (checkout, checkout / "agents")))
    variables = {**os.environ, "PYTHONPATH": paths, "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-P", __file__, "--network", str(network)]
    return float(subprocess.check_output(command, env=variables))


def main(other: Path) -> None:
    from benchmarks.harness import ratios, spread

    checkouts, network = (
        (Path(__file__).parents[1], other),
        other / "checkpoints/champion.safetensors",
    )
    own, theirs = zip(
        *([measure(c, network) for c in checkouts] for _ in range(REPEATS)), strict=True
    )
    print(f"Moves per CPU-second, median (range) of {REPEATS} runs")
    print(f"this version {spread(own)}, {other} {spread(theirs)}, ratio {ratios(own, theirs)}")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--network", file]:
            print(moves_per_second(file))
        case [folder]:
            main(Path(folder).resolve())
        case _:
            sys.exit(__doc__)
