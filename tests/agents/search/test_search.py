import pickle
from itertools import groupby, permutations

import numpy as np
import pytest

import reference
import turnover_env
from helpers import AGENTS, positions
from turnover_agents import evaluate, load_agent
from turnover_agents.search import lookahead
from turnover_agents.search.beliefs import weigh_hands
from turnover_agents.search.equivalent_cards import merge_equivalent_cards
from turnover_agents.search.solver import solve
from turnover_env import LAYOUT, BatchEnv
from turnover_env.engine.sampling import ANY_HAND, sample_worlds

SEARCHERS = ["rollout,budget=5", "ismcts,budget=20", "search,budget=2,depth=2"]


def copied(deal):
    return pickle.loads(pickle.dumps(deal))  # several times faster than `deepcopy`


def brute_force(deals, card):
    """Seat 0's expected margin after `card`, over equally likely deals that look the same."""
    groups = {}
    for deal in deals:
        deal = copied(deal)
        deal.plays = deal.plays[-1:]
        deal.play(card)
        groups.setdefault((*deal.row(0), None, *deal.row(1)), []).append(deal)
    total = 0
    for group in groups.values():
        now = group[0]
        if now.over():
            value = now.tricks[0] - now.tricks[1]
        else:
            value = (min if now.mover else max)(brute_force(group, c) for c in now.legal())
        total += value * len(group)
    return total / len(deals)


def endings(rng, count):
    while count:
        deck = rng.permutation(52).tolist()
        plain, env = reference.Round(deck, 0), turnover_env.env(episode="round")
        env.reset(options={"dealer": 0, "decks": [deck]})
        for _ in range(rng.choice([44, 45, 46])):
            if not plain.over():
                env.step(card := int(rng.choice(plain.legal())))
                plain.play(card)
        if not plain.over() and len(plain.face_down(0) + plain.face_down(1)) <= 3:
            count -= 1
            yield plain, env.observe(AGENTS[plain.mover])["observation"]


def test_the_solver_agrees_with_brute_force(rng):
    fractions = 0
    for plain, seen in endings(rng, 40):
        for seat in (0, 1):
            plain.piles[seat] = [p for p in plain.piles[seat] if {*p.values()} != {None}]
        covered = [pile for pile in plain.piles[0] + plain.piles[1] if pile["down"] is not None]
        plain.plays, deals = plain.plays[-1:], []
        for order in permutations([pile["down"] for pile in covered]):
            for pile, card in zip(covered, order, strict=True):
                pile["down"] = card
            deals.append(copied(plain))
        hand = sum(1 << card for card in plain.hands[1 - plain.mover])
        (values,) = solve(seen, np.array([hand]), 10**7)
        expected = [(1 - 2 * plain.mover) * brute_force(deals, card) for card in plain.legal()]
        assert values[plain.legal()] == pytest.approx(expected)
        assert np.isfinite(values).sum() == len(expected)
        assert solve(seen, np.array([hand]), 0).size == 0
        fractions += any(value % 1 for value in expected)
    assert fractions > 5, "chance must matter in enough of the endings"


def test_equivalent_cards_merge_their_probability_on_the_likeliest(rng):
    pooled_cards = 0
    for seen, mask in zip(*positions(3), strict=True):

        def plane(name, seen=seen):
            return seen[LAYOUT[name]] > 0

        dead = (plane("played") | plane("opponent_played")) & ~plane("led")
        runs = groupby(
            np.flatnonzero(~dead), key=lambda c, mask=mask: (c // 13, mask[c], plane("covering")[c])
        )
        policy, expected = rng.random(52, np.float32) * mask, np.zeros(52)
        for run in (list(cards) for _, cards in runs):
            expected[run[policy[run].argmax()]] = policy[run].sum()
        assert merge_equivalent_cards(seen, policy) == pytest.approx(expected)
        pooled_cards += mask.sum() - np.count_nonzero(expected)
    assert pooled_cards > 20


@pytest.mark.parametrize(
    ("worth", "bonuses", "winner", "tried"),
    [
        ([0, 9, 0], [0, 0, 0], 1, [(3, 20)]),
        ([0, 0, -9], [0, 0.01, 0], 1, [(3, 20), (2, 20), (2, 60)]),
    ],
)
def test_selection_spends_its_deals_on_close_cards(worth, bonuses, winner, tried, rng, monkeypatch):
    calls = []

    def try_cards(network, deals, cards, depth):
        calls.append((len(cards), len(deals)))
        luck = (-1.0) ** np.arange(len(deals))
        return np.array(worth)[cards, None] + luck * cards[:, None]

    monkeypatch.setattr(lookahead, "try_cards", try_cards)
    deals = sample_worlds(positions(1)[0][:1], np.full((1, 100), ANY_HAND), rng)
    assert lookahead.select_best_card(None, deals, np.arange(3), np.array(bonuses), 8) == winner
    assert calls == tried


@pytest.mark.parametrize("name", SEARCHERS)
def test_searchers_play_legally_and_follow_their_seed(name):
    observations, masks = positions(3, episode="match")
    observations.flags.writeable = False
    agent = load_agent(name, seed=1)
    cards = agent.act(observations, masks)
    assert masks[np.arange(len(cards)), cards].all()
    agent.seed(1)
    assert np.array_equal(agent.act(observations, masks), cards)
    assert agent.act(observations[:0], masks[:0]).shape == (0,)


@pytest.mark.parametrize("name", ["rollout", "ismcts", "search"])
def test_a_budget_is_checked(name):
    load_agent(f"{name},budget=1e2")
    for budget in ("0", "1e9", "2.5", "many"):
        with pytest.raises(ValueError, match="budget must be an integer"):
            load_agent(f"{name},budget={budget}")


@pytest.mark.parametrize("name", ["rollout,budget=50", "ismcts,budget=400"])
def test_the_search_baselines_beat_greedy(name):
    assert evaluate(name, "greedy", deals=80).margin_ci[0] > 1.5


def test_search_improves_on_a_weak_network(tiny_run):
    searcher = f"search,network={tiny_run},budget=4,width=14,depth=0"
    assert evaluate(searcher, f"{tiny_run},deterministic=true", deals=40).margin_ci[0] > 0


def test_the_opponents_play_makes_its_real_hand_likelier(rng):
    model, env = load_agent("quick", seed=0), BatchEnv(60, episode="round", autoreset=False)
    step = env.reset(seed=0)
    for _ in range(24):
        step = env.step(model.act(step.observation, step.action_mask))
    gains = []
    for seen, secret in zip(step.observation, env.hidden_cards()[:, 0], strict=True):
        hands, chances = weigh_hands(model, seen, 325, rng)
        (chance,) = chances[hands == sum(1 << int(card) for card in np.flatnonzero(secret))]
        gains.append(np.log(chance * len(hands)))
    assert np.mean(gains) > 2 * np.std(gains) / np.sqrt(len(gains))
