import pickle
from itertools import permutations

import numpy as np
import pytest

import reference
from helpers import random_cards
from turnover_agents import analyze, load_agent, match_equity
from turnover_agents.search.solver import solve
from turnover_env import BatchEnv

MARGINS = np.arange(-14.0, 15)
SCORES = [86, 89]


def copied(deal):
    return pickle.loads(pickle.dumps(deal))  # several times faster than `deepcopy`


def brute_force(deals, card, seat, utility):
    """`seat`'s expected utility after `card`, over equally likely deals that look the same."""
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
            value = utility(now.tricks[seat], now.tricks[1 - seat])
        else:
            choose = max if now.mover == seat else min
            value = choose(brute_force(group, c, seat, utility) for c in now.legal())
        total += value * len(group)
    return total / len(deals)


def card_values(plain, utility):
    """The value of each legal card, over every order of the face-down cards."""
    plain = copied(plain)
    for seat in (0, 1):
        plain.piles[seat] = [p for p in plain.piles[seat] if {*p.values()} != {None}]
    covered = [pile for pile in plain.piles[0] + plain.piles[1] if pile["down"] is not None]
    plain.plays, deals = plain.plays[-1:], []
    for order in permutations([pile["down"] for pile in covered]):
        for pile, card in zip(covered, order, strict=True):
            pile["down"] = card
        deals.append(copied(plain))
    return np.array([brute_force(deals, card, plain.mover, utility) for card in plain.legal()])


def endings(rng, games, cards):
    """Observations of random matches with at most three face-down cards, and a replay of each."""
    decks = rng.permuted(np.tile(np.arange(52), (games, 1, 1)), axis=2)
    env, moves, is_going = BatchEnv(games), [], np.ones(games, bool)
    step = env.reset(seed=0, options={"dealer": 0, "decks": decks, "scores": SCORES})
    for _ in range(cards):
        moves.append(random_cards(step.action_mask, rng))
        step = env.step(moves[-1])
        is_going &= ~step.round_done
    hidden = env.hidden_cards().sum(axis=2)
    kept = np.flatnonzero(is_going & (hidden[:, 1:].sum(axis=1) <= 3))

    def replay(index):
        plain = reference.Round(decks[kept[index], 0].tolist(), 0)
        for move in moves:
            plain.play(int(move[kept[index]]))
        return plain

    return step.observation[kept], hidden[kept, 0], replay


@pytest.mark.parametrize("cards", [44, 45])
def test_the_solver_agrees_with_brute_force_for_any_utility(cards, rng):
    observations, _, replay = endings(rng, 150, cards)
    fractions = 0
    for index, seen in enumerate(observations[:16]):
        plain, utility = replay(index), MARGINS if index % 2 else rng.normal(size=29)
        hand = sum(1 << card for card in plain.hands[1 - plain.mover])
        position = seen, np.array(plain.legal()), np.array([hand]), utility
        expected = card_values(plain, lambda own, other, u=utility: u[14 + own - other])
        assert solve(*position, 10**7)[0] == pytest.approx(expected)
        assert solve(*position, 0).size == 0
        fractions += not np.isin(expected, utility).all()
    assert fractions > 3, "chance must matter in enough of the endings"


@pytest.mark.parametrize(("objective", "measure"), [("stake", "winnings"), ("match", "equity")])
def test_objectives_call_for_different_cards(objective, measure, head_network, rng):
    agents = {
        name: load_agent("search", network=head_network, objective=name, budget=4)
        for name in ("margin", objective)
    }
    observations, secrets, replay = endings(rng, 20_000, 44)
    known = np.flatnonzero(secrets == 0)
    found = analyze(observations[known], agents[objective])
    for_margin = agents["margin"].act(observations[known], found.legal)
    rows = np.flatnonzero(found.loss[np.arange(len(known)), for_margin] > 0.01)
    rows = [
        row
        for row in rows
        if found.margin[row, found.best[row]] < found.margin[row, for_margin[row]] - 0.01
    ]
    assert rows
    for row in rows[:1]:
        plain = replay(known[row])
        seat, legal = plain.mover, plain.legal()

        def equity(own, other, seat=seat):
            scores = SCORES[seat] + own, SCORES[1 - seat] + other
            return match_equity(scores, deals_next=seat == 1, agent=agents["margin"])

        utility = equity if objective == "match" else lambda own, other: np.sign(own - other)
        values, margins = card_values(plain, utility), card_values(plain, np.subtract)
        assert getattr(found, measure)[row, legal] == pytest.approx(values)
        assert found.margin[row, legal] == pytest.approx(margins)
        (card,) = agents[objective].act(observations[known[row]][None], found.legal[row][None])
        own, other = legal.index(card), legal.index(for_margin[row])
        assert values[own] == pytest.approx(values.max()) and values[other] < values[own]
        assert margins[other] == pytest.approx(margins.max()) and margins[own] < margins[other]
