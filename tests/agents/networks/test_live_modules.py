"""Modules in memory as agents, and `save_agent`."""

import numpy as np
import pytest
import torch
from torch import nn

from helpers import SIX, TINY, positions, settings
from odd_modules import GuessingSuitNetwork
from turnover_agents import SuitNetwork, evaluate, exploitability, load_agent, save_agent
from turnover_train import Config, train


class Net(nn.Module):
    def __init__(self, width=4, scale=1):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(560, width), nn.Dropout(), nn.Linear(width, 53))
        self.scale = scale

    def forward(self, observations):
        self.kept = self.body(observations) * self.scale
        return self.kept[:, 1:], self.kept[:, :1]


def policy(name, **options):
    return load_agent(name, **options).probabilities(*positions(2, 9))


def test_a_module_plays_as_a_copy_in_evaluation_mode():
    net, (seen, masks) = Net(), positions(2, 9)
    net(torch.from_numpy(seen))  # leaves an activation with a gradient history
    agent = load_agent(net)
    assert net.training and repr(agent) == "<NetworkAgent: Net, 2,511 weights, deterministic=False>"
    logits = net.eval()(torch.from_numpy(seen))[0].detach()
    nn.init.zeros_(net.body[2].weight)
    wanted = logits.masked_fill(torch.from_numpy(masks == 0), -torch.inf).softmax(1)
    assert np.allclose(agent.probabilities(seen, masks), wanted, atol=1e-4)


def test_a_module_scores_as_the_checkpoint_of_its_weights():
    network = load_agent("quick").network
    by_module, by_name = (evaluate(agent, "random", deals=20) for agent in (network, "quick"))
    assert by_module.agent == "SuitNetwork" and np.array_equal(by_module.games, by_name.games)
    shown = f"'quick' v 'random', 20 paired deals of a round: margin {by_name.margin:+.2f} ("
    assert shown in repr(by_name)
    assert exploitability(network, **SIX) == exploitability(load_agent("quick"), **SIX)


@pytest.mark.parametrize(
    ("given", "message"),
    [(Net, "Net is a class"), (3, "int is not an agent"), (nn.Linear(560, 52), "return a pair")],
)
def test_what_cannot_play_is_refused(given, message):
    with pytest.raises(ValueError, match=message):
        evaluate(given, "random", deals=1)


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (lambda: SuitNetwork(width=8, blocks=1), None),
        (lambda: GuessingSuitNetwork(width=8, blocks=1), None),
        (lambda: Net(6, 3), {"width": 6, "scale": 3}),
    ],
)
def test_a_saved_module_plays_the_same_and_starts_a_run(make, options, tmp_path):
    net, path = make(), tmp_path / "new" / "agent.safetensors"
    save_agent(net, path, module_options=options)
    own = {} if type(net) is SuitNetwork else {"module": type(net)}
    assert np.array_equal(policy(path, **own), policy(net))
    save_agent(load_agent(path, **own), path)
    train(Config(**TINY | own | {"steps": 1, "start_from": str(path)}), tmp_path / "run")
    first = tmp_path / "run/checkpoints/step-000000000000.safetensors"
    assert np.array_equal(policy(first, **own), policy(net))


@pytest.mark.slow
def test_commands_take_a_saved_module(run):
    save_agent(GuessingSuitNetwork(width=8, blocks=1), "own.safetensors")
    save_agent(SuitNetwork(width=8, blocks=1), "plain.safetensors")
    own = "own.safetensors,module=odd_modules:GuessingSuitNetwork"
    for words in (
        ["eval", own, "plain.safetensors", "--deals", 2],
        ["data", own, "plain.safetensors", "--games", 2, "--out", "data.h5"],
        ["exploit", own, "--deals", 2, *settings(steps=128, eval_every=128, eval_deals=2)],
    ):
        assert run(*words).exit_code == 0
    assert "imports nothing" in run("eval", "own.safetensors").output


@pytest.mark.parametrize(
    ("net", "options", "message"),
    [
        (Net(width=6), None, r"body\.0\.weight has shape.*module_options"),
        (Net(scale=5), None, "plays differently"),
        (Net(), {"depth": 2}, "depth"),
        (Net(), {"scale": torch.ones(1)}, "JSON values"),
        (load_agent("greedy"), None, "not a GreedyAgent"),
    ],
)
def test_a_module_that_would_not_load_is_not_saved(net, options, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        save_agent(net, tmp_path / "agent.safetensors", module_options=options)
    assert not list(tmp_path.iterdir())
