"""Measures how much faster two ranks train than one.

The two setups take turns, since a core's speed drifts over time.
"""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable

from benchmarks.harness import ratios
from benchmarks.training import new_trainer
from turnover_cli.output.tables import print_table

_UPDATES = {"quick": 10, "champion": 1}  # in one measurement


def report(repeats: int) -> None:
    """Start this module as two ranks, which meet on a free local port."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"--master-addr=127.0.0.1 --master-port={server.getsockname()[1]}"
    words = f"-m torch.distributed.run --nproc-per-node=2 {address} -m benchmarks.ranks {repeats}"
    variables = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    subprocess.run([sys.executable, *words.split()], check=True, env=variables)


def _measure(repeats: int) -> None:
    from turnover_train.runtime.cluster import join

    def seconds(update: Callable[[], object], count: int) -> list[float]:
        """Each rank's wall time for `count` updates."""
        cluster.all_gather([0])  # This makes the ranks start together.
        start = time.perf_counter()
        for _ in range(count):
            update()
        return cluster.all_gather([time.perf_counter() - start])[:, 0].tolist()

    rows = []
    with join() as cluster:
        for preset, count in _UPDATES.items():
            alone = new_trainer(preset)  # Each rank does a whole run's work by itself.
            shared = new_trainer(preset, cluster)
            for trainer in (alone, shared):
                seconds(trainer.update, count)  # loads and compiles
            faster, slower, together = [], [], []
            for _ in range(repeats):
                apart = seconds(alone.update, count)
                faster.append(min(apart))
                slower.append(max(apart))
                together.append(max(seconds(shared.update, count)))
            rows.append([preset, ratios(faster, together), ratios(slower, together)])
        if cluster.is_leader:
            print_table(["two ranks on", "against the faster core", "against the slower"], rows)


if __name__ == "__main__":
    _measure(int(sys.argv[1]))
