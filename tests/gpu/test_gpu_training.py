import json
import subprocess
import sys

import numpy as np
import pytest
import torch

from helpers import (
    ROOT,
    TINY,
    loopback,
    metrics,
    positions,
    settings,
    stop_after,
    two_ranks,
    weights,
)
from turnover_agents import evaluate, load_agent
from turnover_train import Config, load_config, train
from turnover_train.runtime import cuda_graphs
from turnover_train.runtime.cluster import Cluster
from turnover_train.trainer import Trainer

GPU = {**TINY, "device": "cuda", "outcome_weight": 0.2, "kl": 0.1, "steps": 768, "minibatch": 48}
NETWORKS = {"opponents": {"quick": 0.25}, "pool_share": 0.25, "pool_every": 200}


def devices(run):
    return [launch["device"] for launch in json.loads((run / "run.json").read_text())["launches"]]


def assert_same_course(first, second):
    """Gradients on a GPU are summed in no fixed order, so two runs differ by more than rounding."""
    assert [row["update"] for row in metrics(first)] == [row["update"] for row in metrics(second)]
    start = Trainer(load_config(first / "config.toml"), Cluster(), torch.device("cpu")).network
    a, b, initial = (
        torch.cat([weight.flatten() for weight in each.values()])
        for each in (weights(first), weights(second), start.state_dict())
    )
    assert (a - b).norm() < 0.1 * (a - initial).norm()


def test_an_agent_plays_the_same_on_the_gpu_even_under_tf32_and_autocast():
    rows, agent = positions(), load_agent("champion,device=cuda")
    expected = load_agent("champion").probabilities(*rows)
    torch.set_float32_matmul_precision("high")
    try:
        with torch.autocast("cuda", torch.float16):
            found = agent.probabilities(*rows)
        assert torch.get_float32_matmul_precision() == "high"
    finally:
        torch.set_float32_matmul_precision("highest")
    assert agent.network.device.type == "cuda" and np.abs(found - expected).max() < 1e-3


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"engine": "numpy"},
        {"precision": "bfloat16", "compile": True, "outcome_weight": 0.2},
        {"opponents": {"random": 0.2, "quick": 0.2}, "pool_share": 0.2, "optimizer": "adam"},
    ],
    ids=["default", "numpy", "compiled", "opponents"],
)
def test_smoke_learns(changes, tmp_path):
    train(load_config("smoke", eval_every=10**6, threads=1, **changes), tmp_path)
    assert devices(tmp_path) == ["cuda"] and metrics(tmp_path)[-1]["margin/random"] > 5
    assert evaluate(tmp_path, "random", deals=200).margin > 5  # on the CPU


def test_cuda_graphs_change_nothing_that_is_learned(tmp_path, monkeypatch):
    monkeypatch.setattr(torch, "compile", lambda function, **_: function)
    train(Config(**GPU, compile=True), tmp_path / "graphs")
    monkeypatch.setattr(cuda_graphs, "Graphed", lambda function: function)
    train(Config(**GPU, compile=True), tmp_path / "plain")
    assert_same_course(tmp_path / "graphs", tmp_path / "plain")


