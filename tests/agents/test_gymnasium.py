import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode

import turnover_env
from helpers import SIX, random_cards
from turnover_agents import load_agent

ID = "turnover/TurnoverBridge-v0"


@pytest.mark.filterwarnings("error::UserWarning", "ignore:the learner played a card")
@pytest.mark.parametrize(
    "options",
    [{}, {"seat": 1, "opponent": "random", "episode": "round"}, {"flat_observation": True}],
)
def test_gymnasiums_checker_passes(options, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    check_env(gymnasium.make(ID, **options).unwrapped)


@pytest.mark.parametrize("seat", [0, 1])
def test_the_learner_sees_and_is_paid_what_its_seat_is(seat, rng):
    options = {"reward": "tricks", "target": 30}
    greedy = load_agent("greedy")
    env = gymnasium.make(ID, seat=seat, **options)
    table = turnover_env.env(**options)
    for seed in range(4):
        seen, info = env.reset(seed=seed)
        reward = total = 0
        ended = False
        table.reset(seed=seed)
        for agent in table.agent_iter():
            expected = table.last()
            observation, mask = expected[0].values()
            if agent != f"player_{seat}":
                table.step(greedy.act(observation[None], mask[None])[0] if mask.any() else None)
                continue
            expected = (*expected[:4], expected[4] | {"forfeit": 0})
            assert data_equivalence((seen, float(reward), ended, False, info), expected, True)
            assert np.array_equal(env.get_wrapper_attr("action_masks")(), mask == 1)
            card = None if ended else random_cards(mask, rng)
            table.step(card)
            if not ended:
                seen, reward, ended, _, info = env.step(card)
                total += reward
        assert total == info["score"] - info["opponent_score"]


@pytest.mark.filterwarnings("ignore:the learner played a card")
def test_an_illegal_card_forfeits_unless_asked_to_raise():
    env = gymnasium.make(ID)
    wrong = env.reset(seed=0)[0]["action_mask"].argmin()
    assert env.step(wrong)[1:3] == (-1, True)
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(wrong)
    env = gymnasium.make(ID, illegal="raise")
    env.reset(seed=0)
    with pytest.raises(ValueError, match="cannot play"):
        env.step(wrong)


@pytest.mark.filterwarnings("ignore:the learner played a card")
@pytest.mark.parametrize("mode", list(AutoresetMode))
@pytest.mark.parametrize(
    "options",
    [
        {"episode": "round", "reward": "tricks"},
        {"seat": 1, "target": 20, "reward": "stake", "opponent": "expert"},
        {"seat": 1, "target": 4, **SIX},
        {"episode": "round", "max_episode_steps": 21},
        {"episode": "round", "max_episode_steps": 21, "flat_observation": True},
    ],
    ids=["round", "match", "small", "limited", "flat"],
)
def test_the_native_vector_env_is_gymnasiums_own_but_faster(mode, options, rng):
    native = gymnasium.make_vec(ID, 4, autoreset_mode=mode, **options)
    plain = gymnasium.make_vec(ID, 4, "sync", vector_kwargs={"autoreset_mode": mode}, **options)
    assert type(native).__module__.startswith("turnover")
    assert native.metadata["autoreset_mode"] is mode
    assert native.observation_space == plain.observation_space
    ours, theirs = (env.reset(seed=[3, 1, 4, 15]) for env in (native, plain))
    ends = 0
    for _ in range(90):
        assert data_equivalence(ours, theirs, exact=True)
        masks = np.stack(plain.call("action_masks"))
        assert np.array_equal(native.action_masks(), masks)
        cards = np.where(rng.random(4) < 0.01, rng.integers(52), random_cards(masks, rng))
        ours, theirs = native.step(cards), plain.step(cards)
        _, _, terminated, truncated, _ = ours
        ended = terminated | truncated
        ends += ended.sum()
        if mode is AutoresetMode.DISABLED and ended.any():
            assert data_equivalence(ours, theirs, exact=True)
            ours, theirs = (env.reset(options={"reset_mask": ended}) for env in (native, plain))
            ours, theirs = ours[:1], theirs[:1]  # Gymnasium gives infos for the new games alone
    assert ends >= 4


def test_a_seed_fixes_a_random_opponent_too():
    def play(seed):
        games = gymnasium.make_vec(ID, 8, opponent="random")
        seen = games.reset(seed=seed)[0]
        for _ in range(5):
            seen = games.step(seen["action_mask"].argmax(axis=1))[0]
        return seen["observation"].tobytes()

    assert play(1) == play(1) != play(2)


@pytest.mark.parametrize("make", [gymnasium.make, gymnasium.make_vec])
def test_bad_options_are_refused_by_name(make):
    with pytest.raises(ValueError, match="seat"):
        make(ID, seat=2)
    with pytest.raises(ValueError, match="unknown agent 'gredy'"):
        make(ID, opponent="gredy")


@pytest.mark.parametrize("make", [gymnasium.make, gymnasium.make_vec])
def test_a_forfeit_is_flagged_each_time_and_warned_of_once(make):
    env = make(ID)
    with pytest.warns(UserWarning, match="action mask forbids") as warned:
        for choose, forfeit in ((np.argmin, 1), (np.argmax, 0), (np.argmin, 1)):
            seen, info = env.reset(seed=0)
            assert info["forfeit"] == 0
            assert env.step(choose(seen["action_mask"], axis=-1))[4]["forfeit"] == forfeit
    assert len(warned) == 1


@pytest.mark.parametrize("make", [gymnasium.make, gymnasium.make_vec])
def test_both_envs_take_the_same_seeds_and_seed_their_generator(make):
    def start(seed):
        env = make(ID, opponent="random", seat=1)
        seen = env.reset(seed=seed)[0]["observation"]
        return seen.tobytes(), env.unwrapped.np_random.random(), env.unwrapped.np_random_seed

    assert start(5) == start(np.int64(5)) == start(np.array(5)) != start(2**64 - 1)
    for seed in (-1, 1.5, True, 2**64):
        with pytest.raises(ValueError, match="seed must be"):
            start(seed)


def test_a_game_whose_seed_is_none_goes_on_with_its_decks():
    native = gymnasium.make_vec(ID, 3, copy=False)
    plain = gymnasium.make_vec(ID, 3, "sync")
    for seeds in ([7, 8, 9], [1, None, 3], [None] * 3):
        assert data_equivalence(native.reset(seed=seeds), plain.reset(seed=seeds), exact=True)


@pytest.mark.slow
def test_the_long_id_works_in_a_process_that_has_imported_nothing():
    code = f"import gymnasium; gymnasium.make('turnover_agents:{ID}').reset()"
    subprocess.run([sys.executable, "-c", code], check=True)
