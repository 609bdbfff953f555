import subprocess
import sys
import typing
from collections import Counter
from itertools import combinations
from xml.etree import ElementTree

import jax
import jax.numpy as jnp
import mctx
import numpy as np
import pgx
import pytest
from pgx.experimental import auto_reset

from turnover_env import BatchEnv, InputError, decode_observation, describe
from turnover_env.pgx import ENV_ID, TurnoverBridge

SMALL = {"suits": 2, "ranks": 5, "piles": 1, "hand_cards": 3}
GAMES = 24


def keys_of(seeds):
    return jax.vmap(jax.random.key)(jnp.asarray(seeds))


def random_cards(masks, rng):
    return (np.asarray(masks) * (1 + rng.random(masks.shape))).argmax(axis=1)


def assert_same_games(step, state, batch, rng, *, mistakes=0.0):
    """Play both envs to the end with the same cards, and compare them after each."""
    expected, over = batch.current(), np.zeros(batch.num_games, bool)
    while True:
        assert np.array_equal(state.observation, expected.observation)
        assert np.array_equal(state.current_player, expected.player)
        assert np.array_equal(state.rewards, expected.reward)
        assert np.array_equal(state.terminated, over)
        assert np.array_equal(state.legal_action_mask, (expected.action_mask != 0) | over[:, None])
        if over.all():
            return
        cards = random_cards(expected.action_mask, rng)
        cards = np.where(rng.random(len(cards)) < mistakes, rng.integers(52), cards)
        expected, state = batch.step(cards), step(state, cards)
        over |= expected.done


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"follow": "hand", "reward": "tricks", "target": 30},
        {"trump": "none", "reward": "stake", "stake": 0.1, "target": 40},
        {"follow": "hand", "trump": "none", "episode": "round", "hand_cards": 12},
        {**SMALL, "target": 12, "reward": "stake"},
        {"piles": 13, "episode": "round", "reward": "tricks"},
        {"suits": 3, "ranks": 4, "piles": 0, "episode": "round"},
    ],
    ids=str,
)
def test_chosen_deals_go_as_in_the_batch_env_at_every_card(options):
    env, rng = TurnoverBridge(**options), np.random.default_rng(0)
    batch = BatchEnv(GAMES, autoreset=False, illegal="forfeit", **options)
    decks = rng.permuted(np.tile(env.options.setup.cards, (GAMES, 1)), axis=1)
    dealers = rng.integers(2, size=GAMES)
    scores = rng.integers(10, size=(GAMES, 2)) * env.options.is_match
    start = jax.jit(jax.vmap(lambda d, seat, s, key: env.from_deck(d, seat, scores=s, key=key)))
    step = jax.jit(jax.vmap(env.step))
    for mistakes in 0.0, 0.03:
        batch.reset(range(GAMES), {"decks": decks[:, None], "dealer": dealers, "scores": scores})
        state = start(decks, dealers, scores, keys_of(range(GAMES)))
        assert_same_games(step, state, batch, rng, mistakes=mistakes)


@pytest.mark.parametrize("x64", [False, True])
def test_a_key_deals_the_games_of_its_seed_in_either_mode(x64):
    env, batch = TurnoverBridge(target=30), BatchEnv(GAMES, autoreset=False, target=30)
    batch.reset(range(GAMES))
    with jax.enable_x64(x64):
        state = jax.jit(jax.vmap(env.init))(keys_of(range(GAMES)))
        # The other tests have jit outside vmap.
        assert_same_games(jax.vmap(jax.jit(env.step)), state, batch, np.random.default_rng(0))
        assert jnp.arange(2).dtype == ("int64" if x64 else "int32")
        assert all(leaf.dtype.itemsize <= 4 for leaf in jax.tree.leaves(state))
        old_style = jax.jit(env.init)(jax.random.PRNGKey(3))
        assert np.array_equal(old_style.observation, batch.reset(range(GAMES)).observation[3])


