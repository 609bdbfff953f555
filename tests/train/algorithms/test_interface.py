"""The shipped algorithms and a user's own, through the public interface."""

import ast
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

from helpers import ROOT, TINY, metrics, needs_ranks, stop_after, trainer_of, two_ranks, weights
from turnover_agents import load_agent
from turnover_agents.datasets import write_transitions
from turnover_agents.networks import checkpoint
from turnover_train import PPO, Algorithm, Config, load_config, log_policy, train
from turnover_train.config.keys import ALGORITHMS


class Filtered(Algorithm):
    """Has every kind of state, and a batch whose size differs between updates and ranks."""

    def setup(self):
        self.calls, self.seen, self.history = 0, np.zeros(2), torch.zeros(0)
        self.parts = {"baseline": torch.nn.Linear(1, 1), "scale": 1.0}
        self.baseline_optimizer = self.new_optimizer(self.parts["baseline"])

    def update(self, rollout):
        self.calls += 1
        self.seen += self.rng.random(2)
        self.parts["scale"] *= 0.9
        self.history = torch.cat([self.history, torch.rand(1)])
        batch = rollout.batch(advantages=rollout.advantages(1, 0.9))
        good = batch["advantages"] > 0
        batch["features"] = type(batch["features"])(*(x[good] for x in batch["features"]))
        batch |= {name: batch[name][good] for name in ("action_masks", "actions", "advantages")}
        self.fit(batch, self.baseline_loss, self.baseline_optimizer)
        return self.fit(batch) | {"calls": self.calls, "own/progress": self.progress}

    def baseline_loss(self, batch):
        return (self.parts["baseline"](torch.ones(1)) - batch["advantages"]).square().mean()

    def loss(self, batch):
        masks = batch["action_masks"]
        log_probs = log_policy(self.predict(batch["features"], masks).logits, masks)
        return -log_probs.gather(1, batch["actions"][:, None]).mean()


class Normalized(torch.nn.Sequential):
    def __init__(self):
        super().__init__(torch.nn.Linear(560, 53), torch.nn.BatchNorm1d(53))

    def forward(self, observations):
        return super().forward(observations).split([52, 1], dim=1)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "games.h5"
    terms = {"games": 12, "options": Config().game, "seed": 0, "progress": int}
    write_transitions(path, ["expert", "random"], **terms)
    return str(path)


@pytest.fixture
def cases(data, monkeypatch):
    """The settings of each kind of run, by name."""
    monkeypatch.syspath_prepend(ROOT)
    monkeypatch.syspath_prepend(Path(__file__).parent)
    return {
        "ppo": {},
        "dmc": {"algorithm": "dmc"},
        "nfsp": {
            "algorithm": "nfsp",
            "algorithm_options": {"reservoir": 20, "replay": 200, "anticipation": 0.3},
        },
        "td": {"algorithm": "td", "games": 4, "horizon": Config().horizon, "steps": 700},
        "teacher": {"algorithm": "imitation", "algorithm_options": {"teacher": "random"}},
        "data": {"algorithm": "imitation", "algorithm_options": {"data": data, "seat": 0}},
        "rnad": {"algorithm": "examples.rnad:RNaD", "algorithm_options": {"period": 3}},
        "example": {"algorithm": "examples.moving_magnet:MovingMagnet"},
        "own": {"algorithm": "test_interface:Filtered", "minibatch": 16},
        "batch norm": {"module": "test_interface:Normalized", "pool_share": 0.5, "pool_every": 128},
    }


def last_state(run):
    return safetensors.torch.load_file(max(run.glob("checkpoints/*")))


