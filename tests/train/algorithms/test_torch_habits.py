"""What researchers ordinarily do in an algorithm gives the right weights, or a clear refusal."""

import threading
from collections import deque, namedtuple
from copy import deepcopy

import numpy as np
import pytest
import torch
from torch import nn

from helpers import TINY, metrics, stop_after, trainer_of, weights
from turnover_agents import load_agent, save_agent
from turnover_train import PPO, Config, DivergedError, train

Entry = namedtuple("Entry", "update reward")


def trained(algorithm, updates=2, **changes):
    trainer = trainer_of(algorithm=algorithm, **changes)
    for _ in range(updates):
        trainer.update()
    return trainer


def assert_same(first, second):
    torch.testing.assert_close(first, second, rtol=0, atol=0)


class ZeroesBefore(PPO):
    def update(self, rollout):
        self.network.zero_grad()
        return super().update(rollout)


class ZeroesWithin(PPO):
    def loss(self, batch):
        for weight in self.network.parameters():
            weight.grad = torch.ones_like(weight)
        return super().loss(batch)


class SharesWeights(PPO):
    def setup(self):
        self.second = self.new_optimizer(nn.Sequential(self.network.critic, self.network.policy))
        self.second.prepare()


@pytest.mark.parametrize("algorithm", [ZeroesBefore, ZeroesWithin, SharesWeights])
def test_touching_the_gradients_changes_no_weight(algorithm):
    assert_same(*(trained(each).network.state_dict() for each in (algorithm, PPO)))


class Freezes(PPO):
    def setup(self):
        self.updates = 0
        self.network.blocks.requires_grad_(False)

    def update(self, rollout):
        self.updates += 1
        if self.updates == 2:
            self.network.blocks.requires_grad_(True)
            self.network.suit_in.requires_grad_(False)
        return super().update(rollout)


def test_frozen_weights_stay_fixed_until_they_are_released():
    first, second, third = (trained(Freezes, n).network for n in range(3))
    assert_same(first.blocks.state_dict(), second.blocks.state_dict())
    assert_same(second.suit_in.state_dict(), third.suit_in.state_dict())
    assert not torch.equal(first.suit_in.weight, second.suit_in.weight)
    assert not torch.equal(second.blocks[0].inner.weight, third.blocks[0].inner.weight)


class Grows(PPO):
    """State whose type and size change, and all of which changes the training."""

    def setup(self):
        self.mean, self.best, self.population = 0.0, None, []
        self.recent, self.heads = deque(maxlen=2), nn.ModuleList([nn.Linear(52, 1)])

    def advantages(self, rollout):
        self.mean = 0.5 * (self.mean + rollout.rewards.mean(dim=0))
        self.population.append(deepcopy(self.network))
        self.best = self.population[len(self.population) // 2]
        self.recent.append(Entry(len(self.population), np.float32(self.rng.random())))
        self.heads.append(nn.Linear(52, 1))
        if len(self.population) == 2:
            self.late = {(0, "optimizer"): self.new_optimizer(self.heads[1], learning_rate=0.1)}
        for optimizer in getattr(self, "late", {}).values():
            self.fit(rollout.batch(), self.head_loss, optimizer)
        with torch.no_grad():
            self.best.policy.weight *= 0.5
            parts = [p.policy.weight.sum() for p in self.population]
            parts += [h.weight.sum() for h in self.heads] + [e.reward for e in self.recent]
        return super().advantages(rollout) + self.mean * sum(parts)

    def head_loss(self, batch):
        return self.heads[1](batch["action_masks"].float()).square().mean()


@pytest.mark.parametrize("algorithm", [Grows, Freezes])
@pytest.mark.slow
def test_state_that_changes_its_form_resumes_exactly(algorithm, tmp_path):
    config = Config(**TINY | {"steps": 640}, algorithm=algorithm)
    train(config, tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        train(config, tmp_path / "parts", callback=stop_after(3))
    train(None, tmp_path / "parts", resume=True, algorithm=algorithm)
    assert_same(weights(tmp_path / "whole"), weights(tmp_path / "parts"))


def test_a_module_that_could_not_be_made_again_stops_the_first_update():
    class Late(PPO):
        def update(self, rollout):
            self.critic = nn.Linear(3, 7)
            return super().update(rollout)

    with pytest.raises(ValueError, match=r"Late.critic is a Linear.*same class and shape in setup"):
        trained(Late, 1)


def test_numpy_columns_are_shuffled_with_the_tensors():
    matches = []

    class WithArray(PPO):
        def targets(self, rollout):
            copy = rollout.batch(copy=rollout.actions.numpy())["copy"]
            return super().targets(rollout) | {"copy": copy, "constant": 0.5}

        def loss(self, batch):
            matches.append(np.array_equal(batch["copy"], batch["actions"]) and batch["constant"])
            return super().loss(batch)

    trained(WithArray, 1)
    assert matches == [0.5, 0.5]


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (torch.zeros(5), "differ in length"),
        (np.zeros(129), "has 129"),
        ([0] * 128, "cannot shuffle"),
    ],
)
def test_a_column_that_cannot_be_shuffled_is_refused(column, message):
    class Odd(PPO):
        def targets(self, rollout):
            return super().targets(rollout) | {"odd": column}

    with pytest.raises(ValueError, match=message):
        trained(Odd, 1)


