from dataclasses import asdict
from itertools import product

import numpy as np
import pytest
from pettingzoo.test import api_test

import reference
import turnover_env
from helpers import AGENTS, SIX, random_cards, random_move
from turnover_env import BatchEnv, Setup, card_name, decode_observation

SIZES = [
    dict(zip(SIX, numbers, strict=True))
    for numbers in product(range(1, 5), range(1, 14), range(13), range(3))
    if numbers[0] * numbers[1] == 4 * numbers[2] + 2 * numbers[3]
]


def test_every_size_agrees_with_the_reference(rng):
    assert len(SIZES) > 50
    for setup in SIZES:
        terms = {
            "episode": str(rng.choice(["round", "match"])),
            "reward": str(rng.choice(["win", "tricks", "stake"])),
            "target": 7,
        }
        decks = [rng.permutation(Setup(**setup).cards).tolist() for _ in range(40)]
        plain = reference.Episode(decks, 1, piles=setup["piles"], **terms)
        env = turnover_env.env(**terms, **setup)
        env.reset(options={"dealer": 1, "decks": decks})
        while not plain.over:
            for seat, agent in enumerate(AGENTS):
                seen = env.observe(agent)
                assert env.observation_space(agent).contains(seen)
                assert asdict(decode_observation(seen["observation"])) == plain.view(seat), setup
            mask = env.observe(env.agent_selection)["action_mask"]
            assert np.flatnonzero(mask).tolist() == plain.round.legal()
            card = random_move(env, rng)
            env.step(card)
            assert [env.rewards[agent] for agent in AGENTS] == plain.play(card), setup
        assert all(env.terminations.values())


@pytest.mark.parametrize("compiled", [False, True])
def test_a_batch_plays_the_same_small_games(compiled, rng):
    for setup in SIZES[::5]:
        terms = {"reward": "tricks", "target": 9, **setup}
        env, batch = turnover_env.env(**terms), BatchEnv(1, compiled=compiled, **terms)
        env.reset(seed=5)
        step = batch.reset(seed=[5])
        while not step.done[0]:
            assert np.array_equal(step.observation[0], env.last()[0]["observation"]), setup
            assert np.array_equal(batch.state()[0], env.state())
            cards = random_cards(step.action_mask, rng)
            env.step(cards[0])
            step = batch.step(cards)
            assert step.reward[0].tolist() == [env.rewards[agent] for agent in AGENTS]
        assert all(env.terminations.values())


def test_a_small_deck_has_the_highest_cards():
    assert " ".join(map(card_name, Setup(**SIX).cards)) == "QH KH AH QS KS AS"


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_small_game_passes_pettingzoos_test():
    api_test(turnover_env.env(**SIX), num_cycles=50)


@pytest.mark.parametrize(
    ("setup", "message"),
    [
        ({"suits": 2}, r"must equal 4 \* piles \+ 2 \* hand_cards"),
        ({**SIX, "ranks": 14}, "ranks"),
        ({"piles": 6, "hand_cards": 14}, "hand_cards"),
        ({"follow": "row"}, "follow"),
        ({"trump": "hearts"}, "trump"),
        ({**SIX, "piles": 1.5}, "piles"),
    ],
)
def test_a_size_that_cannot_be_dealt_is_refused(setup, message):
    with pytest.raises(ValueError, match=message):
        turnover_env.env(**setup)
    with pytest.raises(ValueError, match=message):
        BatchEnv(2, **setup)


def test_a_deck_of_other_cards_is_refused():
    with pytest.raises(ValueError, match="deck"):
        turnover_env.env(**SIX).reset(options={"decks": [list(range(6))]})
