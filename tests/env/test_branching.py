import copy
from collections import Counter

import numpy as np
import pytest

import reference
from helpers import SIX, random_cards
from turnover_agents import sample_deals
from turnover_env import LAYOUT, BatchEnv, TorchBatchEnv


def played_to(cards, rng, games=6, **options):
    env = BatchEnv(games, **{"episode": "round", "autoreset": False, **options})
    step = env.reset(seed=3)
    for _ in range(cards):
        step = env.step(random_cards(step.action_mask, rng))
    return env


def listed(mask):
    return np.flatnonzero(mask).tolist()


@pytest.mark.parametrize("options", [{"episode": "match", "target": 30}, SIX])
def test_a_branch_goes_on_as_its_original_and_leaves_it_alone(options, rng):
    env = played_to(3, rng, **options)
    games = [4, 0, 4]
    before = env.snapshot()
    branch = env.branch(games)
    history = []
    for _ in range(70):
        history.append(branch.step(branch.current().action_mask.argmax(axis=1)))
    np.testing.assert_equal(env.snapshot(), before)
    for step in history:
        own = env.step(env.current().action_mask.argmax(axis=1))
        assert np.array_equal(own.observation[games], step.observation)
        assert np.array_equal(own.reward[games], step.reward)


@pytest.mark.parametrize("games", [[], [-1], [6], [0.5], [[0]], [True]])
def test_a_branch_needs_indices_of_games(games, rng):
    with pytest.raises(ValueError, match="games"):
        played_to(0, rng).branch(games)


@pytest.mark.parametrize("cards", [0, 7, 20])
@pytest.mark.parametrize("hands", [False, True])
def test_redrawing_changes_only_what_is_unseen(cards, hands, rng):
    env = played_to(cards, rng)
    before, hidden, tricks = env.current(), env.hidden_cards(), env.positions().tricks
    after = env.redraw(1, hands=hands)
    assert np.array_equal(after.observation, before.observation)
    assert np.array_equal(env.positions().tricks, tricks)
    assert np.array_equal(env.hidden_cards().sum(axis=1), hidden.sum(axis=1))
    assert np.array_equal(env.hidden_cards().sum(axis=2), hidden.sum(axis=2))
    assert (env.hidden_cards() != hidden).any(axis=(0, 2)).tolist() == [hands, True, True]
    while after.action_mask.any():
        after = env.step(random_cards(after.action_mask, rng))
    assert (env.positions().tricks.max(axis=1) >= 13).all()


@pytest.mark.parametrize("supplied", [False, True])
def test_no_later_deck_survives_redrawing(supplied, rng):
    def second_rounds(env):
        step = env.current()
        seen = np.zeros_like(step.observation)
        while not (dealt := seen.any(axis=1)).all():
            step = env.step(step.action_mask.argmax(axis=1), where=~dealt)
            seen[step.round_done] = step.observation[step.round_done]
        return {row[LAYOUT["row"]].tobytes() for row in seen}

    env = BatchEnv(1)
    decks = [rng.permutation(52), rng.permutation(52)] if supplied else None
    env.reset(seed=0, options={"decks": decks})
    copies, again = env.branch([0] * 20), env.branch([0] * 20)
    for each in copies, again:
        each.redraw(1)
    assert not copies.snapshot()["supplied"].size
    found, real = second_rounds(copies), second_rounds(env)
    assert len(found) == 20 and not found & real and found == second_rounds(again)


def forfeited(cards, rng):
    env = played_to(cards, rng, illegal="forfeit", reward="tricks")
    before = env.current()
    return env, before, env.step(before.action_mask.argmin(axis=1))


@pytest.mark.parametrize("cards", [0, 6, 7])
def test_every_view_of_a_forfeited_game_has_ended(cards, rng):
    env, before, last = forfeited(cards, rng)
    positions = env.branch(range(6)).positions()
    assert positions.is_over.all() and not len(positions.children().cards)
    assert np.array_equal(positions.tricks @ [1, -1], before.tricks @ [1, -1] + last.reward[:, 0])
    assert not env.branch([0]).redraw(0).action_mask.any()
    for row in env.observe(before.player):
        with pytest.raises(ValueError, match="ended by a forfeit"):
            sample_deals(row, 1)
    waiting = played_to(cards, rng)
    sample_deals(waiting.observe(1 - waiting.current().player), 1)


