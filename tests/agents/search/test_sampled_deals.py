import numpy as np
import pytest
from scipy import stats

from helpers import positions, random_cards
from turnover_agents import sample_deals
from turnover_agents.search.beliefs import past_choices, possible_hands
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


def test_a_sampled_deal_is_one_that_the_rules_could_have_reached(rng):
    """Its deck, dealt afresh and played with the same cards, gives the same state and future."""
    observations, _ = positions(8, steps=50)
    for seen in observations[::7]:
        sampled = sample_deals(seen, 1, seed=0)
        state, arrays = sampled.state()[0], sampled.snapshot()
        dealer, mover = arrays["dealer"][0], arrays["mover"][0]
        deck = np.zeros(52, int)
        for p, seat in enumerate([1 - dealer, dealer]):
            own = [c for c in range(52) if (arrays["owned"][0] >> c & 1) == (seat == mover)]
            deck[24 + p : 48 : 2] = tops = [c for c in own if arrays["tops"][0] >> c & 1]
            deck[p:24:2] = arrays["beneath"][0, tops]
            deck[48 + p :: 2] = [c for c in own if arrays["hands"][0] >> c & 1]
        real = BatchEnv(1, episode="round", autoreset=False)
        step = real.reset(options={"dealer": dealer, "decks": [deck]})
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
    void = observations[:, LAYOUT["opponent_voids"]].repeat(13, axis=1) > 0
    seen = observations[(void.sum(axis=1) == 13) & (observations[:, 426] == 1)][0]
    void = seen[LAYOUT["opponent_voids"]].repeat(13) > 0
    hand, own, other = sample_deals(seen, 20_000, seed=0).hidden_cards().sum(axis=0)
    unseen = hand + own + other > 0
    assert (unseen & void).any() and not hand[void].any()
    assert own[unseen].all() and other[unseen].all()
    assert stats.chisquare(hand[unseen & ~void]).pvalue > 0.001
    assert stats.chisquare(own[unseen & ~void]).pvalue > 0.001
    choices = (unseen & ~void).sum()
    assert len(set(possible_hands(seen))) == choices * (choices - 1) // 2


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
def test_what_is_no_observation_is_refused(filler):
    with pytest.raises(ValueError, match="not of a round in progress"):
        sample_deals(np.full(560, filler), 1)
