import copy
import pickle

import numpy as np
import pytest
from scipy import stats

import turnover_env
from helpers import AGENTS, KINDS, random_cards
from turnover_env import LAYOUT, BatchEnv, Setup
from turnover_env.engine import dealing


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("autoreset", [True, False])
@pytest.mark.parametrize(("episode", "reward"), KINDS)
def test_batch_and_single_play_the_same_games(episode, reward, autoreset, compiled, rng):
    seeds = [3, 1, 4, 2**64 - 1, 5]
    n = len(seeds)
    settings = {
        "episode": episode,
        "reward": reward,
        "target": 30,
        "stake": 2,
        "illegal": "forfeit",
    }
    options = {
        "dealer": rng.integers(2, size=n),
        "decks": rng.permuted(np.tile(np.arange(52), (n, 2, 1)), axis=2),
        "scores": rng.integers(30, size=(n, 2)),
    }
    batch = BatchEnv(n, autoreset=autoreset, compiled=compiled, **settings)
    step = batch.reset(seed=seeds, options=options)
    singles = [turnover_env.env(**settings) for _ in seeds]
    for i, env in enumerate(singles):
        env.reset(seed=seeds[i], options={key: value[i] for key, value in options.items()})
    finished = 0
    for t in range(250):
        views, state = [batch.observe(0), batch.observe(1)], batch.state()
        for i, env in enumerate(singles):
            assert AGENTS[step.player[i]] == env.agent_selection
            seen = env.observe(env.agent_selection)
            assert np.array_equal(step.observation[i], seen["observation"])
            assert np.array_equal(step.action_mask[i], seen["action_mask"])
            assert np.array_equal(views[1][i], env.observe("player_1")["observation"])
            assert np.array_equal(state[i], env.state())
        cards = random_cards(step.action_mask, rng)
        cards = np.where(rng.random(n) < 0.003, step.action_mask.argmin(axis=1), cards)
        where = rng.random(n) < 0.8 if t % 2 else np.ones(n, bool)
        step = batch.step(cards, where=where if t % 2 else None)
        for i, env in enumerate(singles):
            if not where[i] or env.terminations["player_0"]:
                assert not (step.reward[i].any() or step.done[i] or step.round_done[i])
                continue
            score_before = sum(info["score"] for info in env.infos.values())
            env.step(cards[i])
            infos = [env.infos[agent] for agent in AGENTS]
            assert step.reward[i].tolist() == [env.rewards[agent] for agent in AGENTS]
            assert step.done[i] == env.terminations["player_0"]
            assert step.score[i].tolist() == [info["score"] for info in infos]
            assert step.round_done[i] == (step.score[i].sum() > score_before)
            key = "last_tricks" if step.round_done[i] else "tricks"
            assert step.tricks[i].tolist() == [info[key] for info in infos]
            finished += step.done[i]
            if step.done[i] and autoreset:
                env.reset()
    assert finished >= n


def test_a_step_has_the_documented_arrays():
    step = BatchEnv(3).reset(seed=0)
    assert {name: (array.dtype.name, array.shape) for name, array in vars(step).items()} == {
        "observation": ("float32", (3, turnover_env.OBSERVATION_SIZE)),
        "action_mask": ("int8", (3, 52)),
        "player": ("int64", (3,)),
        "reward": ("float32", (3, 2)),
        "done": ("bool", (3,)),
        "round_done": ("bool", (3,)),
        "tricks": ("int64", (3, 2)),
        "score": ("int64", (3, 2)),
    }


@pytest.mark.parametrize("games", [4, 8000])
def test_what_is_returned_belongs_to_the_caller(games, rng):
    env, untouched = BatchEnv(games, compiled=False), BatchEnv(games, compiled=True)
    step, expected = env.reset(seed=0), untouched.reset(seed=0)
    kept = []
    for t in range(12):
        np.testing.assert_equal(vars(step), vars(expected))
        # Only slices are kept: they alone must be enough to protect the memory.
        kept += [(array[1:3], array[1:3].copy()) for array in vars(expected).values() if t % 3]
        cards = random_cards(step.action_mask, rng)
        for array in vars(step).values():
            array[...] = 1
        step, expected = env.step(cards), untouched.step(cards)
    assert all(np.array_equal(*pair) for pair in kept)


def test_a_partial_reset_leaves_the_other_games(rng):
    env = BatchEnv(4)
    step = env.reset(seed=0, options={"decks": np.tile(np.arange(52), (4, 2, 1))})
    step = env.step(random_cards(step.action_mask, rng))
    where, before = np.array([False, True, False, True]), env.state()
    decks = rng.permuted(np.tile(np.arange(52), (4, 3, 1)), axis=2)
    # The skipped games' options are not looked at.
    options = {"decks": decks, "scores": [[-1, -1], [7, 8], [-1, -1], [9, 10]]}
    step = env.reset(seed=[0, 11, 0, 13], options=options, where=where)
    fresh = BatchEnv(2)
    fresh.reset(seed=[11, 13], options={"decks": decks[where], "scores": [[7, 8], [9, 10]]})
    assert np.array_equal(env.state()[~where], before[~where])
    assert np.array_equal(env.state()[where], fresh.state())
    while not step.round_done[0]:
        step = env.step(random_cards(step.action_mask, rng))
    assert np.array_equal(env.state()[0, -52:], before[0, -52:]), "its second supplied deck"


