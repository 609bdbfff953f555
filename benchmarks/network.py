"""Measures the network's speed in play, and how near training comes to a core's peak FLOP/s."""

from collections.abc import Callable
from time import process_time
from typing import Any

import numpy as np

from benchmarks.harness import isolated, ratios, spread
from benchmarks.training import new_trainer
from turnover_cli.output.tables import print_table


def _per_second(work: Callable[[], Any], seconds: float = 1.0) -> float:
    """How often `work` can be called per CPU-second, after one call to warm up."""
    work()
    calls = 0
    start = process_time()
    while (elapsed := process_time() - start) < seconds:
        work()
        calls += 1
    return calls / elapsed


def inference(rows: int) -> float:
    """Positions per CPU-second of `champion`."""
    import torch

    from turnover_agents.core.checkpoint_files import checkpoint_file
    from turnover_agents.networks import feature_kernels  # noqa: F401 (as in a long run)
    from turnover_agents.networks.checkpoint import load
    from turnover_env import BatchEnv
    from turnover_train.runtime.hardware import keep_freed_memory

    keep_freed_memory()
    env = BatchEnv(rows, episode="round")
    rng = np.random.default_rng(0)
    step = env.reset(seed=0)
    # Only some games move each time, so that the positions come from all stages of a round.
    for _ in range(60):
        cards = (step.action_mask * (1 + rng.random((rows, 52)))).argmax(axis=1)
        step = env.step(cards, where=rng.random(rows) < np.linspace(0, 1, rows))
    seen = torch.from_numpy(step.observation)
    legal = torch.from_numpy(step.action_mask != 0)
    network = load(checkpoint_file("champion")).network
    with torch.no_grad():
        return rows * _per_second(lambda: network.predict(network.features(seen), legal))


def flops(preset: str, precision: str) -> tuple[float, float]:
    """GFLOP/s in the matrix products of training, and in a product of two large matrices."""
    import torch
    from torch.utils.flop_counter import FlopCounterMode

    trainer = new_trainer(preset, precision=precision)
    with FlopCounterMode(display=False) as counter:
        trainer.update()
    training = counter.get_total_flops() * _per_second(trainer.update, 5)
    square = torch.randn(1024, 1024, dtype=getattr(torch, precision))
    peak = 2 * 1024**3 * _per_second(lambda: square @ square)
    return training / 1e9, peak / 1e9


def report(repeats: int) -> None:
    import torch

    from turnover_train.runtime.hardware import has_bfloat16

    rows = []
    for size in (64, 1024):
        rows.append([f"{size:,}", spread([isolated(inference, size) for _ in range(repeats)])])
    print_table(["positions at once", "per CPU-second"], rows)

    precisions = ["float32"]
    if has_bfloat16(torch.device("cpu")):
        precisions.append("bfloat16")
    rows = []
    for preset in ("quick", "champion"):
        for precision in precisions:
            runs = (isolated(flops, preset, precision) for _ in range(repeats))
            used, peak = zip(*runs, strict=True)
            rows.append([preset, precision, spread(used), spread(peak), ratios(used, peak)])
    print_table(["preset", "precision", "GFLOP/s in training", "in a large product", "share"], rows)