def test_only_the_loss_and_the_weights_count_as_divergence(tmp_path):
    class Reports(PPO):
        def update(self, rollout):
            return super().update(rollout) | {"final": rollout.rewards[rollout.dones].mean()}

    class HidesItsLoss(PPO):
        def update(self, rollout):
            probe = self.new_optimizer(layer := nn.Linear(1, 1))
            self.fit(rollout.batch(), lambda batch: layer.weight.sum() * torch.inf, probe)
            return {}

    train(Config(**TINY | {"steps": 1024}, algorithm=Reports), tmp_path)
    logged = ["ppo/final" in row for row in metrics(tmp_path)]
    assert not logged[0] and any(logged)
    with pytest.raises(DivergedError):
        trained(HidesItsLoss, 1)


def test_a_second_optimizer_has_its_own_rate():
    algorithm = trainer_of(minibatch=128).algorithm
    layer = nn.Linear(1, 1)
    before, optimizer = layer.bias.item(), algorithm.new_optimizer(layer, learning_rate=0.5)
    algorithm.fit({"x": torch.ones(4)}, lambda batch: layer.bias.sum(), optimizer)
    assert layer.bias.item() == pytest.approx(before - 0.5)  # Adam's first step is its rate


class Auxiliary(nn.Module):
    def __init__(self, reads="action_masks"):
        super().__init__()
        self.body, self.bias, self.reads = nn.Linear(560, 53), nn.Parameter(torch.ones(())), reads

    def forward(self, observations):
        return self.body(observations).split([52, 1], dim=1)

    def extra_loss(self, batch):
        assert len(batch.observations) == len(getattr(batch, self.reads))
        return self.bias.square()


@pytest.mark.parametrize(
    "keys",
    [
        {"algorithm": "dmc"},
        {"algorithm": "nfsp", "algorithm_options": {"reservoir": 9, "replay": 9}},
        {"algorithm": "imitation", "algorithm_options": {"teacher": "random"}},
    ],
)
def test_every_algorithm_applies_an_extra_loss(keys, tmp_path):
    train(Config(**TINY, **keys, module=Auxiliary), tmp_path)
    assert weights(tmp_path, module=Auxiliary)["module.bias"] < 1
    assert "loss/extra" in metrics(tmp_path)[0]


def test_an_extra_loss_that_cannot_be_applied_is_refused_before_the_run(tmp_path):
    class NeverFits(PPO):
        def update(self, rollout):
            return {}

    config = Config(**TINY, module=Auxiliary, module_options={"reads": "advantages"})
    for algorithm, message in ("dmc", "reads advantages"), (NeverFits, "only fit"):
        with pytest.raises(ValueError, match=message):
            train(config, tmp_path / "run", algorithm=algorithm)
    assert not (tmp_path / "run").exists()


def test_a_second_thread_cannot_train_meanwhile(tmp_path):
    errors = []

    def other():
        try:
            train(Config(**TINY), tmp_path / "second")
        except ValueError as error:
            errors.append(str(error))

    def meanwhile(progress):
        (thread := threading.Thread(target=other)).start()
        thread.join()

    train(Config(**TINY | {"steps": 128}), tmp_path / "first", callback=meanwhile)
    assert "thread" in errors[0] and not (tmp_path / "second").exists()


def compiled_whole():
    return torch.compile(Auxiliary(), backend="eager")


class CompiledPart(Auxiliary):
    def __init__(self):
        super().__init__()
        self.body = torch.compile(self.body, backend="eager")


@pytest.mark.parametrize("make", [compiled_whole, CompiledPart])
def test_weights_from_torch_compile_load_into_the_plain_module(make, tmp_path):
    save_agent(module := make(), tmp_path / "w.safetensors")
    loaded = load_agent(tmp_path / "w.safetensors", module=Auxiliary).network.module
    assert_same(list(loaded.parameters()), list(module.parameters()))
