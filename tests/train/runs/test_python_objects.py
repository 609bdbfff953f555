"""Classes and agents in a config, as in a notebook."""

import pickle
import sys

import pytest
import torch
from torch import nn

from helpers import TINY, metrics, stop_after, weights
from turnover_agents import SuitNetwork, load_agent
from turnover_train import Config, load_config, train

pytestmark = pytest.mark.slow


def net_class(width):
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.body = nn.Sequential(nn.Linear(560, width), nn.Linear(width, 53))

        def forward(self, observations):
            return self.body(observations).split([52, 1], dim=1)

    return Net


class Counting:
    calls = 0

    def act(self, observations, masks):
        self.calls += 1
        return masks.argmax(axis=1)


def test_a_run_with_objects_resumes_exactly_when_it_is_given_them_again(tmp_path):
    frozen = SuitNetwork(width=4, context=4, blocks=1)

    def config():
        random = load_agent("random")
        objects = {"opponents": {random: 0.25, frozen: 0.25}, "eval_opponents": [random]}
        return Config(**TINY | objects | {"eval_every": 256, "eval_deals": 2}, module=net_class(3))

    train(config(), tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        train(config(), tmp_path / "parts", callback=stop_after(1))
    with pytest.raises(ValueError, match="pass the class itself"):
        train(None, tmp_path / "parts", resume=True)
    train(config(), tmp_path / "parts", resume=True)
    runs = tmp_path / "whole", tmp_path / "parts"
    torch.testing.assert_close(*(weights(run, module=net_class(3)) for run in runs), rtol=0, atol=0)
    whole, parts = (metrics(run)[-1]["margin/<RandomAgent>"] for run in runs)
    assert whole == parts


def test_objects_of_one_name_stay_apart(tmp_path):
    first, second = Counting(), Counting()
    keys = {"opponents": {first: 0.5}, "eval_opponents": [second, first], "eval_deals": 1}
    config = load_config("smoke", **TINY | keys | {"steps": 1}, module=net_class(3))
    assert Config(module=net_class(5)).module == config.module
    assert config.eval_opponents == ["<Counting 2>", "<Counting>"]
    assert train(config, tmp_path, seed=4).seed == 4
    assert first.calls and not second.calls
    assert len(weights(tmp_path, module=net_class(3))["module.body.0.bias"]) == 3


def test_a_notebooks_class_is_found_by_its_name_and_an_opponent_is_not(tmp_path, monkeypatch):
    net = net_class(3)
    net.__module__, net.__qualname__ = "__main__", "Net"
    monkeypatch.setattr(sys.modules["__main__"], "Net", net, raising=False)
    config = Config(**TINY | {"steps": 1}, module=net, opponents={Counting(): 0.5})
    train(pickle.loads(pickle.dumps(config)), tmp_path)  # as it reaches the other ranks
    assert "Net" in repr(load_agent(tmp_path, module="__main__:Net"))
    with pytest.raises(ValueError, match="'<Counting>' was a Python object"):
        train(None, tmp_path, resume=True)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"module": nn.Identity()}, "a class or a function, not a Identity object"),
        ({"opponents": {Counting: 0.5}}, "Counting is a class"),
        ({"eval_opponents": [3]}, "should be a valid string"),
    ],
)
def test_a_wrong_object_is_refused(keys, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        train("smoke", tmp_path / "run", **keys)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("progress", [False, True])
def test_a_progress_bar_is_shown_on_request(progress, tmp_path, capsys):
    keys = {"steps": 256, "eval_every": 256, "eval_deals": 1, "eval_opponents": [Counting()]}
    train(Config(**TINY | keys), tmp_path, progress=progress)
    shown = capsys.readouterr().err
    assert ("256/256" in shown and "v <Counting>" in shown) if progress else not shown


def test_a_config_shows_only_what_it_changes():
    assert repr(Config(seed=0, games=8, opponents={Counting(): 1})) == (
        "Config(games=8, opponents={'<Counting>': 1.0})"
    )