def test_a_finished_game_is_redrawn_too_and_stays_finished(rng):
    for env in forfeited(7, rng)[0], played_to(52, rng, games=40):
        mover = env.current().player
        seen, hidden = env.observe(mover).copy(), env.hidden_cards()
        assert not env.redraw(0, hands=True).action_mask.any()
        assert np.array_equal(env.observe(mover), seen)
        assert np.array_equal(env.hidden_cards().sum(axis=1), hidden.sum(axis=1))
        assert (env.hidden_cards() != hidden).any()


def test_with_autoreset_the_copy_of_a_finished_game_goes_on_as_it_would_have(rng):
    envs = [BatchEnv(4, episode="round", illegal="forfeit", autoreset=a) for a in (False, True)]
    _, expected = (env.step(env.reset(seed=0).action_mask.argmin(axis=1)) for env in envs)
    on_device = TorchBatchEnv(4, episode="round")
    for step in (
        envs[0].branch(range(4), autoreset=True).current(),
        on_device.restore(envs[0].snapshot()),
    ):
        assert np.array_equal(step.observation, expected.observation)


def test_sampled_deals_refuse_a_size_that_the_observation_contradicts(rng):
    with pytest.raises(ValueError, match="with piles = 12, not 3"):
        sample_deals(played_to(0, rng).current().observation, 1, piles=3)


def test_redrawn_hands_are_uniform_and_keep_the_known_voids(rng):
    env = played_to(17, rng, games=200)
    seen = env.current().observation
    has_both = seen[:, LAYOUT["opponent_voids"]].any(axis=1) & env.hidden_cards()[:, 0].any(axis=1)
    game = has_both.argmax()
    copies = env.branch([game] * 4000)
    copies.redraw(0, hands=True)
    counts = copies.hidden_cards()[:, 0].sum(axis=0)
    in_void_suit = seen[game, LAYOUT["opponent_voids"]].repeat(13) != 0
    possible = env.hidden_cards()[game].any(axis=0) & ~in_void_suit
    assert has_both.any() and listed(counts) == listed(possible)
    assert counts[possible] == pytest.approx(counts[possible].mean(), rel=0.25)


@pytest.mark.parametrize("seed", range(3))
def test_positions_follow_the_reference_at_every_card(seed):
    rng = np.random.default_rng(seed)
    deck, dealer = rng.permutation(52), seed % 2
    plain = reference.Round(deck.tolist(), dealer)
    env = BatchEnv(1, episode="round", autoreset=False)
    env.reset(seed=0, options={"decks": [deck], "dealer": dealer})
    while not plain.over():
        now = env.positions()
        _, cards, children = now.children()
        assert cards.tolist() == plain.legal() and now.player == plain.mover
        assert np.array_equal(now[[0] * len(cards)].play(cards).fields, children.fields)
        for index, card in enumerate(cards.tolist()):
            after, child = copy.deepcopy(plain), children[index]
            after.play(card)
            turned = {play["turned"] for play in after.plays[-2:] if after.led is None} - {None}
            assert child.player == after.mover and child.tricks.tolist() == [after.tricks]
            assert child.is_over == after.over() and child.is_leading == (after.led is None)
            assert child.must_turn == bool(turned and not after.over())
            drawn = child.turn(rng)
            for seat in 0, 1:
                assert listed(child.cards(seat, "hand")) == sorted(after.hands[seat])
                assert listed(child.cards(seat, "row")) == sorted({*after.row(seat)} - turned)
                assert drawn.cards(seat, "row").sum() == len(after.row(seat))
                assert len(listed(drawn.shown().cards(seat, "row"))) == len(
                    after.row(seat) + after.hands[seat]
                )
        card = int(rng.choice(cards))
        plain.play(card)
        env.step([card])
    assert not len(env.positions().children().cards)


def test_any_face_down_card_is_as_likely_to_be_turned(rng):
    env = played_to(0, rng, games=1)
    now = env.positions()
    for _ in range(2):
        _, cards, children = now.children()
        now = children[now.cards(now.player, "covering")[0, cards].argmax()]
    turned = now[[0] * 12_000].turn(rng)
    for seat in 0, 1:
        counts = Counter(
            (turned.cards(seat, "row") - now.cards(seat, "row")).argmax(axis=1).tolist()
        )
        assert sorted(counts) == listed(env.hidden_cards()[0, 1:].any(axis=0))
        assert list(counts.values()) == pytest.approx([500] * 24, abs=90)
    for refused in now.children, lambda: now.play([0]):
        with pytest.raises(ValueError, match="turn"):
            refused()


def test_only_legal_cards_can_be_played(rng):
    env = played_to(1, rng, games=1)
    for card in -1, 52, 64 + env.current().action_mask.argmax(), env.current().action_mask.argmin():
        with pytest.raises(ValueError, match="not legal"):
            env.positions().play([card])
