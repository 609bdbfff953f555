"""An algorithm whose agent is its network inside its own search."""

import ast
import json
from importlib import import_module
from pathlib import Path

import pytest

from helpers import ROOT, SIX, TINY, metrics, settings
from turnover_agents import evaluate, load_agent
from turnover_train import compare, load_config, train

CODE = """
from turnover_train import PPO

class Highest:
    def __init__(self, network, seed=None, flip=False):
        self.network, self.flip = network, flip

    def act(self, observations, masks):
        return masks.argmax(axis=1) if self.flip else 51 - masks[:, ::-1].argmax(axis=1)

class Searching(PPO):
    agent_class = Highest

def plain(seed):
    return Highest(None)
"""
NAME = "./run,agent=searching:Highest"


@pytest.fixture
def trained(run):
    Path("searching.py").write_text(CODE)
    keys = {"eval_every": 512, "eval_deals": 20, "report_deals": 20, "eval_opponents": ["greedy"]}
    return run("train", "smoke", "--out", "run", *settings(algorithm="searching:Searching", **keys))


def test_the_run_is_measured_and_scored_as_that_agent(trained, run):
    assert f"{NAME}: rounds" in trained.stdout.replace("\\", "/")
    assert metrics(Path("run"))[-1]["rating/margin"] == 0  # it ignores the weights
    assert compare("run").results[0]["played"] == "search"
    assert evaluate(NAME, "searching:plain", deals=20).margin == 0
    assert evaluate(f"{NAME},flip=true", "searching:plain", deals=20).margin != 0
    assert run("exploit", NAME, "--steps", 128, "--deals", 2, "--set", "games=16").exit_code == 0
    with pytest.warns(UserWarning, match="was trained on 52 cards"):
        evaluate(NAME, "greedy", deals=1, **SIX)


def test_the_network_never_passes_for_the_agent_and_no_stored_name_is_imported(trained, run):
    checkpoint = next(Path("run/checkpoints").iterdir())
    for command in ["eval", "./run"], ["eval", checkpoint], ["tournament", "./run", "greedy"]:
        refused = run(*command)
        assert refused.exit_code == 2 and "agent=searching:Highest" in refused.stderr
    assert "cannot be exported" in run("export", NAME, "--out", "a.onnx").stderr
    assert hasattr(load_agent("./run,agent=network"), "probabilities")
    assert run("tournament", NAME, "greedy", "--deals", 2, "--out", "t").exit_code == 0
    record = json.loads(Path("t/tournament.json").read_text())["records"][NAME]
    assert record["code"] and record["weights"]


def test_td_uses_only_public_names():
    tree = ast.parse((ROOT / "train/turnover_train/algorithms/td.py").read_text("utf-8"))
    imports = [
        n for n in ast.walk(tree) if isinstance(n, ast.ImportFrom) and "turnover" in n.module
    ]
    assert len(imports) == 3
    for node in imports:
        assert {alias.name for alias in node.names} <= set(import_module(node.module).__all__)


@pytest.mark.slow
@pytest.mark.parametrize("game", [{}, SIX, {"hand_cards": 12, "follow": "hand", "trump": "none"}])
def test_expert_iteration_trains_and_plays(run, monkeypatch, game):
    monkeypatch.syspath_prepend(ROOT)
    keys = {key: value for key, value in TINY.items() if key != "horizon"}
    train(load_config(ROOT / "examples/expert_iteration.toml", **keys, **game), "exit")
    agent = "./exit,agent=examples.expert_iteration:TrickSearch"
    assert evaluate(agent, "random", deals=5, **game).forfeits == 0
    assert metrics(Path("exit"))[-1]["loss/policy"] > 0
