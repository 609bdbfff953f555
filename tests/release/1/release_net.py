"""A user's module, as it was written for release 1."""

from torch import nn

from turnover_env import OBSERVATION_SIZE, STATE_SIZE


class Net(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(OBSERVATION_SIZE, width), nn.Tanh())
        self.policy, self.value = nn.Linear(width, 52), nn.Linear(width, 1)
        self.oracle = nn.Linear(STATE_SIZE, 1)

    def forward(self, observations):
        hidden = self.body(observations)
        return self.policy(hidden), self.value(hidden)

    def critic(self, states):
        return self.oracle(states)

    def extra_loss(self, batch):
        return (self.value(self.body(batch.observations))[:, 0] - batch.returns).square().mean()
