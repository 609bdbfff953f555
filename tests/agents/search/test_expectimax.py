from math import ceil, comb

import numpy as np
import pytest
import torch

from helpers import SIX, positions, random_cards, random_record
from turnover_agents import (
    ValueNetwork,
    analyze,
    load_agent,
    match_equity,
    opponent_hands,
    save_agent,
)
from turnover_agents.analysis.review import review
from turnover_agents.networks.row_sums import summed_rows
from turnover_agents.search.beliefs import weigh_hands
from turnover_env import BatchEnv
from turnover_env.cards import card_masks

MARGINS = np.arange(-14, 15)


@pytest.fixture(scope="module")
def network():
    torch.manual_seed(0)
    network = ValueNetwork(width=8, context=8, predicts_outcome=True)
    with torch.no_grad():
        for weight in network.parameters():
            weight.normal_(0, 0.2)
    return network


@pytest.fixture(scope="module")
def file(network, tmp_path_factory):
    path = tmp_path_factory.mktemp("networks") / "value.safetensors"
    save_agent(network, path, trained_heads=["margin", "outcome"])
    return path


def env_after(cards, rng, games=8):
    env = BatchEnv(games, episode="round", autoreset=False)
    step = env.reset(seed=0)
    for _ in range(cards):
        step = env.step(random_cards(step.action_mask, rng))
    return env


@pytest.mark.parametrize("count", [5, 300])
def test_row_sums_have_the_gradient_of_plain_indexing(count, rng):
    table = torch.randn(count, 3, requires_grad=True)
    rows = rng.integers(count - 1, size=(40, 4))
    weights = torch.randn(40, 3)
    sums = summed_rows(table, rows)
    expected = table[rows].sum(1)
    torch.testing.assert_close(sums, expected)
    torch.testing.assert_close(
        torch.autograd.grad(sums, table, weights), torch.autograd.grad(expected, table, weights)
    )


def test_a_value_depends_on_neither_the_batch_nor_the_names_of_side_suits(network, rng):
    decks = np.stack([rng.permutation(52) for _ in range(8)])
    renamed = np.where(decks < 39, (decks + 13) % 39, decks)
    env = BatchEnv(16, episode="round")
    env.reset(
        seed=0,
        options={"decks": np.concatenate([decks, renamed])[:, None], "dealer": [0] * 8 + [1] * 8},
    )
    now = env.positions()
    together = network.margins(now, now.player)
    alone = [network.margins(now[n], now.player[n])[0] for n in range(8)]
    assert together == pytest.approx(alone * 2, abs=1e-5)
    assert together.std() > 0.01


def test_the_network_cannot_tell_which_card_is_under_which(network, rng):
    env = env_after(11, rng)
    before = network.card_values(env.positions())
    env.redraw(0)
    np.testing.assert_array_equal(network.card_values(env.positions()), before)


def test_predictions_keep_to_the_margins_that_are_still_possible(network, rng):
    for cards in 40, 52:
        now = env_after(cards, rng, games=32).positions()
        outcomes = network.outcomes(now, 0)
        own, other = now.tricks.T[:, :, None]
        assert outcomes.sum(axis=1) == pytest.approx(1)
        assert not outcomes[(own - 14 > MARGINS) | (14 - other < MARGINS)].any()
    # After 52 cards every round has ended, so the margins are certain.
    assert (outcomes.argmax(axis=1) - 14).tolist() == (own - other).ravel().tolist()
    assert network.margins(now, 1).tolist() == (other - own).ravel().tolist()


@pytest.mark.parametrize("cards", [12, 13])
def test_values_are_means_over_all_hands_of_the_best_reply(cards, network, rng):
    env = env_after(cards, rng, games=1)
    step = env.current()
    copies = env.branch([0] * 4000)
    copies.redraw(0, hands=True)
    _, one_per_hand = np.unique(copies.hidden_cards()[:, 0], axis=0, return_index=True)
    worlds = copies.positions()[one_per_hand]
    assert len(worlds) == len(opponent_hands(step.observation).masks) > 1
    expected = np.full(52, np.nan)
    for card in np.flatnonzero(step.action_mask):
        after = worlds.play(np.full(len(worlds), card))
        if cards % 2:  # The card is a reply, which completes the trick.
            parents, ends = np.arange(len(after)), after
        else:
            parents, _, ends = after.children()
        worst = np.full(len(worlds), np.inf)
        np.minimum.at(worst, parents, network.margins(ends, step.player[0]))
        expected[card] = worst.mean()
    agent = load_agent(network, seed=0, budget=325, infer_hand=False)
    np.testing.assert_allclose(
        agent.action_values(step.observation, step.action_mask)[0], expected, atol=2e-4
    )
    assert expected[agent.act(step.observation, step.action_mask)] == pytest.approx(
        np.nanmax(expected)
    )


@pytest.mark.parametrize("limit", [5, 13, 30])
def test_sampled_hands_are_uniform_and_cover_the_cards_evenly(limit, rng):
    rows = BatchEnv(1).reset(seed=0).observation.repeat(3000, axis=0)
    hands, _ = weigh_hands(None, rows, limit, rng)
    held = card_masks(hands.ravel()).reshape(3000, limit, 52)
    assert (held.sum(axis=2) == 2).all()
    # The 26 unseen cards make 13 hands before any card has to repeat.
    assert held.sum(axis=1).max() == ceil(limit / 13)
    counts = held.sum(axis=(0, 1))
    assert counts[counts > 0] == pytest.approx([3000 * limit / 13] * 26, rel=0.1)
    if limit == 13:
        pairs = np.unique(hands, return_counts=True)[1]
        assert pairs == pytest.approx([3000 * 13 / comb(26, 2)] * comb(26, 2), rel=0.4)


def test_a_saved_agent_plays_the_same(file, tmp_path):
    copy = tmp_path / "copy.safetensors"
    save_agent(load_agent(file), copy)
    games = positions(2, 30), positions(2, 5, **SIX)
    seen, masks = map(np.concatenate, zip(*games, strict=True))
    first = load_agent(file, seed=1, budget=4)
    second = load_agent(copy, seed=1, budget=4)
    cards = first.act(seen, masks)
    assert np.array_equal(cards, second.act(seen, masks))
    assert masks[np.arange(len(cards)), cards].all()
    assert second.outcome_probabilities(seen).sum(axis=1) == pytest.approx(1)


def test_it_judges_in_every_measure(file):
    seen, masks = (part[[10, 11, 30]] for part in positions(1, 30, episode="match"))
    found = analyze(seen, f"search,network={file},budget=650")
    exact = load_agent(file, budget=325).action_values(seen, masks)
    best = np.nanmax(found.margin, axis=1)
    assert best == pytest.approx(np.nanmax(exact, axis=1), abs=0.05)
    for measure in found.pot, found.equity:
        assert ((measure >= 0) & (measure <= 1.0001)).tolist() == (masks != 0).tolist()
    assert match_equity((90, 10), deals_next=True, agent=file) > 0.9
    judge = load_agent(f"search,network={file},budget=4")
    record = random_record(cards=6)
    assert review(judge, record, 0) == review(judge, record, 0)


def test_what_needs_a_policy_refuses_a_value_network(file, run):
    with pytest.raises(ValueError, match="no depth"):
        load_agent(f"search,network={file},depth=3")
    result = run("train", "smoke", "--set", f"start_from={file}")
    assert result.exit_code == 2 and "has a ValueNetwork" in result.stderr
    result = run("export", file, "--out", "value.onnx")
    assert result.exit_code == 2 and "cannot be exported" in result.stderr