@pytest.mark.parametrize(
    ("bad", "message"),
    [(None, "game 2: player_. cannot play"), (-1, "game 2: .*not -1"), (52, "game 2: .*not 52")],
)
def test_one_bad_card_changes_no_game(bad, message, rng):
    env = BatchEnv(4)
    step = env.reset(seed=0)
    cards, before = random_cards(step.action_mask, rng), env.snapshot()
    cards[2] = step.action_mask[2].argmin() if bad is None else bad
    with pytest.raises(ValueError, match=message):
        env.step(cards)
    np.testing.assert_equal(env.snapshot(), before)
    env.step(cards, where=np.arange(4) != 2)
    assert env.observe(0)[:, LAYOUT["following"]].ravel().tolist() == [1, 1, 0, 1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda env: env.step([1.0, 2.0]), "actions must hold integers"),
        (lambda env: env.step([None, 2]), "actions must hold integers"),
        (lambda env: env.step([1]), r"actions must have shape \(2,\)"),
        (lambda env: env.step([1, 2], where=[0, 1]), "where must hold booleans"),
        (lambda env: env.reset(seed=[1, 2, 3]), "seed must have shape"),
        (lambda env: env.reset(seed=np.array([1, -2])), "seed"),
        (lambda env: env.reset(options={"dealer": [0, 1, 0]}), "dealer must have shape"),
        (lambda env: env.observe(2), "seat"),
        (lambda env: env.restore({}), "not a BatchEnv snapshot"),
        (lambda env: BatchEnv(3).restore(env.snapshot()), "shape"),
        (lambda env: BatchEnv(2, episode="round").restore(env.snapshot()), "episode kind"),
        (lambda env: BatchEnv(10**9), "num_games"),
    ],
)
def test_bad_calls_are_named(call, message):
    env = BatchEnv(2)
    env.reset(seed=0)
    with pytest.raises(ValueError, match=message):
        call(env)


def restored(env):
    twin = BatchEnv(env.num_games, target=30)
    twin.restore(env.snapshot())
    return twin


@pytest.mark.parametrize(
    "clone", [restored, copy.deepcopy, lambda e: pickle.loads(pickle.dumps(e))]
)
def test_a_copy_plays_on_identically(clone, rng):
    env = BatchEnv(6, target=30)
    step = env.reset(seed=0, options={"decks": [rng.permutation(52) for _ in range(3)]})
    for _ in range(61):
        step = env.step(random_cards(step.action_mask, rng))
    twin = clone(env)
    assert not any(array.dtype.hasobject for array in env.snapshot().values())
    for _ in range(300):
        cards = random_cards(step.action_mask, rng)
        step = env.step(cards)
        np.testing.assert_equal(vars(twin.step(cards)), vars(step))


def test_nearby_seeds_share_no_games_and_size_changes_none():
    deals = [BatchEnv(500).reset(seed=seed).observation for seed in range(4)]
    assert len(np.unique(np.concatenate(deals), axis=0)) == 2000
    assert np.array_equal(BatchEnv(7).reset(seed=2).observation, deals[2][:7])
    assert not np.array_equal(BatchEnv(2).reset().observation, BatchEnv(2).reset().observation)


@pytest.mark.parametrize("along", ["seeds", "one stream"])
def test_decks_and_dealers_are_uniform(along):
    n = 52_000
    run, zeros = np.arange(n, dtype=np.uint64), np.zeros(n, np.uint64)
    seeds, counts = (run, zeros) if along == "seeds" else (zeros, run)
    decks, dealers = dealing.draw(dealing.stream_keys(seeds), counts, Setup())
    places = np.bincount((decks + 52 * np.arange(52)).ravel()).reshape(52, 52)
    successive = np.bincount(decks[:-1, 0] * 52 + decks[1:, 0])
    assert stats.chisquare(places.ravel()).pvalue > 0.001
    assert stats.chisquare(successive).pvalue > 0.001
    assert stats.chisquare(np.bincount(dealers * 52 + decks[:, 0])).pvalue > 0.001


def test_hidden_cards_are_the_movers(rng):
    env = BatchEnv(20)
    step = env.reset(seed=0)
    for _ in range(30):
        hand, own, other = env.hidden_cards().swapaxes(0, 1)
        face_down = env.state()[:, 612:716].reshape(20, 2, 52)
        assert np.array_equal(hand, env.observe(1 - step.player)[:, LAYOUT["hand"]])
        assert np.array_equal(own, face_down[range(20), step.player])
        assert np.array_equal(other, face_down[range(20), 1 - step.player])
        step = env.step(random_cards(step.action_mask, rng))
