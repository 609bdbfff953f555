"""Measures the effect of one change at a time on a short run of the default config.

Usage: python -m benchmarks.methods
"""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from itertools import product

from benchmarks.harness import spread
from benchmarks.training import new_trainer
from turnover_agents.evaluation.arena import play_pairs
from turnover_agents.evaluation.conditions import Conditions
from turnover_agents.networks.network_agent import NetworkAgent
from turnover_cli.output.tables import print_table
from turnover_env.engine.dealing import derive_seed
from turnover_train import Config
from turnover_train.config.files import parse_overrides
from turnover_train.runtime import hardware

STEPS = 1_200_000
DEALS = 3000
SEEDS = (101, 102, 103)
OPPONENTS = ("quick-1,deterministic=true", "greedy")
CHANGES = (
    "",
    "width=80 context=160 blocks=4",
    "blocks=1",
    "hindsight=false",
    "optimizer=adam learning_rate=0.01",
    "minibatch=2048 learning_rate=0.015",
    "gae_lambda=0.7",
    "entropy=0.02 final_entropy=0",
    "clip=1000 kl=0.3 final_kl=0.1",
    "pool_share=0.3 pool_every=100_000",
    "opponents.greedy=0.3",
    "opponents.greedy=0.3 opponents_from=900_000",
)


def trial(change: str, seed: int) -> list[float]:
    """Train once. Return the CPU seconds, and the margin against each opponent on tuning deals."""
    trainer = new_trainer(Config(steps=STEPS, seed=seed), **parse_overrides(change.split()))
    while not trainer.finished:
        trainer.update()
    agent = NetworkAgent(trainer.network, deterministic=True)
    stream = derive_seed("tuning")
    figures = [trainer.cpu_seconds]
    for opponent in OPPONENTS:
        result = play_pairs(agent, opponent, deals=DEALS, conditions=Conditions.of(), stream=stream)
        figures.append(result.margin)
    print(change or "none", f"seed {seed}:", *(f"{figure:.2f}" for figure in figures), flush=True)
    return figures


def main() -> None:
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(hardware.allowed_threads(), context) as pool:
        trials = {key: pool.submit(trial, *key) for key in product(CHANGES, SEEDS)}
    rows = []
    for change in CHANGES:
        by_seed = [trials[change, seed].result() for seed in SEEDS]
        seconds, *margins_by_opponent = zip(*by_seed, strict=True)
        cells = [spread(margins, "+.2f") for margins in margins_by_opponent]
        rows.append([change or "none", spread(seconds), *cells])
    print_table(["change", "CPU seconds", *OPPONENTS], rows)


if __name__ == "__main__":
    main()
