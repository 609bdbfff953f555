import copy
import pickle
import subprocess
import sys

import numpy as np
import pettingzoo
import pytest
from pettingzoo.test import api_test, parallel_api_test, seed_test
from pettingzoo.utils import turn_based_aec_to_parallel

import reference
import turnover_env
from helpers import AGENTS, KINDS, SIX, play_randomly, random_cards, random_move
from turnover_env import card_name
from turnover_env.engine.startup import WorkMeter

# With this deck and dealer 1, player_0 shows the even cards from 24 and holds 48 and 50.
IN_ORDER = {"dealer": 1, "decks": [list(range(52))]}


def started(seed=0, options=None, **settings):
    env = turnover_env.env(**settings)
    env.reset(seed=seed, options=options)
    return env


# PettingZoo exempts only its own games from its advice against dict observations.
@pytest.mark.filterwarnings("ignore:Observation (is not a NumPy|space for each agent probably)")
@pytest.mark.filterwarnings("ignore:Action mask numpy array is all zeros")
@pytest.mark.parametrize(("episode", "reward"), KINDS)
def test_pettingzoo_conformance(episode, reward):
    api_test(turnover_env.env(episode=episode, reward=reward), num_cycles=1000)
    seed_test(lambda: turnover_env.raw_env(episode=episode, reward=reward))


@pytest.mark.filterwarnings("ignore:Action mask numpy array is all zeros")
def test_a_flat_observation_moves_the_mask_to_the_infos(rng):
    api_test(turnover_env.env(flat_observation=True), num_cycles=100)
    flat, usual = started(episode="round", flat_observation=True), started(episode="round")
    while not usual.terminations["player_0"]:
        flat.step(*play_randomly(usual, rng, 1))
        for agent in AGENTS:
            seen = {"observation": flat.observe(agent), **flat.infos[agent]}
            np.testing.assert_equal(seen, usual.observe(agent) | usual.infos[agent])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("flat", [False, True])
def test_pettingzoos_conversion_gives_a_parallel_env(flat):
    parallel_api_test(turn_based_aec_to_parallel(turnover_env.env(flat_observation=flat)))


def test_the_registry_entry_takes_options():
    env = pettingzoo.make("aec", "turnover/turnover_bridge-v0", episode="round")
    env.reset(seed=3)
    assert np.array_equal(env.state(), started(3, episode="round").state())


