import copy

import numpy as np
import pytest
from pettingzoo.test import render_test

import turnover_env
from helpers import SIX, play_randomly


@pytest.fixture(autouse=True)
def no_screen(monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")


def test_pettingzoos_render_test_passes():
    render_test(turnover_env.env)


@pytest.mark.parametrize("setup", [{}, SIX])
def test_every_card_changes_the_picture_but_not_its_shape(setup, rng):
    env = turnover_env.env(episode="round", render_mode="rgb_array", **setup)
    env.reset(seed=0)
    pictures = [env.render()]
    while play_randomly(env, rng, 1):
        pictures.append(env.render())
    assert {(picture.shape[2], picture.dtype) for picture in pictures} == {(3, np.dtype("uint8"))}
    assert len({picture.shape for picture in pictures}) == 1
    assert len({picture.tobytes() for picture in pictures}) == len(pictures)


def test_a_players_picture_does_not_depend_on_hidden_cards():
    deck = list(range(52))
    other = [deck[49], *deck[23:0:-1], *deck[24:49], deck[0], *deck[50:]]
    seen = []
    for cards in (deck, other):
        env = turnover_env.env(render_mode="rgb_array")
        env.reset(options={"dealer": 1, "decks": [cards]})
        seen.append([env.render(view) for view in ("player_0", "player_1", "all")])
    assert [np.array_equal(a, b) for a, b in zip(*seen, strict=True)] == [True, False, False]


def test_without_a_screen_a_human_is_shown_text_at_each_step(capsys, rng):
    env = turnover_env.env(render_mode="human")
    env.reset(seed=0)
    opening = capsys.readouterr().out
    play_randomly(env, rng, 1)
    assert "??" in opening and capsys.readouterr().out not in ("", opening)
    assert copy.deepcopy(env).render() is None
    env.close()
