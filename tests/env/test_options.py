"""One record of options serves every env."""

import inspect
from dataclasses import asdict

import pytest

from turnover_env import BatchEnv, TorchBatchEnv, env
from turnover_env.options import GameOptions
from turnover_train import Config


@pytest.mark.parametrize("make", [env, BatchEnv, TorchBatchEnv])
def test_a_signature_shows_every_option_with_its_default(make):
    shown = {name: each.default for name, each in inspect.signature(make).parameters.items()}
    assert shown.items() >= asdict(GameOptions()).items()


def test_a_misspelt_option_is_refused():
    with pytest.raises(TypeError, match="rewrad"):
        BatchEnv(1, rewrad="tricks")


def test_the_config_has_the_options_with_its_own_defaults():
    assert Config(target=9).game == GameOptions(episode="round", reward="tricks", target=9)
