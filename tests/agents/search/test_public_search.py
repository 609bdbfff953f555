"""The pieces from which users build a search."""

from collections import Counter
from itertools import combinations

import numpy as np
import pytest

from helpers import SIX, positions, random_cards
from turnover_agents import analyze, load_agent, opponent_hands, sample_deals
from turnover_env import BatchEnv, decode_observation

EIGHT = {"suits": 4, "ranks": 2, "piles": 1, "hand_cards": 2}


def test_without_a_policy_the_possible_hands_are_equally_likely():
    seen = positions(3, 30)[0][-3:]
    found = opponent_hands(seen)
    for row, view in enumerate(map(decode_observation, seen)):
        known = {*view.hand, *view.row, *view.opponent_row, *(play.card for play in view.plays)}
        unseen = [card for card in range(52) if card not in known]
        possible = [card for card in unseen if card // 13 not in view.opponent_voids]
        own = found.parents == row
        hands = sorted(tuple(np.flatnonzero(mask)) for mask in found.masks[own])
        assert hands == list(combinations(possible, view.opponent_hand_size))
        assert found.chances[own] == pytest.approx(1 / len(hands))


def test_large_hands_are_sampled_up_to_the_limit():
    seen, _ = positions(4, 0, piles=7, hand_cards=12)
    found = opponent_hands(seen, limit=5, seed=0)
    assert np.bincount(found.parents).tolist() == [5] * 4
    assert (found.masks.sum(axis=1) == 12).all()


@pytest.mark.filterwarnings("ignore:.* was trained on")
# In EIGHT, a follower never has two cards of the suit led, so random play would reveal nothing.
@pytest.mark.parametrize(("policy", "game"), [("random", SIX), ("greedy", EIGHT)])
def test_the_chances_are_the_frequencies_of_hands_in_real_play(policy, game):
    env = BatchEnv(150_000, episode="round", **game)
    agent = load_agent(policy, seed=0)
    step = env.reset(seed=0)
    for _ in range(3):
        step = env.step(agent.act(step.observation, step.action_mask))
    # A random projection gives each distinct observation a key of its own.
    keys = step.observation @ np.random.default_rng(0).random(560)
    common_keys = [key for key, _ in Counter(keys.tolist()).most_common(1000)[::10]]
    real_hands = env.hidden_cards()[:, 0]

    # Squared errors in units of the sampling variance have a mean of 1 if the chances are right.
    errors, uniform_errors = [], []
    for key in common_keys:
        rows = np.flatnonzero(keys == key)
        found = opponent_hands(step.observation[rows[0]], policy)
        if len(found.masks) == 1:
            continue
        frequencies = (real_hands[rows][:, None] == found.masks).all(axis=2).mean(axis=0)
        variance = np.maximum(found.chances * (1 - found.chances), 1e-6) / len(rows)
        errors.extend((frequencies - found.chances) ** 2 / variance)
        uniform_errors.extend((frequencies - 1 / len(frequencies)) ** 2 / variance)
    assert np.mean(errors) < 1.5 < np.mean(uniform_errors)


def test_deals_have_the_chosen_hands_and_refuse_impossible_ones():
    seen = positions(2, 11)[0][-2:]
    hands = opponent_hands(seen, limit=4, seed=0)
    deals = sample_deals(seen[hands.parents], 3, hands=hands.masks, seed=0)
    assert np.array_equal(deals.positions().cards(1, "hand"), hands.masks.repeat(3, axis=0))
    assert np.array_equal(deals.current().observation, seen[hands.parents].repeat(3, axis=0))
    for wrong in np.zeros(52), np.ones(52), deals.positions().cards(0, "row")[0]:
        with pytest.raises(ValueError, match="hand 0 is not possible"):
            sample_deals(seen[0], 1, hands=wrong)


@pytest.mark.parametrize("game", [{}, SIX, {"piles": 7, "hand_cards": 12, "follow": "hand"}])
def test_turns_lists_what_turn_draws_with_its_chance(game, rng):
    def layouts(found):
        places = [found.cards(seat, place) for seat in (0, 1) for place in ("row", "covering")]
        return list(map(bytes, np.concatenate(places, axis=1)))

    env = BatchEnv(6, episode="round", **game)
    env.reset(seed=0)
    after = env.positions()
    for _ in "lead", "reply":
        children = after.children()
        legal = np.zeros((len(after), 52))
        legal[children.parents, children.cards] = 1
        assert len(after.turns().parents) == len(after)
        after = after.play(random_cards(legal, rng))
    turns = after.turns()
    assert after.must_turn.any()
    assert not turns.positions.must_turn.any()
    assert np.bincount(turns.parents, turns.chances) == pytest.approx(1)
    draws = 12_000
    for parent in range(len(after)):
        own = turns.parents == parent
        listed = dict(zip(layouts(turns.positions[own]), turns.chances[own], strict=True))
        drawn = Counter(layouts(after[[parent] * draws].turn(rng)))
        assert listed.keys() == drawn.keys()
        assert len(listed) == own.sum()
        assert max(abs(drawn[key] / draws - listed[key]) for key in listed) < 0.02


@pytest.mark.filterwarnings("ignore:.* was trained on")
def test_with_no_endings_the_network_decides_in_a_small_game():
    seen = positions(4, 1, **EIGHT)[0]

    def margins(network, endings):
        found = analyze(seen, f"search,network={network},budget=4,endings={endings}")
        assert found.is_solved.all() == bool(endings)
        return np.nan_to_num(found.margin)

    assert margins("expectimax-1", 14) == pytest.approx(margins("expectimax-2", 14), abs=0.2)
    assert margins("expectimax-1", 0) != pytest.approx(margins("expectimax-2", 0), abs=0.01)
