"""Measures stepping and training on one GPU, beside the same machine's CPU."""

import os
import signal
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import torch

from benchmarks.harness import ratios, spread
from benchmarks.stepping import batch_env
from benchmarks.training import steady_rows, steps_per_second
from turnover_agents import evaluate
from turnover_cli.output.tables import measured, print_table
from turnover_env import TorchBatchEnv
from turnover_train import Progress, load_config, train

_LARGE: dict[str, Any] = {"games": 32_768, "minibatch": 32_768, "precision": "bfloat16"}
# For each row of the table: a preset, and the settings that replace the preset's.
_TRAINERS: dict[str, tuple[str, dict[str, Any]]] = {
    "quick, one CPU core": ("quick", {"device": "cpu", "threads": 1}),
    "quick, numpy engine": ("quick", {"engine": "numpy"}),
    "quick": ("quick", {}),
    "quick, large batches": ("quick", _LARGE),
    "quick, large batches, compiled": ("quick", {**_LARGE, "compile": True}),
    "gpu": ("gpu", {}),
}


def stepping(games: int, compiled: bool, steps: int = 100) -> float:
    """Steps per second. The moves are chosen first, and the clock runs on a replay of them."""
    env = TorchBatchEnv(games, device="cuda", illegal="forfeit", compiled=compiled)
    step = env.reset(seed=0)
    moves = []
    for _ in range(steps):
        # Legal cards get random scores above 1, and illegal cards get 0.
        scores = step.action_mask * (1 + torch.rand(games, 52, device="cuda"))
        moves.append(scores.argmax(dim=1))
        step = env.step(moves[-1])
    env.reset(seed=0)
    torch.cuda.synchronize()
    start = perf_counter()
    for cards in moves:
        env.step(cards)
    torch.cuda.synchronize()
    return games * steps / (perf_counter() - start)


def jax_stepping(name: str, games: int = 1 << 16, steps: int = 100) -> float:
    """Steps per second of a game of Pgx's, or of our "round", with random moves chosen in JAX."""
    import jax
    import pgx
    from pgx.experimental import act_randomly, auto_reset

    from turnover_env.pgx import TurnoverBridge

    env = TurnoverBridge(episode=name) if name == "round" else pgx.make(name)

    @jax.jit
    def advance(state: Any, key: Any) -> Any:
        move_key, deal_key = jax.random.split(key)
        moves = act_randomly(move_key, state.legal_action_mask)
        step = jax.vmap(auto_reset(env.step, env.init))
        return step(state, moves, jax.random.split(deal_key, games))

    first, *keys = jax.random.split(jax.random.key(0), steps + 1)
    state = jax.jit(jax.vmap(env.init))(jax.random.split(first, games))
    state = jax.block_until_ready(advance(state, first))
    start = perf_counter()
    for key in keys:
        state = advance(state, key)
    jax.block_until_ready(state)
    return games * steps / (perf_counter() - start)


def report_jax(repeats: int) -> None:
    if find_spec("pgx") is None:
        print("JAX is left out: pip install '.[jax]' 'jax[cuda12]'")
        return
    games: dict[str, Callable[[], float]] = {
        "TurnoverBridge, rounds": partial(jax_stepping, "round"),
        "Pgx leduc_holdem": partial(jax_stepping, "leduc_holdem"),
        "Pgx sparrow_mahjong": partial(jax_stepping, "sparrow_mahjong"),
    }
    # By default, JAX would reserve most of the memory, which torch needs too.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax

    _print_rates(f"JAX on {jax.devices()[0].device_kind}, 65,536 games", games, repeats)


def training(preset: str, changes: dict[str, Any]) -> float:
    """Steps per second by the wall clock, over the updates that follow compiling."""
    config = load_config(preset, **changes)
    updates = 4 if config.device == "cpu" else 12
    steps = config.games * config.horizon * updates
    quiet = {"steps": steps, "eval_every": 0, "checkpoint_every": steps}
    with TemporaryDirectory() as folder:
        train(load_config(preset, **changes, **quiet), folder)
        return steps_per_second(steady_rows(Path(folder)))


def race(seed: int) -> list[str]:
    """Train the `gpu` preset until its measurements put it above `champion-1`.

    The result is a table's row: the seed, the seconds and steps needed, and a margin on new deals.
    """
    start = perf_counter()
    passed: list[str] = []

    def watch(progress: Progress) -> None:
        if progress.metrics.get("margin_low/champion-1", 0) > 0:
            passed.extend([f"{perf_counter() - start:.0f}", f"{progress.step:,}"])
            signal.raise_signal(signal.SIGINT)

    with TemporaryDirectory() as folder:
        with suppress(KeyboardInterrupt):
            train(load_config("gpu", seed=seed), folder, callback=watch)
        fresh = evaluate(f"{folder},device=cuda", "champion-1,device=cuda", deals=5000, seed=2026)
    return [str(seed), *(passed or ["never", ""]), measured(fresh, "margin")]


def _print_rates(heading: str, measures: dict[str, Callable[[], float]], repeats: int) -> None:
    rates: dict[str, list[float]] = {name: [] for name in measures}
    for _ in range(repeats):
        for name, measure in measures.items():
            rates[name].append(measure())
    first = next(iter(rates.values()))
    print_table(
        [heading, "steps per second", "against the first"],
        ([name, spread(rate), ratios(rate, first)] for name, rate in rates.items()),
    )


def report(repeats: int) -> None:
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
    # The race comes first, so that the first seed's time includes any compiling that is not cached.
    rows = [race(seed) for seed in range(repeats)]
    print_table(["seed", "seconds to pass champion-1", "cards played", "fresh margin"], rows)
    envs: dict[str, Callable[[], float]] = {
        "BatchEnv(4096), one CPU core": batch_env,
        "TorchBatchEnv(262144), not compiled": partial(stepping, 1 << 18, False),
        "TorchBatchEnv(262144)": partial(stepping, 1 << 18, True),
    }
    _print_rates("stepping", envs, repeats)
    trainers = {name: partial(training, *setup) for name, setup in _TRAINERS.items()}
    _print_rates("training", dict(trainers), repeats)
    report_jax(repeats)
