import numpy as np
import pytest
from scipy import stats

import reference
from helpers import positions
from turnover_agents import evaluate, load_agent
from turnover_env import decode_observation

SHIPPED = ["random", "greedy", "expert", "quick"]


def test_greedy_is_as_defined():
    observations, masks = positions()
    expected = [
        reference.greedy(np.flatnonzero(mask).tolist(), decode_observation(row).led)
        for row, mask in zip(observations, masks, strict=True)
    ]
    assert load_agent("greedy").act(observations, masks).tolist() == expected


def test_random_is_uniform_over_the_legal_cards():
    observations, masks = (np.repeat(rows, 14_000, axis=0) for rows in positions(1, steps=0))
    counts = np.bincount(load_agent("random", seed=0).act(observations, masks), minlength=52)
    assert not counts[masks[0] == 0].any()
    assert stats.chisquare(counts[masks[0] == 1]).pvalue > 0.001


@pytest.mark.parametrize("name", SHIPPED)
def test_every_agent_keeps_the_protocol(name):
    observations, masks = positions(episode="match")
    observations.flags.writeable = masks.flags.writeable = False
    agent = load_agent(name, seed=1)
    cards, policy = agent.act(observations, masks), agent.probabilities(observations, masks)
    assert masks[np.arange(len(cards)), cards].all()
    assert np.allclose(policy.sum(axis=1), 1) and not policy[masks == 0].any()
    assert np.array_equal(load_agent(name, seed=1).act(observations, masks), cards)
    assert agent.act(observations[:0], masks[:0]).shape == (0,)
    with pytest.raises(ValueError, match=r"observation\[None\]"):
        agent.act(observations[0], masks[0])


@pytest.mark.parametrize("name", SHIPPED)
def test_a_rows_policy_does_not_depend_on_the_other_rows(name, rng):
    observations, masks = positions()
    agent, order = load_agent(name), rng.permutation(len(masks))[:100]
    together = agent.probabilities(observations, masks)[order]
    alone = [agent.probabilities(observations[[i]], masks[[i]])[0] for i in order]
    assert np.allclose(together, alone, atol=1e-4)


def test_greedy_against_random_matches_the_known_figures():
    result = evaluate("greedy", "random", deals=10_000, seed=1)
    assert result.share == pytest.approx(0.760, abs=0.008)
    assert result.margin == pytest.approx(4.67, abs=0.1)
    assert result.draws / 20_000 == pytest.approx(0.105, abs=0.008)
    cards = 2 * (result.games["tricks"] + result.games["opponent_tricks"])
    assert cards.mean() == pytest.approx(43.6, abs=0.2)


@pytest.mark.parametrize(("name", "floor"), [("expert", 4.1), ("quick", 4.5), ("champion", 5.2)])
@pytest.mark.slow
def test_shipped_agents_keep_their_strength(name, floor):
    assert evaluate(name, "greedy", deals=1500, seed=1).margin_ci[0] > floor
