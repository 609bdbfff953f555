import pickle
from itertools import islice, permutations

import numpy as np
import pytest

import reference
from helpers import random_cards
from turnover_agents import analyze, load_agent, match_equity
from turnover_agents.search.solver import solve
from turnover_env import BatchEnv, parse_card
from turnover_env.records.position_text import parse_position

MARGINS = np.arange(-14.0, 15)


def copied(deal):
    return pickle.loads(pickle.dumps(deal))  # several times faster than `deepcopy`


def brute_force(deals, card, seat, utility):
    """`seat`'s expected utility after `card`, over equally likely deals that look the same."""
    groups = {}
    for deal in deals:
        deal = copied(deal)
        deal.plays = deal.plays[-1:]
        deal.play(card)
        visible = tuple(deal.row(0)), tuple(deal.row(1))
        groups.setdefault(visible, []).append(deal)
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
        # Leaving out the empty piles and the earlier plays makes the many copies cheaper.
        plain.piles[seat] = [pile for pile in plain.piles[seat] if set(pile.values()) != {None}]
    covered = [pile for pile in plain.piles[0] + plain.piles[1] if pile["down"] is not None]
    plain.plays = plain.plays[-1:]
    deals = []
    for order in permutations([pile["down"] for pile in covered]):
        for pile, card in zip(covered, order, strict=True):
            pile["down"] = card
        deals.append(copied(plain))
    return np.array([brute_force(deals, card, plain.mover, utility) for card in plain.legal()])


def endings(rng, games, cards, **rules):
    """Random rounds with at most three face-down cards, each with its mover's observation."""
    decks = rng.permuted(np.tile(np.arange(52), (games, 1, 1)), axis=2)
    env = BatchEnv(games, episode="round", autoreset=False, **rules)
    moves = []
    step = env.reset(options={"dealer": 0, "decks": decks})
    for _ in range(cards):
        moves.append(random_cards(step.action_mask, rng))
        step = env.step(moves[-1])
    face_down = env.hidden_cards()[:, 1:].sum(axis=(1, 2))
    for game in np.flatnonzero(step.action_mask.any(axis=1) & (face_down <= 3)):
        plain = reference.Round(decks[game, 0].tolist(), 0, **rules)
        for move in moves:
            plain.play(int(move[game]))
        yield plain, step.observation[game]


@pytest.mark.parametrize(
    ("cards", "rules"), [(44, {}), (45, {}), (44, {"follow": "hand"}), (45, {"trump": "none"})]
)
def test_the_solver_agrees_with_brute_force_for_any_utility(cards, rules, rng):
    decided_by_chance = 0
    for index, (plain, seen) in enumerate(islice(endings(rng, 150, cards, **rules), 20)):
        utility = MARGINS if index % 2 else rng.normal(size=29)
        hand = sum(1 << card for card in plain.hands[1 - plain.mover])
        position = seen, np.array(plain.legal()), np.array([hand]), utility
        expected = card_values(plain, lambda own, other, u=utility: u[14 + own - other])
        assert solve(*position, 10**7)[0] == pytest.approx(expected)
        assert solve(*position, 0).size == 0
        decided_by_chance += not np.isin(expected, utility).all()
    assert decided_by_chance > (0 if rules else 3), "chance must matter in enough of the endings"


# The king of spades takes the most tricks, but only the ten of diamonds is sure to win the round.
ENDING = """Turnover Bridge position 1
Hand:
Row: TC TD* KS
Opponent row: 7S* TS*
Opponent hand: 0
Unseen: 5D 7D 5H
Tricks: 12 10
Dealer: me
Scores: {} {}
"""


@pytest.mark.parametrize(
    ("objective", "scores", "best"),
    [
        ("margin", (86, 86), "KS"),
        ("stake", (86, 89), "TD"),
        ("match", (86, 86), "TD"),  # any win takes the match
        ("match", (86, 89), "KS"),  # a win by 14-12 loses it
    ],
)
def test_objectives_call_for_different_cards(objective, scores, best, head_network):
    agent = load_agent("search", network=head_network, objective=objective, budget=4)
    plain = reference.Round(list(range(52)), dealer=0)
    plain.mover = 0
    plain.tricks = [12, 10]
    plain.hands = {0: [], 1: []}
    for seat, row in enumerate(["TC TD/5D KS", "7S/7D TS/5H"]):
        piles = ([*map(parse_card, pile.split("/")), None] for pile in row.split())
        plain.piles[seat] = [{"up": cards[0], "down": cards[1]} for cards in piles]

    def equity(own, other):
        return match_equity((scores[0] + own, scores[1] + other), deals_next=False, agent=agent)

    utilities = {
        "margin": lambda own, other: own - other,
        "pot": lambda own, other: own > other,
        "winnings": lambda own, other: np.sign(own - other),
        "equity": equity,
    }
    seen, _ = parse_position(ENDING.format(*scores))
    found = analyze(seen, agent, infer_hand=False)
    for measure, utility in utilities.items():
        expected = card_values(plain, utility)
        assert getattr(found, measure)[0, plain.legal()] == pytest.approx(expected)
    assert agent.act(seen[None], found.legal) == found.best == parse_card(best)
