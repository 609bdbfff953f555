import math

import pytest
import torch

from helpers import KINDS, TINY, metrics, trainer_of
from turnover_agents import evaluate, load_agent
from turnover_train import Config, Output, load_config, log_policy, train
from turnover_train.algorithms.muon import Muon, orthogonalize, orthogonalize_each

pytestmark = pytest.mark.slow


def loss_of(logits, old_logits, legal, advantage, actions=None, **settings):
    """PPO's loss and metrics, for a network that outputs `logits` and values of 0."""
    ppo = trainer_of(**settings).algorithm
    old = log_policy(old_logits, legal)
    zero = torch.zeros(len(logits))
    ppo.predict = lambda *_: Output(logits, zero, zero)
    batch = {"features": None, "action_masks": legal, "log_probs": old}
    batch["actions"] = old.argmax(dim=1) if actions is None else actions
    return ppo.loss(batch | {"advantages": zero + advantage, "returns": zero, "margins": zero})


@pytest.mark.parametrize("legal_cards", [1, 14])
@pytest.mark.parametrize("rows", [1, 8])
@pytest.mark.parametrize("advantage", [-1.0, 1.0])
def test_extreme_policies_keep_everything_finite(legal_cards, rows, advantage):
    torch.manual_seed(0)
    logits, old = 1e4 * torch.randn(2, rows, 52).sign()
    legal = (torch.arange(52) < legal_cards).expand(rows, 52)
    loss, parts = loss_of(logits.requires_grad_(), old, legal, advantage, kl=1, entropy=1)
    loss.backward()
    assert all(part.isfinite() for part in parts.values()) and logits.grad.isfinite().all()
    assert not logits.grad[~legal].any()


def test_the_loss_has_the_worked_value():
    legal = (torch.arange(52) < 2)[None]
    new, old = torch.ones(2, 1, 52)
    new[0, :2], old[0, :2] = torch.tensor([0.9, 0.1]), torch.tensor([0.6, 0.4])
    loss, parts = loss_of(new.log(), old.log(), legal, 2.0, entropy=0.1, kl=0.5, clip=0.2)
    entropy = -0.9 * math.log(0.9) - 0.1 * math.log(0.1)
    kl = 0.9 * math.log(0.9 / 0.6) + 0.1 * math.log(0.1 / 0.4)
    assert loss.item() == pytest.approx(-1.2 * 2 - 0.1 * entropy + 0.5 * kl)
    assert parts["clip_fraction"] == 1


def test_the_regularized_loss_is_least_at_the_mirror_descent_step():
    """With a uniform magnet, the step is: new ∝ (old ** kl * exp(q)) ** (1 / (kl + entropy))."""
    legal = torch.arange(52).expand(3, 52) < 3
    q = torch.zeros(52)
    q[:3] = torch.tensor([0.3, -0.2, 0.1])
    old_logits = torch.zeros(3, 52)
    old_logits[:, :3] = torch.tensor([0.0, 1.0, -1.0])
    # One row for each card, weighted by how often the old policy plays it.
    advantage = 3 * (log_policy(old_logits, legal)[0].exp() * q)[:3]
    best = ((0.5 * old_logits[0] + q) / (0.5 + 0.2)).requires_grad_()
    terms = {"kl": 0.5, "entropy": 0.2, "clip": 1000}
    loss, _ = loss_of(best.expand(3, 52), old_logits, legal, advantage, torch.arange(3), **terms)
    loss.backward()
    assert best.grad.abs().max() < 1e-6


@pytest.mark.parametrize("shape", [(16, 40), (40, 16)])
def test_orthogonalizing_levels_the_singular_values(shape):
    torch.manual_seed(0)
    matrix = torch.randn(shape) * 1e-3
    u, _, v = torch.linalg.svd(matrix, full_matrices=False)
    core = u.T @ orthogonalize(torch.stack([matrix, 1e3 * matrix])) @ v.T
    assert (core - torch.eye(16)).abs().max() < 0.35


def test_matrices_of_any_shapes_are_orthogonalized_together_as_they_are_alone():
    torch.manual_seed(0)
    matrices = [torch.randn(shape) for shape in ((16, 40), (30, 5), (8, 8))]
    alone = [orthogonalize(matrix[None])[0] for matrix in matrices]
    torch.testing.assert_close(
        orthogonalize_each(matrices, torch.float32), alone, atol=1e-4, rtol=0
    )


def test_a_dead_units_momentum_becomes_zero_and_not_subnormal():
    torch.manual_seed(0)
    weight = torch.zeros(3, 4)
    weight.grad = torch.randn(3, 4) * 1e-6
    muon = Muon([weight], 0.01, torch.float32)
    muon.step()
    weight.grad[0] = 0
    for _ in range(900):
        muon.step()
    momentum = muon.state[weight]["momentum"]
    assert not momentum[0].any()
    torch.testing.assert_close(momentum[1:], weight.grad[1:], atol=0, rtol=1e-5)


@pytest.mark.parametrize(
    ("episode", "reward", "engine"),
    [(*kind, ("numpy", "torch")[n % 2]) for n, kind in enumerate(KINDS)],
)
def test_every_episode_kind_and_reward_trains(episode, reward, engine, tmp_path):
    # Two passes, each ending with a minibatch of one.
    odd = {"games": 3, "horizon": 43, "minibatch": 64, "epochs": 2, "engine": engine}
    if episode == "match":
        odd["target"] = 20
    train(Config(**{**TINY, **odd, "episode": episode, "reward": reward}), tmp_path)
    assert all(math.isfinite(figure) for row in metrics(tmp_path) for figure in row.values())
    assert load_agent(tmp_path).network.config.sees_score == (episode == "match")


@pytest.mark.parametrize("changes", [{"optimizer": "adam"}, {"reward": "win"}])
def test_a_short_run_beats_random(changes, tmp_path):
    train(load_config("smoke", threads=1, eval_every=0, steps=50_000, **changes), tmp_path)
    assert evaluate(tmp_path, "random", deals=200).margin_ci[0] > 1.5


def test_magnetic_mirror_descent_learns(tmp_path):
    small = load_config("smoke", threads=1, eval_every=0, steps=50_000)
    train(load_config("mmd", **small.model_dump(exclude_unset=True)), tmp_path)
    assert all(row["schedule/kl"] > 0 for row in metrics(tmp_path))
    assert evaluate(tmp_path, "random", deals=200).margin_ci[0] > 1.5


def test_the_schedules_run_from_start_to_final_values(tmp_path):
    ends = {"entropy": 0.2, "final_entropy": 0.1, "kl": 0, "final_kl": 0.4, "learning_rate": 0.004}
    train(Config(**TINY, **ends), tmp_path)
    for tag, expected in {
        "entropy": [0.2, 0.175, 0.15, 0.125],
        "kl": [0, 0.1, 0.2, 0.3],
        "learning_rate": [0.004, 0.003, 0.002, 0.001],
    }.items():
        assert [row[f"schedule/{tag}"] for row in metrics(tmp_path)] == pytest.approx(expected)
