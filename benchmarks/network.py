"""What the network's CPU version gains, and the share of a core's matrix speed in training."""

from collections.abc import Callable
from time import process_time
from typing import Any

import numpy as np

from benchmarks.harness import isolated, ratios, spread
from benchmarks.training import new_trainer
from turnover_cli.output.tables import print_table


def _per_second(work: Callable[[], Any], seconds: float = 1.0) -> float:
    work()
    calls, start = 0, process_time()
    while (elapsed := process_time() - start) < seconds:
        work()
        calls += 1
    return calls / elapsed


def inference(rows: int) -> list[float]:
    """Positions per CPU-second of `champion-1`: its fast version, then the plain module."""
    import torch

    from turnover_agents.core.names import checkpoint_file
    from turnover_agents.networks.checkpoint import load
    from turnover_agents.networks.fast_inference import for_inference
    from turnover_env import BatchEnv
    from turnover_train.runtime.hardware import keep_freed_memory

    keep_freed_memory()
    env, rng = BatchEnv(rows, episode="round"), np.random.default_rng(0)
    step = env.reset(seed=0)
    for _ in range(60):  # only some games move each time, so that they are at different stages
        cards = (step.action_mask * (1 + rng.random((rows, 52)))).argmax(axis=1)
        step = env.step(cards, where=rng.random(rows) < np.linspace(0, 1, rows))
    seen, legal = torch.from_numpy(step.observation), torch.from_numpy(step.action_mask != 0)
    plain = load(checkpoint_file("champion-1")).network

    def rate(network: Any) -> float:
        return rows * _per_second(lambda: network.predict(network.features(seen), legal))

    with torch.no_grad():
        return [rate(for_inference(plain)), rate(plain)]


def flops(preset: str, precision: str) -> tuple[float, float]:
    """GFLOP/s in the matrix products of training, and in a product of two large matrices."""
    import torch
    from torch.utils.flop_counter import FlopCounterMode

    trainer = new_trainer(preset, precision=precision)
    with FlopCounterMode(display=False, custom_mapping=_in_place_products()) as counter:
        trainer.update()
    training = counter.get_total_flops() * _per_second(trainer.update, 5)
    square = torch.randn(1024, 1024, dtype=getattr(torch, precision))
    return training / 1e9, 2 * 1024**3 * _per_second(lambda: square @ square) / 1e9


def _in_place_products() -> dict[Any, Any]:
    """torch's counter leaves this out."""
    import torch

    def count(_: Any, left: Any, right: Any, **__: Any) -> int:
        return 2 * left[0] * left[1] * right[1]

    return {torch.ops.aten.addmm_: count}


def report(repeats: int) -> None:
    import torch

    from turnover_train.runtime.hardware import has_bfloat16

    rows = []
    for size in (64, 1024):
        fast, plain = zip(*(isolated(inference, size) for _ in range(repeats)), strict=True)
        rows.append([f"{size:,}", spread(fast), spread(plain), ratios(fast, plain)])
    print_table(["positions at once", "fast, per second", "plain", "ratio"], rows)
    rows = []
    for preset in ("quick", "champion"):
        for precision in ["float32"] + ["bfloat16"] * has_bfloat16(torch.device("cpu")):
            runs = (isolated(flops, preset, precision) for _ in range(repeats))
            used, peak = zip(*runs, strict=True)
            rows.append([preset, precision, spread(used), spread(peak), ratios(used, peak)])
    print_table(["preset", "precision", "GFLOP/s in training", "in a large product", "share"], rows)
