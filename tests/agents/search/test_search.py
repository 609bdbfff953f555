from itertools import groupby

import numpy as np
import pytest

from helpers import SIX, positions
from turnover_agents import evaluate, load_agent
from turnover_agents.search import lookahead, policy_model
from turnover_agents.search.beliefs import weigh_hands
from turnover_agents.search.guided import new_model
from turnover_agents.search.legal_cards import representatives
from turnover_env import LAYOUT, BatchEnv, Setup
from turnover_env.engine.sampling import ANY_HAND, sample_worlds

SEARCHERS = ["rollout,budget=5", "ismcts,budget=20", "search,budget=2,depth=2"]


def equivalent_groups(seen, mask):
    """The runs of legal cards of one suit that are adjacent among the cards still in play.

    The cards of a run all cover a face-down card, or none of them does.
    """

    def plane(name):
        return seen[LAYOUT[name]] > 0

    is_gone = (plane("played") | plane("opponent_played")) & ~plane("led")
    is_covering = plane("covering")
    runs = groupby(
        np.flatnonzero(~is_gone), key=lambda card: (card // 13, mask[card], is_covering[card])
    )
    return [list(cards) for (_, is_legal, _), cards in runs if is_legal]


def test_equivalent_cards_are_represented_by_the_likeliest(rng):
    pooled_cards = 0
    for seen, mask in zip(*positions(3), strict=True):
        policy = rng.random(52, np.float32) * mask
        expected = np.arange(52)
        for group in equivalent_groups(seen, mask):
            expected[group] = group[policy[group].argmax()]
        assert np.array_equal(representatives(seen[None], policy[None])[0], expected)
        pooled_cards += 52 - len(set(expected))
    assert pooled_cards > 20


def test_lookahead_gives_the_mean_of_plain_play_in_sampled_deals(head_network, rng):
    """It shares forward passes and reorders the face-down cards, which must change no mean."""
    agent = load_agent(head_network, deterministic=True)
    count = 1000
    observations, masks = (part[[60, 61, 62]] for part in positions(2, 32))
    roots = np.arange(3).repeat(count)
    cards = masks.argmax(axis=1)[roots]
    worlds = sample_worlds(observations, np.full((3, count), ANY_HAND), rng)
    plain = worlds.take(np.arange(len(roots)))
    margins, outcomes = lookahead.try_cards(
        agent.network, worlds, roots, cards, depth=52, with_outcomes=True
    )
    while plain.live.any():
        plain.play(cards)
        plain.live[plain.round_over()] = 0
        live = plain.live != 0
        cards[live] = agent.act(plain.observe()[live], plain.legal()[1][live])
    gaps = (margins - plain.position.tricks0 + plain.position.tricks1).reshape(3, count)
    assert (abs(gaps.mean(axis=1)) <= 3.5 * gaps.std(axis=1) / np.sqrt(count)).all()
    assert margins.reshape(3, count).std(axis=1).min() > 0.5
    assert np.array_equal(outcomes.argmax(axis=1) - 14, margins)


def test_the_predicted_outcomes_are_those_of_the_observer(head_network, rng):
    observations, masks = positions(8, 30)
    roots = np.arange(len(masks))
    network = load_agent(head_network).network
    worlds = sample_worlds(observations, np.full((len(roots), 1), ANY_HAND), rng)
    margins, outcomes = lookahead.try_cards(
        network, worlds, roots, masks.argmax(axis=1), depth=1, with_outcomes=True
    )
    p = worlds.position
    values = np.arange(-14, 15)
    assert 0 < p.mover.mean() < 1
    impossible = (values > 14 - p.tricks1[:, None]) | (values < p.tricks0[:, None] - 14)
    assert not outcomes[impossible].any()
    # The head is untrained, so only the tilt towards the margin head can make these agree.
    assert np.corrcoef(outcomes @ values, margins)[0, 1] > 0.95


def test_selection_spends_its_deals_on_close_cards(monkeypatch):
    search = load_agent("search,network=quick,budget=64,width=3").search_for(Setup())
    calls = []

    def try_cards(network, worlds, roots, cards, **options):
        """The second card is slightly the best, with much noise. The third is clearly bad."""
        calls.append(len(cards))
        luck = (-1.0) ** np.arange(len(cards)) * (cards == second)
        return luck + 0.1 * (cards == second) - 9 * (cards == third), np.zeros((len(cards), 29))

    monkeypatch.setattr(policy_model, "try_cards", try_cards)
    seen, mask = positions(1, 0)
    policy = mask / mask.sum()
    distinct = np.unique(representatives(seen, policy)[mask != 0])
    _, second, third = distinct[:3]
    policy[0, distinct[:3]] = 10
    assert search.choose(seen, policy, mask != 0, np.random.default_rng(0)) == second
    assert calls == [3 * 8, 2 * 8, 2 * 16, 2 * 32]


def test_search_plays_for_the_match_in_a_match_if_it_can(head_network):
    def cards(network, episode, **options):
        agent = load_agent("search,budget=4,depth=1", seed=0, network=network, **options)
        return agent.act(*positions(2, episode=episode, target=12)).tolist()

    for_match = cards(head_network, "match", objective="match")
    assert cards(head_network, "match") == for_match
    for_margin = cards(head_network, "match", objective="margin")
    assert cards("quick-1", "match") == for_margin != for_match
    assert cards(head_network, "round") == cards(head_network, "round", objective="margin")
    with pytest.raises(ValueError, match="objective=stake needs an outcome head"):
        load_agent("search,network=quick-1,objective=stake")
    with pytest.raises(ValueError, match="objective must be one of"):
        load_agent("search,network=quick,objective=money")


@pytest.mark.parametrize("name", SEARCHERS)
def test_searchers_play_legally_and_follow_their_seed(name):
    games = positions(3, episode="match"), positions(1, 5, **SIX)
    observations, masks = map(np.concatenate, zip(*games, strict=True))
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
@pytest.mark.slow
def test_the_search_baselines_beat_greedy(name):
    assert evaluate(name, "greedy", deals=80).margin_ci[0] > 1.5


@pytest.mark.slow
def test_search_improves_on_a_weak_network(tiny_run):
    searcher = f"search,network={tiny_run},budget=4,width=14,depth=0"
    assert evaluate(searcher, f"{tiny_run},deterministic=true", deals=40).margin_ci[0] > 0


@pytest.mark.parametrize("name", ["quick", "expectimax"])
def test_the_opponents_play_makes_its_real_hand_likelier(name, rng):
    agent = load_agent(name, seed=0)
    env = BatchEnv(60, episode="round", autoreset=False)
    step = env.reset(seed=0)
    for _ in range(24):
        step = env.step(agent.act(step.observation, step.action_mask))
    hands, chances = weigh_hands(new_model(agent.network), step.observation, 325, rng)
    is_real = hands == (env.hidden_cards()[:, 0] @ (1 << np.arange(52)))[:, None]
    # This is the log of the real hand's chance, relative to a uniform guess.
    gains = np.log((chances * is_real).sum(axis=1) * np.count_nonzero(chances, axis=1))
    assert np.mean(gains) > 2 * np.std(gains) / np.sqrt(len(gains))