@pytest.mark.parametrize("x64", [False, True])
def test_auto_reset_inside_scan_deals_and_plays_as_the_batch_env_does(x64):
    options = {"episode": "round", "reward": "tricks"}
    env = TurnoverBridge(**options)
    step = jax.vmap(auto_reset(env.step, env.init))

    def play(state, keys):
        state = step(state, state.legal_action_mask.argmax(axis=1), keys)
        return state, (state.observation, state.rewards, state.terminated)

    with jax.enable_x64(x64):
        keys = jax.random.split(jax.random.key(1), (120, 4))
        first = jax.vmap(env.init)(keys_of(range(4)))
        _, played = jax.jit(lambda: jax.lax.scan(play, first, keys))()
        reset_keys = jax.vmap(jax.vmap(lambda key: jax.random.split(key)[1]))(keys)
    words = np.asarray(jax.random.key_data(reset_keys), np.uint64)
    batch = BatchEnv(4, autoreset=False, **options)
    current = batch.reset(range(4))
    for seen, rewards, ended, seeds in zip(
        *played, words[..., 0] << 32 | words[..., 1], strict=True
    ):
        result = batch.step(current.action_mask.argmax(axis=1))
        current = batch.reset(seeds, where=result.done)
        assert np.array_equal(rewards, result.reward) and np.array_equal(ended, result.done)
        assert np.array_equal(seen, current.observation)
    assert played[2].sum() >= 8


@pytest.mark.parametrize("use_key", [False, True])
def test_pgxs_own_checks_pass(use_key, monkeypatch):
    # One of them is that the id is in Pgx's closed list of its own games.
    ids = typing.Literal[(*typing.get_args(pgx.EnvId), ENV_ID)]
    monkeypatch.setattr("pgx._src.api_test.EnvId", ids)
    # Pgx 2.6 draws along axis 1 even for a single game, so its checks fail for its own games too.
    draw = jax.jit(lambda key, mask: jax.random.categorical(key, jnp.log(mask * 1.0)))
    monkeypatch.setattr("pgx._src.api_test.act_randomly", draw)
    env = TurnoverBridge(target=20)
    pgx.api_test(env, 2, use_key=use_key)
    assert (env.num_actions, env.observation_shape) == (52, (560,))


def test_a_number_that_is_no_card_forfeits_and_costs_the_remaining_tricks():
    env = TurnoverBridge(episode="round", reward="tricks")
    state = env.init(jax.random.key(0))
    legal, mover = int(state.legal_action_mask.argmax()), int(state.current_player)
    actions = jnp.array([-1, 52, legal - 52, legal + 64])
    after = jax.jit(jax.vmap(env.step, (None, 0)))(state, actions)
    assert after.terminated.all() and after.rewards[:, mover].tolist() == [-14] * 4


def test_the_image_shows_the_players_cards():
    state = TurnoverBridge().from_deck(np.arange(52), 1)
    text = " ".join(ElementTree.fromstring(state.to_svg()).itertext())
    assert " ".join(describe(np.asarray(state.observation)).splitlines()) == text


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: TurnoverBridge(illegal="raise"), "cannot raise"),
        (lambda: TurnoverBridge(target=0), "target"),
        (lambda: TurnoverBridge().from_deck(np.zeros(52, int), 0), "permutation"),
        (lambda: TurnoverBridge().from_deck(np.arange(51), 0), "shape"),
        (lambda: jax.jit(TurnoverBridge().from_deck)(np.arange(51), 0), "shape"),
        (lambda: TurnoverBridge().from_deck(np.arange(52), 2), "dealer"),
        (lambda: TurnoverBridge().from_deck(np.arange(52), 0, scores=[100, 0]), "decide"),
        (
            lambda: TurnoverBridge(episode="round").from_deck(np.arange(52), 0, scores=[1, 0]),
            "match",
        ),
    ],
)
def test_bad_arguments_are_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.parametrize("options", [{}, {"follow": "hand", "hand_cards": 12}, SMALL], ids=str)
def test_games_that_are_redrawn_after_every_card_stay_possible(options):
    """A redrawn game must be one that the batch env plays in the same way from its first card."""
    env, rng = TurnoverBridge(episode="round", **options), np.random.default_rng(0)
    step, redraw = jax.jit(jax.vmap(env.step)), jax.jit(jax.vmap(env.redraw))
    observe = jax.jit(jax.vmap(env.observe))
    first = state = jax.jit(jax.vmap(env.init))(keys_of(range(GAMES)))
    history = []
    while not state.terminated.all():
        redrawn = redraw(state, keys_of(rng.integers(2**31, size=GAMES)))
        assert np.array_equal(observe(redrawn), state.observation)
        history.append(random_cards(state.legal_action_mask, rng))
        state = step(redrawn, history[-1])
    decks = np.argsort(state._game.places, axis=1)[:, : 2 * env.options.setup.tricks]
    assert not np.array_equal(state._game.places, first._game.places)
    batch = BatchEnv(GAMES, autoreset=False, episode="round", **options)
    batch.reset(0, {"decks": decks[:, None], "dealer": 1 - np.asarray(first.current_player)})
    for cards in history:
        last = batch.step(cards)  # raises if a redrawn hand could have followed suit
    assert np.array_equal(last.observation, state.observation)