@pytest.mark.parametrize("changes", [{}, NETWORKS], ids=["self-play", "opponents"])
def test_a_resumed_run_takes_the_same_course(changes, tmp_path):
    config, stream = Config(**GPU, **changes), torch.cuda.get_rng_state()
    train(config, tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        train(config, tmp_path / "parts", callback=stop_after(2))
    train(None, tmp_path / "parts", resume=True)
    assert_same_course(tmp_path / "whole", tmp_path / "parts")
    assert torch.equal(torch.cuda.get_rng_state(), stream)


@pytest.mark.parametrize("algorithm", ["ppo", "nfsp"])
def test_a_run_moves_between_the_cpu_and_the_gpu(algorithm, tmp_path):
    for device, steps in (("cpu", 256), ("cuda", 640), ("cpu", 896)):
        keys = {"algorithm": algorithm, "kl": 0, "device": device, "steps": steps}
        train(Config(**GPU | keys), tmp_path, resume=True)
    assert devices(tmp_path) == ["cpu", "cuda", "cpu"]
    assert [row["step"] for row in metrics(tmp_path)] == list(range(128, 897, 128))


def test_a_rollout_with_network_opponents_never_waits_for_the_gpu(monkeypatch):
    trainer = Trainer(Config(**GPU, **NETWORKS), Cluster(), torch.device("cuda", 0))
    play, calls = trainer._collector._play, []

    def strictly(*arguments):
        torch.cuda.set_sync_debug_mode("error")
        try:
            calls.append(play(*arguments))
        finally:
            torch.cuda.set_sync_debug_mode("default")
        return calls[0]

    monkeypatch.setattr(trainer._collector, "_play", strictly)
    trainer.update()
    assert len(calls) == 1


@pytest.mark.parametrize("compiles", [False, True])
def test_a_users_module_learns(compiles, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    changes = {"steps": 100_000, "eval_every": 0, "compile": compiles, "threads": 1}
    train(load_config(ROOT / "examples/own_network.toml", **changes), tmp_path)
    first, *_, last = metrics(tmp_path)
    assert devices(tmp_path) == ["cuda"] and last["loss/extra"] < first["loss/extra"] / 2


def test_two_ranks_on_one_gpu_keep_the_same_weights():
    """Over gloo, since NCCL needs a GPU for each rank."""
    code = f"""
import torch
from turnover_train import Config
from turnover_train.runtime.cluster import Cluster
from turnover_train.trainer import Trainer
torch.distributed.init_process_group("gloo")
cluster = Cluster(torch.distributed.get_rank(), 2)
trainer = Trainer(Config(**{GPU}), cluster, torch.device("cuda", 0))
for _ in range(3):
    print(sum(w.abs().sum().item() for w in trainer.network.parameters()), flush=True)
    trainer.update()
"""
    command = [sys.executable, "-c", code]
    ranks = [subprocess.Popen(command, env=env, stdout=subprocess.PIPE) for env in two_ranks()]
    first, second = (rank.communicate(timeout=200)[0].split() for rank in ranks)
    assert first == second and len(set(first)) == 3


def test_more_ranks_than_gpus_train_on_the_cpu(tmp_path):
    (port, variables), ranks = loopback(), torch.cuda.device_count() + 1
    launch = f"-m torch.distributed.run --nproc-per-node {ranks} --master-addr 127.0.0.1"
    command = [sys.executable, *launch.split(), "--master-port", str(port), "-m", "turnover_cli"]
    words = "train", "smoke", "--out", tmp_path, *settings(device="auto", games=8 * ranks)
    subprocess.run([*command, *words], env=variables, check=True, timeout=200)
    assert devices(tmp_path) == ["cpu"]


@pytest.mark.parametrize("algorithm", ["dmc", "nfsp", "imitation"])
def test_each_algorithm_resumes(algorithm, tmp_path):
    options = {"reservoir": 50} if algorithm == "nfsp" else {}
    config = Config(**GPU | {"kl": 0}, algorithm=algorithm, algorithm_options=options)
    train(config, tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        train(config, tmp_path / "parts", callback=stop_after(2))
    train(None, tmp_path / "parts", resume=True)
    assert_same_course(tmp_path / "whole", tmp_path / "parts")


@pytest.mark.parametrize("hands", [0, 4])
def test_td_learns_and_its_agent_plays_the_same_on_the_cpu(hands, tmp_path):
    keys = {"steps": 100_000, "games": 64, "minibatch": 256, "outcome_weight": 0.01}
    train(load_config("td", algorithm_options={"hands": hands}, **keys), tmp_path)
    rows, agents = positions(4), (load_agent(tmp_path, seed=0, device=d) for d in ("cuda", "cpu"))
    np.testing.assert_allclose(*(agent.action_values(*rows) for agent in agents), atol=1e-3)
    assert devices(tmp_path) == ["cuda"] and evaluate(tmp_path, "greedy", deals=100).margin > 1
