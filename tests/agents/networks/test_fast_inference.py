import numpy as np
import pytest
import torch

from helpers import SIX, random_cards
from turnover_agents import SuitNetwork, load_agent
from turnover_agents.networks.fast_inference import for_inference
from turnover_env import OBSERVATION_SIZE, BatchEnv


def network_that_sees_the_score():
    torch.manual_seed(0)
    network = SuitNetwork(width=6, context=10, blocks=1, sees_score=True)
    for weights in network.parameters():
        torch.nn.init.normal_(weights, std=0.3)
    return network


@pytest.mark.parametrize("options", [{"episode": "round"}, {"episode": "match"}, SIX])
@pytest.mark.parametrize("name", ["champion", None])
@torch.no_grad()
def test_the_fast_network_agrees_with_its_original(name, options, rng):
    original = load_agent(name).network if name else network_that_sees_the_score()
    fast, env, steps = for_inference(original), BatchEnv(12, **options), []
    assert fast is not original
    step = env.reset(seed=0)
    for _ in range(110):
        steps.append((step.observation.copy(), env.hidden_cards(), step.action_mask != 0))
        step = env.step(random_cards(step.action_mask, rng))
    seen, hidden, legal = (torch.from_numpy(np.concatenate(x)) for x in zip(*steps, strict=True))

    for critic_inputs in (None, hidden):
        expected, found = original.features(seen, critic_inputs), fast.features(seen, critic_inputs)
        torch.testing.assert_close(found, expected)
        for wanted in (None, legal):
            output = original.predict(expected, wanted)
            torch.testing.assert_close(fast.predict(found, wanted), output, atol=1e-3, rtol=1e-4)
    assert torch.equal(fast.logits(found, legal), fast.predict(found, legal).logits)


def test_compiled_features_stay_in_bounds_on_any_numbers(rng):
    fast = for_inference(network_that_sees_the_score())
    rows = rng.choice([0, 1, -3, 1e9, np.nan], (200, OBSERVATION_SIZE), p=[0.8, *[0.05] * 4])
    filled = fast.features(torch.from_numpy(rows).float()).suits[:, :, : 13 * 7]
    assert filled.unflatten(2, (13, 7)).sum(3).max() == 1


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 0.1)])
def test_the_fast_network_has_its_originals_gradients(dtype, tolerance, rng):
    torch.manual_seed(0)
    original, env = SuitNetwork(width=16, context=24, predicts_outcome=True), BatchEnv(64)
    torch.nn.init.normal_(original.hindsight.weight, std=0.1)
    step = env.reset(seed=0)
    for _ in range(15):
        step = env.step(random_cards(step.action_mask, rng))
    features = original.features(*map(torch.from_numpy, (step.observation, env.hidden_cards())))
    legal, weights = torch.from_numpy(step.action_mask != 0), torch.randn(64, 52)

    def gradients(network, dtype):
        with torch.autocast("cpu", torch.bfloat16, enabled=dtype == torch.bfloat16):
            logits, value, margin, outcome = network.predict(features, legal)
        loss = (logits * weights).sum() + value.square().sum() + margin.sum() + outcome[:, 14].sum()
        return torch.autograd.grad(loss, list(original.parameters()))

    pairs = gradients(for_inference(original), dtype), gradients(original, torch.float32)
    for found, expected in zip(*pairs, strict=True):
        assert (found - expected).norm() < tolerance * expected.norm()