def test_redrawn_hands_are_uniform_and_do_not_depend_on_the_true_one():
    env = TurnoverBridge(**SMALL)
    deck = env.options.setup.cards
    # Seat 0 leads. It sees the deck's cards 2 to 4, 6 and 8, and the others change places.
    hidden, other = [0, 1, 5, 7, 9], deck.copy()
    other[hidden] = deck[np.roll(hidden, 2)]
    redraw = jax.jit(jax.vmap(env.redraw, (None, 0)))
    keys = jax.random.split(jax.random.key(0), 3000)
    states = redraw(env.from_deck(deck, 1), keys)
    others = redraw(env.from_deck(other, 1, key=jax.random.key(5)), keys)
    assert jax.tree.all(jax.tree.map(np.array_equal, states, others))
    after = jax.jit(jax.vmap(env.step))(states, states.legal_action_mask.argmax(axis=1))
    hands = Counter(tuple(decode_observation(row).hand) for row in np.asarray(after.observation))
    assert set(hands) == set(combinations(deck[hidden].tolist(), 3))
    assert all(240 < times < 360 for times in hands.values())


def test_mctx_finds_the_better_reply_in_redrawn_states():
    env = TurnoverBridge(episode="round", reward="tricks", suits=2, ranks=3, piles=0)
    # Seat 1 follows the KH. The AH wins the trick, and after the QH it would take none at all.
    queen_h, king_h, ace_h, queen_s, king_s, ace_s = env.options.setup.cards.tolist()
    state = env.from_deck([king_h, queen_h, king_s, ace_h, ace_s, queen_s], 1)
    state = env.step(state, king_h)
    states = jax.vmap(env.redraw, (None, 0))(state, jax.random.split(jax.random.key(0), 8))

    def logits(states):
        return jnp.where(states.legal_action_mask, 0.0, -1e9)

    def recurrent(_, key, cards, states):
        after = jax.vmap(env.step)(states, cards)
        side = jnp.where(after.current_player == states.current_player, 1.0, -1.0)
        output = mctx.RecurrentFnOutput(
            reward=after.rewards[jnp.arange(8), states.current_player],
            discount=side * ~after.terminated,
            prior_logits=logits(after),
            value=jnp.zeros(8),
        )
        return output, after

    @jax.jit
    def search(states):
        root = mctx.RootFnOutput(prior_logits=logits(states), value=jnp.zeros(8), embedding=states)
        invalid = ~states.legal_action_mask
        return mctx.gumbel_muzero_policy(
            None, jax.random.key(1), root, recurrent, 32, invalid_actions=invalid
        )

    assert np.flatnonzero(state.legal_action_mask).tolist() == [queen_h, ace_h]
    assert search(states).action.tolist() == [ace_h] * 8


def test_importing_it_loads_neither_torch_nor_numba_and_leaves_64_bit_mode_off():
    code = (
        "import sys, jax, turnover_env.pgx as p; p.TurnoverBridge().init(jax.random.key(0)); "
        "print({'torch', 'numba'} & set(sys.modules), jax.config.jax_enable_x64)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set() False"
