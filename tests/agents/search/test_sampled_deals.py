import numpy as np
import pytest
from scipy import stats

from helpers import positions, random_cards
from turnover_agents import opponent_hands, sample_deals
from turnover_agents.search.beliefs import past_choices
from turnover_env import LAYOUT, BatchEnv
from turnover_env.engine.sampling import ANY_HAND, sample_worlds


@pytest.mark.parametrize("options", [{}, {"episode": "match", "target": 250}])
def test_sampled_deals_show_the_observer_the_same(options, rng):
    env = BatchEnv(40, **{"episode": "round", **options})
    step = env.reset(seed=0)
    for _ in range(70):
        for seen in (env.observe(0), env.observe(1)):
            deals = sample_deals(seen, 2, seed=1)
            assert np.array_equal(deals.observe(0), seen.repeat(2, axis=0))
        step = env.step(random_cards(step.action_mask, rng))


def deck_of(snapshot):
    """The deck that deals the first game of `snapshot`."""
    dealer, mover = snapshot["dealer"][0], snapshot["mover"][0]

    def cards_in(name):
        return {card for card in range(52) if (snapshot[name][0] >> card) & 1}

    deck = np.zeros(52, int)
    # The cards go to the two players in turn: first face down, then face up, then to the hands.
    for turn, seat in enumerate([1 - dealer, dealer]):
        own = cards_in("owned") if seat == mover else set(range(52)) - cards_in("owned")
        tops = sorted(own & cards_in("tops"))
        deck[turn:24:2] = snapshot["beneath"][0, tops]
        deck[24 + turn : 48 : 2] = tops
        deck[48 + turn :: 2] = sorted(own & cards_in("hands"))
    return deck


def test_a_sampled_deal_is_one_that_the_rules_could_have_reached(rng):
    """Its deck, dealt afresh and played with the same cards, gives the same state and future."""
    observations, _ = positions(8, steps=50)
    for seen in observations[::7]:
        sampled = sample_deals(seen, 1, seed=0)
        state = sampled.state()[0]
        snapshot = sampled.snapshot()
        real = BatchEnv(1, episode="round", autoreset=False)
        step = real.reset(options={"dealer": snapshot["dealer"][0], "decks": [deck_of(snapshot)]})
        played_at = seen[LAYOUT["played_at"]]
        for card in sorted(np.flatnonzero(played_at), key=played_at.__getitem__):
            step = real.step([card])
        assert np.array_equal(real.state()[0], state)
        while step.action_mask.any():
            cards = random_cards(step.action_mask, rng)
            step = real.step(cards)
            np.testing.assert_equal(vars(sampled.step(cards)), vars(step))


def test_voids_bind_the_hand_but_not_the_face_down_cards():
    observations, _ = positions()
    has_one_void = observations[:, LAYOUT["opponent_voids"]].sum(axis=1) == 1
    holds_two_cards = observations[:, LAYOUT["opponent_hand_size"]].argmax(axis=1) == 2
    seen = observations[has_one_void & holds_two_cards][0]
    void = seen[LAYOUT["opponent_voids"]].repeat(13) > 0
    hand, own, other = sample_deals(seen, 20_000, seed=0).hidden_cards().sum(axis=0)
    unseen = hand + own + other > 0
    assert (unseen & void).any() and not hand[void].any()
    assert own[unseen].all() and other[unseen].all()
    assert stats.chisquare(hand[unseen & ~void]).pvalue > 0.001
    assert stats.chisquare(own[unseen & ~void]).pvalue > 0.001
    choices = (unseen & ~void).sum()
    assert len(np.unique(opponent_hands(seen).masks, axis=0)) == choices * (choices - 1) // 2


def test_past_choices_are_what_the_opponent_would_have_seen(rng):
    observations, _ = positions(4, steps=44)
    for seen in observations[::5]:
        worlds = sample_worlds(seen[None], np.array([[ANY_HAND]]), rng)
        _, cards, then = past_choices(worlds)
        times = seen[LAYOUT["played_at"]] * seen[LAYOUT["opponent_played"]]
        assert set(cards) == set(np.argsort(times)[-6:]) & set(np.flatnonzero(times))
        views, masks = then.observe(), then.legal()[1]
        assert masks[np.arange(len(cards)), cards].all()
        assert np.array_equal(views[:, LAYOUT["cards_played"].start] + 1 / 64, times[cards])
        assert (views[:, LAYOUT["played_at"]].max(axis=1, initial=0) < times[cards]).all()


@pytest.mark.parametrize("filler", [0, 1, 0.5, np.nan])
def test_an_array_that_is_not_an_observation_is_refused(filler):
    with pytest.raises(ValueError, match="not of a round in progress"):
        sample_deals(np.full(560, filler), 1)
