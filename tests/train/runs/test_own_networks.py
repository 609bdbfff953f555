import json
import sys

import numpy as np
import pytest
import torch

from helpers import ROOT, TINY, metrics, positions, trainer_of, turnover
from turnover_agents import evaluate, load_agent
from turnover_train import Config, load_config, train

pytestmark = pytest.mark.slow

MODULE = "examples.own_network:Net"
OWN = {**TINY, "module": MODULE, "module_options": {"width": 8}}
SOURCE = """
import pathlib, torch
pathlib.Path("imported").touch()

class Net(torch.nn.Module):
    def __init__(self, cards=52):
        super().__init__()
        self.layers = torch.nn.Sequential(torch.nn.Dropout(0.5), torch.nn.Linear(560, cards + 1))

    def forward(self, observations):
        out = self.layers(observations)
        return out[:, 1:], out[:, 0]
"""


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [str(ROOT), *sys.path])
    monkeypatch.delitem(sys.modules, "plain_net", raising=False)
    (tmp_path / "plain_net.py").write_text(SOURCE)


def weights(run, module):
    return load_agent(run, module=module).network.state_dict()


def test_the_example_learns_with_its_critic_and_extra_loss(tmp_path):
    config = load_config(ROOT / "examples/own_network.toml", steps=100_000, eval_every=0, threads=1)
    train(config, "run")
    first, *_, last = metrics(tmp_path / "run")
    assert last["loss/extra"] < first["loss/extra"] / 2
    assert evaluate(f"./run,module={MODULE}", "random", deals=500).margin_ci[0] > 0.3


@pytest.mark.parametrize(
    "changes", [OWN, {**TINY, "module": "plain_net:Net"}], ids=["all", "least"]
)
def test_a_resumed_run_has_the_same_weights(changes):
    def stop(progress):
        if progress.step == 384:
            raise RuntimeError("a crash between checkpoints")

    config = Config(**changes)
    train(config, "whole")
    with pytest.raises(RuntimeError):
        train(config, "parts", callback=stop)
    train(None, "parts", resume=True, module=config.module)
    whole, parts = (weights(run, config.module) for run in ("./whole", "./parts"))
    assert all(torch.equal(whole[name], parts[name]) for name in whole)


def test_the_critic_trains_but_never_plays():
    train(Config(**OWN), "run")
    agent = load_agent("./run", module=MODULE)
    seen, masks = positions(4, 4)
    first = weights("run/checkpoints/step-000000000000.safetensors", MODULE)
    name = "module.oracle.1.weight"
    assert not torch.equal(first[name], agent.network.state_dict()[name])
    before = agent.probabilities(seen, masks), agent.expected_margin(seen)
    agent.network.module.oracle = None
    assert np.array_equal(before[0], agent.probabilities(seen, masks))
    assert np.array_equal(before[1], agent.expected_margin(seen))


def test_search_starting_weights_and_a_pool_take_it():
    train(Config(**OWN), "run")
    searcher = f"search,network=./run,module={MODULE},budget=4"
    assert evaluate(searcher, f"./run,module={MODULE}", deals=1).deals == 1
    more = {"start_from": "./run", "module_options": {}, "pool_share": 0.5, "pool_every": 128}
    assert train(Config(**OWN | more), "next").module_options == {"width": 8}


def test_only_code_that_the_user_names_is_imported(tmp_path):
    train(Config(**TINY, module="plain_net:Net"), "run")
    marker = tmp_path / "imported"
    marker.unlink()
    del sys.modules["plain_net"]
    for load in (
        lambda: load_agent("./run"),
        lambda: load_agent("search,network=./run"),
        lambda: train(Config(**TINY, start_from="./run"), "next"),
        lambda: train(Config(**TINY), "run", resume=True),
    ):
        with pytest.raises(ValueError, match="name it with module=plain_net:Net"):
            load()
    assert not marker.exists()
    done = turnover("eval", "./run,module=plain_net:Net", "random", "--deals", 2, "--json")
    assert json.loads(done.stdout)["results"][0]["deals"] == 2 and marker.exists()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"module": "plain_net"}, "module:name"),
        ({"module": "absent:Net"}, "cannot import 'absent'"),
        ({"module": "plain_net:Nett"}, "no function or class 'Nett'"),
        ({"module": "collections:Counter"}, "not a nn.Module"),
        ({"module": "plain_net:Net", "module_options": {"depth": 2}}, "depth"),
        ({"module": "plain_net:Net", "module_options": {"cards": 5}}, "logits must have shape"),
    ],
)
def test_a_module_that_does_not_fit_is_refused_before_anything_is_written(
    changes, message, tmp_path
):
    with pytest.raises(ValueError, match=message):
        train(Config(**TINY, **changes), "run")
    assert not (tmp_path / "run").exists()


def test_the_transformer_example_learns_the_opponents_hand_without_hindsight(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    keys = {"module_options": {"width": 8}, "hindsight": False, "steps": 10**6}
    trainer = trainer_of(module="examples.history_transformer:Net", **keys)
    losses = [trainer.update()[0]["loss/extra"] for _ in range(12)]
    assert losses[-1] < losses[0] / 2
