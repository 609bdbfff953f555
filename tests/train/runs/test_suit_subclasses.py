"""Subclasses of SuitNetwork, given as a config's module."""

import pytest
import torch

from helpers import TINY, metrics, positions, weights
from odd_modules import GuessingSuitNetwork
from turnover_agents import SuitNetwork, load_agent
from turnover_train import PPO, Config, train

SIZES = {"width": 8, "context": 8, "blocks": 1}


def trained(module, run, **changes):
    train(Config(**TINY | changes, module=module, module_options=SIZES), run)
    return load_agent(run, module=module).network


@pytest.mark.parametrize("engine", ["numpy", "torch"])
def test_without_changes_it_trains_as_the_built_in_network(engine, tmp_path):
    train(Config(**TINY, engine=engine), tmp_path / "built-in")
    network = trained("turnover_agents:SuitNetwork", tmp_path / "module", engine=engine)
    torch.testing.assert_close(network.module.state_dict(), weights(tmp_path / "built-in"))


def test_an_extra_loss_trains_its_head_beside_the_hindsight_critic(tmp_path):
    network = trained("odd_modules:GuessingSuitNetwork", tmp_path)
    first, *_, last = metrics(tmp_path)
    assert last["loss/extra"] < first["loss/extra"] and network.module.hindsight.weight.any()
    seen = torch.from_numpy(positions(2, 2)[0])
    torch.testing.assert_close(network(seen), network.module(seen))


def test_a_forward_of_its_own_is_used(tmp_path, monkeypatch):
    def forward(self, observations):
        logits, values = super(GuessingSuitNetwork, self).forward(observations)
        return 0 * logits, values

    monkeypatch.setattr(GuessingSuitNetwork, "forward", forward)
    trained("odd_modules:GuessingSuitNetwork", tmp_path)
    assert all(row["ppo/kl"] == 0 for row in metrics(tmp_path))


def test_a_subclass_adds_a_head_that_a_loss_reads(tmp_path):
    class Guessing(SuitNetwork):
        def __init__(self, **sizes):
            super().__init__(**sizes)
            self.guess = torch.nn.Linear(8, 1)

        def heads(self, suits, context, features, logits):
            output = super().heads(suits, context, features, logits)
            return output._replace(extras={"guess": self.guess(context)})

    class WithGuess(PPO):
        def critic_loss(self, output, batch):
            loss, parts = super().critic_loss(output, batch)
            parts["loss/guess"] = (output.extras["guess"] - 3).square().mean()
            return loss + parts["loss/guess"], parts

    trained(Guessing, tmp_path, algorithm=WithGuess)
    first, *_, last = metrics(tmp_path)
    assert last["loss/guess"] < first["loss/guess"]


def test_a_critic_method_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(GuessingSuitNetwork, "critic", lambda self, states: 0, raising=False)
    with pytest.raises(ValueError, match="cannot define critic"):
        trained("odd_modules:GuessingSuitNetwork", tmp_path)