@pytest.mark.slow
def test_importing_the_env_or_the_agents_loads_neither_torch_nor_numba():
    code = "import sys, turnover_env, turnover_agents; print({'torch', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_hidden_cards_change_nothing_that_a_player_sees(rng):
    differing = 0
    for game in range(150):
        deck, seat = rng.permutation(52), game % 2
        env = started(options={"dealer": 0, "decks": [deck]}, episode="round", render_mode="ansi")
        moves = play_randomly(env, rng, rng.integers(44))
        plain = reference.Round(deck.tolist(), 0)
        for card in moves:
            plain.play(card)
        secret = plain.hands[1 - seat]
        hidden = plain.face_down(0) + plain.face_down(1) + secret
        places = np.flatnonzero(np.isin(deck, hidden))
        other = deck.copy()
        while True:
            other[places] = rng.permutation(hidden)
            if not set(other[np.isin(deck, secret)] // 13) & plain.voids[1 - seat]:
                break
        twin = started(options={"dealer": 0, "decks": [other]}, episode="round", render_mode="ansi")
        for card in moves:
            twin.step(card)
        agent = AGENTS[seat]
        np.testing.assert_equal(env.observe(agent), twin.observe(agent))
        assert env.infos[agent] == twin.infos[agent]
        assert env.render(agent) == twin.render(agent)
        differing += env.render("all") != twin.render("all")
    assert differing > 140


def test_text_shows_the_movers_view_unless_asked():
    env = started(options=IN_ORDER, render_mode="ansi")
    env.step(24)
    assert env.render().splitlines() == [
        "player_0: tricks 0, score 0",
        "  hand  ?? ??",
        "  row   2H/?? 4H/?? 6H/?? 8H/?? TH/?? QH/?? AH/?? 3S/?? 5S/?? 7S/?? 9S/??",
        "trick   KD led, uncovering ??",
        "  row   AD/?? 3H/?? 5H/?? 7H/?? 9H/?? JH/?? KH/?? 2S/?? 4S/?? 6S/?? 8S/?? TS/??",
        "  hand  QS AS",
        "player_1: tricks 0, score 0, dealer, to move",
    ]
    everything = started(options=IN_ORDER, render_mode="ansi", render_view="all").render()
    assert all(card_name(card) in everything for card in range(52))


def test_what_is_returned_belongs_to_the_caller(rng):
    env, untouched = started(), started()
    kept = []
    for _ in range(70):
        seen, info = env.observe(env.agent_selection), env.infos["player_0"]
        kept.append(((seen, info, env.rewards), copy.deepcopy((seen, info, env.rewards))))
        for array in (*env.observe("player_0").values(), *env.observe("player_1").values()):
            array[:] = 1
        env.state()[:] = 1
        env.infos["player_1"]["score"] = 99
        card = random_move(untouched, rng)
        env.step(card)
        untouched.step(card)
        assert np.array_equal(env.state(), untouched.state())
        assert env.infos == untouched.infos
    for original, duplicate in kept:
        np.testing.assert_equal(original, duplicate)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_in_mid_trick_plays_on_identically(clone, rng):
    env = started(options={"decks": [rng.permutation(52) for _ in range(2)]})
    play_randomly(env, rng, 7)
    twin = clone(env)
    for card in play_randomly(env, rng, 1000):
        twin.step(card)
    assert twin.terminations["player_0"] and twin.infos == env.infos
    env.reset()
    twin.reset()
    assert np.array_equal(env.state(), twin.state())


@pytest.mark.parametrize(
    ("card", "message"),
    [
        (27, r"player_1 cannot play 3H .*diamonds were led.*follow suit"),
        (1, r"3C .*face-up and hand"),
        (48, r"JS .*face-up and hand"),
        (24, r"KD .*already been played"),
    ],
)
def test_an_illegal_card_is_named_with_its_rule(card, message):
    env = started(options=IN_ORDER)
    env.step(24)
    before = env.state()
    with pytest.raises(ValueError, match=message):
        env.step(card)
    assert np.array_equal(env.state(), before) and env.agent_selection == "player_1"


@pytest.mark.parametrize("illegal", ["raise", "forfeit"])
@pytest.mark.parametrize("action", [-1, 52, 3.5, 24.0, None, True, "KD", [24], np.array([24])])
def test_anything_but_a_card_number_always_raises(illegal, action):
    env = started(options=IN_ORDER, illegal=illegal)
    before = env.state()
    with pytest.raises(ValueError, match=r"integer in 0\.\.51"):
        env.step(action)
    assert np.array_equal(env.state(), before) and not env.terminations["player_0"]


@pytest.mark.parametrize("action", [np.int32(46), np.uint8(46), np.array(46)])
def test_numpy_integers_are_cards(action):
    env = started(options=IN_ORDER)
    env.step(action)
    assert turnover_env.decode_observation(env.last()[0]["observation"]).led == 46


@pytest.mark.parametrize(("episode", "reward"), KINDS)
def test_the_usual_loop_pays_each_reward_once(episode, reward, rng):
    for seed in range(6):
        env = started(seed, episode=episode, reward=reward, target=30)
        paid, seen = dict.fromkeys(AGENTS, 0), dict.fromkeys(AGENTS, 0)
        for agent in env.agent_iter():
            observation, owed, terminated, _, _ = env.last()
            seen[agent] += owed
            env.step(None if terminated else random_cards(observation["action_mask"], rng))
            for name, amount in env.rewards.items():
                paid[name] += amount
        assert seen == paid and sum(seen.values()) == 0


def test_decks_depend_on_the_seed_and_their_count_alone(rng):
    def piles(env):
        return env.state()[-52:].tolist()

    plain = started(5, episode="round")
    stream = []
    for _ in range(4):
        stream.append(piles(plain))
        plain.reset()
    assert len({tuple(deal) for deal in stream}) == 4

    match = started(5, {"decks": [list(range(52))]})
    while match.infos["player_0"]["score"] + match.infos["player_1"]["score"] == 0:
        match.step(random_move(match, rng))
    assert piles(match) == stream[1]
    match.reset(options={"decks": [list(range(52))] * 3, "scores": [5, 6]})
    match.reset()
    assert piles(match) == stream[3] and match.infos["player_0"]["score"] == 0


def test_a_seed_keeps_its_deal_across_releases():
    view = turnover_env.decode_observation(started(0).observe("player_0")["observation"])
    assert [card_name(card) for card in view.hand] == ["6S", "9S"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"episode": "game"}, "episode must be one of 'match', 'round'"),
        ({"reward": "points"}, "reward"),
        ({"illegal": "ignore"}, "illegal"),
        ({"target": 0}, "target"),
        ({"target": 10_001}, "target"),
        ({"stake": float("nan")}, "stake"),
        ({"stake": "1"}, "stake"),
        ({"render_mode": "svg"}, "render_mode"),
        ({"render_view": "north"}, "render_view"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        turnover_env.env(**settings)


@pytest.mark.parametrize(
    ("seed", "options", "message"),
    [
        (-1, None, "seed"),
        (1.5, None, "seed"),
        (1, {"dealer": 2}, "dealer"),
        (1, {"decks": [[0] * 52]}, "permutation"),
        (1, {"decks": list(range(52))}, r"decks must have shape \(rounds, 52\)"),
        (1, {"decks": [list(range(52)), [1]]}, "equal length"),
        (1, {"scores": [100, 3]}, "already decide"),
        (1, {"scores": [-1, 3]}, "scores"),
        (1, {"scores": [1.5, 3]}, "integers"),
    ],
)
def test_a_bad_reset_changes_nothing(seed, options, message):
    env, twin = started(), started()
    with pytest.raises(ValueError, match=message):
        env.reset(seed=seed, options=options)
    assert np.array_equal(env.state(), twin.state())
    env.reset()
    twin.reset(options={"unknown": "keys are ignored"})
    assert np.array_equal(env.state(), twin.state())


def test_calls_out_of_order_say_so(rng):
    env = turnover_env.env(episode="round")
    for call in (env.last, env.state, env.agent_iter, lambda: env.step(0)):
        with pytest.raises(RuntimeError, match="reset"):
            call()
    env.reset(seed=0)
    play_randomly(env, rng, 52)
    env.step(None)
    env.step(None)
    with pytest.raises(RuntimeError, match="episode is over"):
        env.step(None)


@pytest.mark.parametrize(
    "options", [{"target": 30, "reward": "tricks"}, {"episode": "round", **SIX}]
)
def test_a_game_is_the_same_with_and_without_numba(options, monkeypatch):
    def steps(uses_numba):
        monkeypatch.setattr(WorkMeter, "wants_numba", lambda *_: uses_numba)
        game, rng = turnover_env.env(**options), np.random.default_rng(0)
        game.reset(seed=0)
        seen = []
        while play_randomly(game, rng, 1):
            seen.append([game.last()[1:], *map(game.observe, AGENTS)])
        return seen

    np.testing.assert_equal(steps(True), steps(False))


@pytest.mark.slow
def test_numba_is_loaded_only_once_an_env_has_kept_stepping():
    code = """
import sys, turnover_env
env = turnover_env.BatchEnv(64)
step = env.reset(seed=0)
for _ in range(2):
    for _ in range(600):
        step = env.step(step.action_mask.argmax(axis=1))
    print("numba" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == [
        "False",
        "True",
    ]
