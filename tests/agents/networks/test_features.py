import numpy as np
import pytest
import torch

from helpers import SIX, positions, random_cards
from turnover_agents import SuitNetwork, load_agent
from turnover_agents.networks import feature_kernels, features, suit_network
from turnover_env import OBSERVATION_SIZE, BatchEnv


@pytest.mark.parametrize("options", [{"episode": "round"}, {"episode": "match"}, SIX])
@pytest.mark.parametrize("sees_score", [False, True])
def test_numba_and_torch_give_the_same_bits(sees_score, options, rng, monkeypatch):
    monkeypatch.setattr(features, "_numba_can_read", lambda *_: False)
    featurizer = features.Featurizer(sees_score=sees_score)
    env = BatchEnv(12, **options)
    step = env.reset(seed=0)
    steps = []
    for _ in range(110):
        steps.append((step.observation, env.hidden_cards()))
        step = env.step(random_cards(step.action_mask, rng))
    seen, hidden = (torch.from_numpy(np.concatenate(x)) for x in zip(*steps, strict=True))
    for critic_inputs in (None, hidden):
        found = feature_kernels.encode(featurizer, seen, critic_inputs)
        torch.testing.assert_close(found, featurizer(seen, critic_inputs), rtol=0, atol=0)
    cards = found.cards.flatten()
    for dtype in torch.float32, torch.bfloat16:
        assert torch.equal(feature_kernels.unpack(cards, dtype), features.unpack(cards, dtype))


def test_compiled_features_stay_in_bounds_on_any_numbers(rng):
    rows = rng.choice([0, 1, -3, 1e9, np.nan], (200, OBSERVATION_SIZE), p=[0.8, *[0.05] * 4])
    suits = features.Featurizer(sees_score=True)(torch.from_numpy(rows).float()).suits
    assert suits[:, :, : 13 * 7].unflatten(2, (13, 7)).sum(3).max() == 1


def test_torch_can_still_trace_the_network():
    network, seen = SuitNetwork(width=4), torch.from_numpy(positions(2, 2)[0])
    network(seen.requires_grad_())[1].sum().backward()
    assert seen.grad.any()


@torch.no_grad()
def test_an_edited_activation_holds_on_every_path(monkeypatch):
    network = load_agent("quick").network
    seen, masks = map(torch.from_numpy, positions(12, 50))
    legal = masks != 0
    before, _ = network(seen)
    monkeypatch.setattr(suit_network, "activation", torch.nn.functional.gelu)
    expected = network(seen)[0][legal]
    inputs = network.features(seen)
    assert not torch.allclose(expected, before[legal], atol=0.1)
    for logits in (
        network.predict(inputs, legal).logits,  # training and play on a CPU
        network.predict(inputs, legal, fixed_shapes=True).logits,  # on a GPU
        network.logits(inputs, legal),  # search
        torch.cat([network(part)[0] for part in seen.split(100)]),
    ):
        torch.testing.assert_close(logits[legal], expected, atol=1e-3, rtol=1e-4)
