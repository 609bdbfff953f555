"""A module must treat each row of a batch as a game of its own."""

import pytest
from torch import nn

from helpers import TINY
from turnover_agents import evaluate, load_agent, save_agent
from turnover_agents.networks.user_network import UserNetwork
from turnover_train import Config, train


class Mixing(nn.Module):
    def __init__(self, how):
        super().__init__()
        self.how, self.state = how, None
        self.first, self.last = nn.Linear(560, 8), nn.Linear(8, 53)
        self.lstm = nn.LSTM(8, 8) if "lstm" in how else None
        self.norm = nn.BatchNorm1d(8, track_running_stats=how == "running norm")

    def forward(self, observations):
        x = self.first(observations)
        if self.how == "lstm":
            x = self.lstm(x)[0]
        elif self.how == "lstm with a kept state":
            x, state = self.lstm(x, self.state)
            self.state = tuple(part.detach() for part in state)
        elif self.how == "lstm for each row":
            x = self.lstm(x[None])[0][0]
        elif self.how == "dropout":
            x = nn.functional.dropout(x)
        else:
            x = self.norm(x)
        return self.last(x).split([52, 1], dim=1)


@pytest.mark.parametrize("how", ["lstm", "lstm with a kept state", "batch statistics"])
def test_a_module_that_mixes_rows_is_refused_everywhere(how, tmp_path, monkeypatch):
    options, file = {"how": how}, tmp_path / "old.safetensors"
    attempts = [
        lambda: evaluate(Mixing(how), "greedy", deals=1),
        lambda: save_agent(Mixing(how), file, module_options=options),
    ]
    if how == "lstm":
        with monkeypatch.context() as patches:
            patches.setattr(UserNetwork, "require_independent_rows", lambda self: None)
            save_agent(Mixing(how), file, module_options=options)
        attempts.append(lambda: load_agent(file, module=Mixing))
        config = Config(**TINY, module=Mixing, module_options=options)
        attempts.append(lambda: train(config, tmp_path / "run"))
    for attempt in attempts:
        with pytest.raises(ValueError, match=r"depend on the other rows.*history_tokens"):
            attempt()
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("how", ["lstm for each row", "dropout", "running norm"])
def test_other_modules_play(how):
    assert evaluate(Mixing(how), "greedy", deals=1).deals == 1
