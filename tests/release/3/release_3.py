"""A user's code, as it was written for release 3."""

import numpy as np
import torch
from torch import nn

from turnover_agents import FeatureEncoder
from turnover_env import OBSERVATION_SIZE
from turnover_train import PPO


class Net(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(OBSERVATION_SIZE, width), nn.BatchNorm1d(width))
        self.policy, self.value = nn.Linear(width, 52), nn.Linear(width, 1)

    def forward(self, observations):
        hidden = self.body(observations).tanh()
        return self.policy(hidden), self.value(hidden)


class Encoded(nn.Module):
    """Reads both the built-in features and the observation itself."""

    def __init__(self):
        super().__init__()
        self.encoder = FeatureEncoder()
        self.suits = nn.Linear(FeatureEncoder.suit_size, 1)
        self.cards = nn.Linear(FeatureEncoder.card_size, 1)
        self.plain = nn.Linear(OBSERVATION_SIZE, 2)

    def forward(self, observations):
        _, suits, cards = self.encoder(observations)
        scale, value = self.plain(observations).unbind(1)
        logits = self.cards(cards)[..., 0] + self.suits(suits)[..., 0].repeat_interleave(13, 1)
        return logits * (1 + 4 * scale[:, None]), value


class Stateful(PPO):
    """Has state of every kind that a checkpoint holds, and all of it changes the training."""

    def setup(self):
        self.count, self.mean, self.totals = 0, torch.zeros(()), np.zeros(2)
        self.nested = {"pair": (torch.ones(2), [0.5, 1])}
        self.probe = nn.Linear(52, 1)
        self.probe_optimizer = self.new_optimizer(self.probe)

    def advantages(self, rollout):
        self.count += 1
        self.mean = 0.5 * (self.mean + rollout.rewards.mean())
        self.totals += self.rng.random(2)
        self.nested["pair"][0].mul_(0.9)
        self.nested["pair"][1][0] += 0.1
        self.fit(rollout.batch(rewards=rollout.rewards), self.probe_loss, self.probe_optimizer)
        weight = self.mean + self.totals.sum() / self.count + self.nested["pair"][0].sum()
        bonus = self.probe(rollout.action_masks[:-1].float()).detach()[..., 0]
        return super().advantages(rollout) + bonus * weight * self.nested["pair"][1][0]

    def probe_loss(self, batch):
        return (self.probe(batch["action_masks"].float())[:, 0] - batch["rewards"]).square().mean()


class Lowest:
    def __init__(self, seed):
        pass

    def act(self, observations, action_masks):
        return action_masks.argmax(axis=1)
