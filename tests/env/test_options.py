"""One record of options serves every env."""

import inspect
from dataclasses import fields

import pytest

from turnover_env import BatchEnv, GameOptions, TorchBatchEnv, env
from turnover_train import Config, load_config


@pytest.mark.parametrize("make", [env, BatchEnv, TorchBatchEnv])
def test_a_signature_shows_every_option_with_its_default(make):
    shown = {name: each.default for name, each in inspect.signature(make).parameters.items()}
    assert shown.items() >= {option.name: option.default for option in fields(GameOptions)}.items()


def test_a_misspelt_option_is_refused():
    with pytest.raises(TypeError, match="rewrad"):
        BatchEnv(1, rewrad="tricks")


def test_the_config_has_the_options_with_its_own_defaults():
    assert Config(target=9).game == GameOptions(episode="round", reward="tricks", target=9)


@pytest.mark.parametrize(
    ("given", "layout"),
    [
        ({"hand_cards": 12}, (7, 12)),
        ({"piles": 13}, (13, 0)),
        ({"suits": 2, "ranks": 3, "piles": 1}, (1, 1)),
        ({"suits": 4, "ranks": 2, "hand_cards": 2}, (1, 2)),
    ],
)
def test_piles_and_hand_cards_are_worked_out_from_each_other(given, layout):
    configs = Config(**given), load_config("quick", **given), load_config(Config(), **given)
    for options in BatchEnv(1, **given).options, *(config.game for config in configs):
        assert (options.piles, options.hand_cards) == layout


def test_a_layout_that_cannot_be_completed_is_refused_with_those_that_can():
    for make in GameOptions, Config:
        with pytest.raises(
            ValueError, match="hand_cards must be one of 0, 2, 4, 6, 8, 10, 12, not 3"
        ):
            make(hand_cards=3)
