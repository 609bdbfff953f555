from dataclasses import asdict
from itertools import product

import numpy as np
import pytest

import reference
import turnover_env
from helpers import AGENTS, VARIANTS, position_text, positions, random_cards, random_record
from turnover_env import (
    BatchEnv,
    Setup,
    TorchBatchEnv,
    card_name,
    decode_observation,
    describe,
    format_record,
)
from turnover_env.records.position_text import parse_position
from turnover_env.records.record_text import parse_record

EVERY = [
    {"piles": piles, "hand_cards": 26 - 2 * piles, "follow": follow, "trump": trump}
    for piles, follow, trump in product(range(7, 14), ("playable", "hand"), ("spades", "none"))
]


@pytest.mark.parametrize("game", EVERY, ids=lambda game: "-".join(map(str, game.values())))
def test_every_engine_agrees_with_the_reference_at_every_card(game, rng):
    terms = {"episode": "round", "reward": "tricks"}
    layout = {key: value for key, value in game.items() if key != "hand_cards"}
    decks = [rng.permutation(52).tolist() for _ in range(3)]
    plains = [reference.Episode([deck], 1, **terms, **layout) for deck in decks]
    options = {"autoreset": False, **terms, **game}
    batches = [BatchEnv(3, compiled=c, **options) for c in (False, True)]
    batches.append(TorchBatchEnv(3, **options))
    start = {"dealer": 1, "decks": [[deck] for deck in decks]}
    steps = [batch.reset(options=start) for batch in batches]
    env = turnover_env.env(**terms, **game)
    env.reset(options={"dealer": 1, "decks": decks[:1]})
    while (masks := steps[0].action_mask).any():
        cards = random_cards(masks, rng)
        rewards = np.zeros((3, 2))
        for index, plain in enumerate(plains):
            if not plain.over:
                seen = steps[0].observation[index]
                assert asdict(decode_observation(seen)) == plain.view(plain.round.mover)
                assert np.flatnonzero(masks[index]).tolist() == plain.round.legal()
                held = min(len(plain.round.hands[1 - plain.round.mover]), 2)
                assert seen[turnover_env.LAYOUT["opponent_hand_size"]].argmax() == held
                rewards[index] = plain.play(cards[index])
        if masks[0].any():
            assert np.array_equal(env.last()[0]["observation"], steps[0].observation[0])
            assert np.array_equal(env.last()[0]["action_mask"], masks[0])
            env.step(cards[0])
            assert [env.rewards[agent] for agent in AGENTS] == rewards[0].tolist()
        steps = [batch.step(cards) for batch in batches]
        for step in steps:
            assert np.array_equal(step.reward, rewards)
            assert np.array_equal(step.observation, steps[0].observation)
            assert np.array_equal(step.action_mask, steps[0].action_mask)
    assert all(plain.over for plain in plains)


@pytest.mark.parametrize("game", VARIANTS, ids=str)
def test_hidden_cards_leave_no_trace(game, rng):
    """Other hidden cards, with the same plays, give the same observation from the reference."""
    layout = {key: value for key, value in game.items() if key != "hand_cards"}
    accepted = 0
    for length in range(1, 40, 2):
        record = random_record(length, length, Setup(**game), episode="round")
        (played,) = record.rounds
        p = record.positions[0][-1]
        if record.is_over:
            continue
        seen = record.game_at(0, length).observe(p.mover)
        view = decode_observation(seen)
        visible = {*view.hand, *view.row, *view.opponent_row, *played.cards}
        places = [n for n, card in enumerate(played.deck) if card not in visible]
        for _ in range(20):
            deck = np.array(played.deck)
            swapped = rng.choice(places, min(len(places), 2), replace=False)
            deck[swapped] = deck[swapped[::-1]]
            plain = reference.Round(deck.tolist(), record.dealer, **layout)
            hidden_suits = {card // 13 for card in plain.hands[1 - p.mover] if card not in visible}
            is_possible = hidden_suits.isdisjoint(view.opponent_voids)
            try:
                for card in played.cards:
                    plain.play(card)
            except AssertionError:
                assert not is_possible  # so the voids say all that the plays reveal
                continue
            assert is_possible
            env = BatchEnv(1, episode="round", **game)
            step = env.reset(options={"dealer": record.dealer, "decks": [deck]})
            for card in played.cards:
                step = env.step([card])
            assert np.array_equal(step.observation[0], seen)
            accepted += 1
    assert accepted > 100


@pytest.mark.parametrize("game", VARIANTS, ids=str)
def test_records_positions_and_texts_keep_the_game(game):
    record = random_record(3, 70, Setup(**game))
    assert parse_record(format_record(record)) == record
    for seen, mask in zip(*positions(games=2, steps=30, **game), strict=True):
        legal = " ".join(map(card_name, np.flatnonzero(mask)[::-1]))
        assert describe(seen).endswith(f"your legal cards are {legal}")
        typed, setup = parse_position(position_text(seen))
        assert setup == Setup(**game)
        assert describe(typed, **game).endswith(f"your legal cards are {legal}")


def test_a_record_is_checked_by_its_own_rules():
    text = format_record(random_record(0, 40, Setup(follow="hand")))
    assert parse_record(text.replace("Follow: hand", "FOLLOW:  Hand")).setup.follow == "hand"
    with pytest.raises(ValueError, match="must follow suit"):
        parse_record(text.replace("Follow: hand", ""))
    with pytest.raises(ValueError, match=r"line \d+: follow must be"):
        parse_record(text.replace("Follow: hand", "Follow: row"))


def test_a_snapshot_fits_only_its_own_rules():
    envs = [BatchEnv(2, **game) for game in ({}, *VARIANTS)]
    for env in envs:
        env.reset(seed=0)
    for source, target in product(envs, repeat=2):
        if source is target:
            target.restore(source.snapshot())
        else:
            with pytest.raises(ValueError, match="size of game or rules"):
                target.restore(source.snapshot())


@pytest.mark.parametrize("game", VARIANTS, ids=str)
def test_positions_branch_by_the_games_rules(game, rng):
    env = BatchEnv(16, episode="round", **game)
    step = env.reset(seed=0)
    for _ in range(24):
        before = env.positions()
        parents, cards, _ = before.children()
        assert np.array_equal([parents, cards], np.nonzero(step.action_mask))
        chosen = random_cards(step.action_mask, rng)
        step = env.step(chosen)
        assert np.array_equal(before.play(chosen).tricks, step.tricks)


def test_the_text_view_and_the_prompt_state_the_rules():
    env = turnover_env.env(render_mode="ansi", trump="none")
    env.reset(seed=0)
    assert "trump none" in env.render()
    assert "no trump" in turnover_env.describe_rules(trump="none")
    assert "even if the row" in turnover_env.describe_rules(follow="hand")
    assert (str(Setup()), str(Setup(trump="none"))) == ("52 cards", "52 cards (trump none)")