@pytest.mark.parametrize(
    "name", ["ppo", "dmc", "nfsp", "teacher", "data", "example", "rnad", "own"]
)
@pytest.mark.slow
def test_each_algorithm_resumes_exactly(name, cases, tmp_path):
    opponents = {} if name == "data" else {"random": 0.25}
    more = {"opponents": opponents, "outcome_weight": 0.1, "steps": 640}
    config = Config(**TINY | cases[name] | more)
    train(config, tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        train(config, tmp_path / "parts", callback=stop_after(2))
    train(None, tmp_path / "parts", resume=True, algorithm=config.algorithm)
    states = (last_state(tmp_path / run) for run in ("whole", "parts"))
    torch.testing.assert_close(*states, rtol=0, atol=0)


@pytest.mark.slow
@needs_ranks
def test_state_and_buffers_resume_exactly_on_two_ranks(cases, tmp_path):
    cases = {name: cases[name] for name in ("nfsp", "td", "data", "own", "batch norm")}
    code = f"""
import json, sys, torch, torch._dynamo
sys.path += {[str(ROOT), str(ROOT / "tests"), str(Path(__file__).parent)]}
from helpers import stop_after
from turnover_train import Config, train
torch.distributed.init_process_group("gloo")
for name, changes in json.loads(sys.argv[1]).items():
    config = Config(**{TINY} | changes)
    train(config, name + "-whole")
    try:
        train(config, name + "-parts", callback=stop_after(2))
    except KeyboardInterrupt:
        train(config, name + "-parts", resume=True)
torch.distributed.barrier()
torch.distributed.destroy_process_group()
"""
    command = [sys.executable, "-c", code, json.dumps(cases)]
    ranks = [subprocess.Popen(command, env=env, cwd=tmp_path) for env in two_ranks()]
    try:
        assert [rank.wait(timeout=200) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    for name in cases:
        whole, parts = (last_state(tmp_path / f"{name}-{run}") for run in ("whole", "parts"))
        torch.testing.assert_close(whole, parts, rtol=0, atol=0)
        assert len(json.loads((tmp_path / f"{name}-parts/run.json").read_text())["launches"]) == 2
    state = last_state(tmp_path / "nfsp-whole")
    first, second = (checkpoint.under(f"algorithm/{rank}/", state) for rank in (0, 1))
    assert torch.equal(first["responder/policy.weight"], second["responder/policy.weight"])
    assert not torch.equal(first["keys"], second["keys"])


@pytest.mark.parametrize("name", ["dmc", "nfsp", "teacher", "example"])
def test_the_torch_engine_runs_each_algorithm(name, cases):
    trainer = trainer_of(**cases[name], engine="torch", horizon=2)
    before = trainer.network.policy.weight.clone()
    trainer.update()
    assert not torch.equal(trainer.network.policy.weight, before)


def test_a_class_from_python_trains_and_its_metrics_are_logged(tmp_path):
    train(Config(**TINY, algorithm=Filtered), tmp_path)
    assert [row["algorithm/calls"] for row in metrics(tmp_path)] == [1, 2, 3, 4]
    assert [row["own/progress"] for row in metrics(tmp_path)] == [0, 0.25, 0.5, 0.75]
    load_agent(tmp_path)


def test_one_method_changes_ppos_advantages_and_not_its_value_targets(tmp_path):
    class Reversed(PPO):
        def advantages(self, rollout):
            return -super().advantages(rollout)

    for algorithm, run in ((PPO, "plain"), (Reversed, "reversed")):
        train(
            Config(**TINY | {"steps": 128, "minibatch": 128}, algorithm=algorithm), tmp_path / run
        )
    plain, changed = (metrics(tmp_path / run)[0] for run in ("plain", "reversed"))
    assert plain["loss/value"] == changed["loss/value"]
    assert not torch.equal(*(weights(tmp_path / r)["policy.weight"] for r in ("plain", "reversed")))


def test_the_shipped_algorithms_use_only_the_public_interface():
    private = {name for name in (*dir(Algorithm), "_context") if name.startswith("_")}
    for name in (*ALGORITHMS, "action_values"):
        tree = ast.parse((ROOT / f"train/turnover_train/algorithms/{name}.py").read_text("utf-8"))
        modules = {node.module for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)}
        inner = {module for module in modules if module.startswith("turnover_train.")}
        assert inner <= {"turnover_train.algorithms.action_values"}
        assert not private & {node.attr for node in ast.walk(tree) if hasattr(node, "attr")}


class KeepsASet(PPO):
    def setup(self):
        self.cards = set()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"algorithm": "dqn"}, "should be ppo, dmc, nfsp, imitation, td, or your own"),
        ({"algorithm": "torch.nn:Linear"}, "not a subclass of turnover_train.Algorithm"),
        ({"algorithm_options.epsilon": 0.1}, "algorithm_options.epsilon.*options: none"),
        ({"algorithm": "dmc", "algorithm_options.epsilon": 2}, "algorithm_options.epsilon = 2"),
        ({"algorithm": "dmc", "algorithm_options.gamma": 1}, "goes at the top level"),
        ({"algorithm": "imitation", "algorithm_options.teacher": "nobody"}, "nobody"),
        ({"algorithm": "imitation", "algorithm_options.data": "no.h5"}, "no data file"),
        ({"algorithm": "imitation", "algorithm_options.data": __file__}, "not a file from"),
        ({"algorithm": KeepsASet}, "KeepsASet.cards is a set"),
    ],
)
def test_a_wrong_algorithm_is_refused_before_a_folder_is_made(changes, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        train(load_config("smoke", **TINY, **changes), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_dmc_agent_plays_its_best_card_and_can_start_ppo(tmp_path):
    config = train(Config(**TINY, algorithm="dmc"), tmp_path / "dmc")
    assert config.algorithm_options == {"epsilon": 0.05}
    assert load_agent(tmp_path / "dmc").deterministic
    train(Config(**TINY, start_from=str(tmp_path / "dmc")), tmp_path / "ppo")
    assert not load_agent(tmp_path / "ppo").deterministic


def test_each_shipped_algorithm_trains_the_heads(cases):
    for name in "ppo", "dmc", "nfsp", "teacher", "data":
        trainer = trainer_of(**cases[name], outcome_weight=0.1)
        assert trainer.network.trained_heads == ()
        trainer.update()
        assert trainer.network.trained_heads == ("margin", "outcome"), name


def test_the_outcome_head_example_changes_only_that_head(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    config = load_config(ROOT / "examples/outcome_head.toml")
    train(config, tmp_path / "run", steps=512, games=8, minibatch=128)
    before = load_agent("champion-1").network.state_dict()
    after = load_agent(tmp_path / "run").network.state_dict()
    changed = {name for name in before if not torch.equal(before[name], after[name])}
    assert changed == {"outcome.weight", "outcome.bias"}
