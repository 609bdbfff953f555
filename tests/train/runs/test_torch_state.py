"""Whatever global torch state the caller has, results are the same and the state is kept."""

from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest
import torch

from helpers import SIX, TINY, positions, weights
from turnover_agents import load_agent
from turnover_train import Config, train
from twin_envs import play_twins

pytestmark = pytest.mark.slow

CONFIG = Config(**TINY | {"steps": 256, "eval_every": 256, "eval_deals": 1, "pool_share": 0.5})


@contextmanager
def setting(change, value, default):
    change(value)
    try:
        yield
    finally:
        change(default)


STATES = {
    "autocast": partial(torch.autocast, "cpu", torch.bfloat16),
    "no_grad": torch.no_grad,
    "inference_mode": torch.inference_mode,
    "float64": partial(setting, torch.set_default_dtype, torch.float64, torch.float32),
    "bfloat16": partial(setting, torch.set_default_dtype, torch.bfloat16, torch.float32),
    "default device": partial(setting, torch.set_default_device, "meta", None),
    "matmul precision": partial(setting, torch.set_float32_matmul_precision, "medium", "highest"),
    "deterministic": partial(setting, torch.use_deterministic_algorithms, True, False),
    "anomalies": partial(setting, torch.set_anomaly_enabled, True, False),
    "no mkldnn": partial(setting, partial(setattr, torch.backends.mkldnn, "enabled"), False, True),
    "seed": partial(setting, torch.manual_seed, 123, 0),
}


def global_state():
    return [
        torch.is_autocast_enabled("cpu"), torch.is_grad_enabled(), torch.get_default_dtype(),
        torch.is_inference_mode_enabled(), torch.get_default_device(), torch.get_num_threads(),
        torch.get_float32_matmul_precision(), torch.backends.mkldnn.enabled,
        torch.get_rng_state().numpy().tobytes(),
    ]  # fmt: skip


def results(folder):
    train(CONFIG, folder)
    seen, masks = positions(2, 40)
    champion = load_agent("champion")
    search = load_agent("search,budget=4", seed=0)
    return [
        champion.probabilities(seen, masks),
        champion.expected_margin(seen),
        search.act(seen[::9], masks[::9]),
        *(tensor.numpy() for tensor in weights(folder).values()),
    ]


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    return results(tmp_path_factory.mktemp("plain"))


@pytest.mark.parametrize("name", STATES)
def test_the_callers_state_changes_nothing_and_is_kept(name, expected, tmp_path):
    with STATES[name]():
        before = global_state()
        found = results(tmp_path)
        play_twins(8, 40, reward="stake", stake=0.3, illegal="forfeit", target=5, **SIX)
        assert global_state() == before
    for pair in zip(found, expected, strict=True):
        np.testing.assert_array_equal(*pair, strict=True)


def test_a_callback_that_changes_the_state_changes_nothing(tiny_run, tmp_path):
    def meddle(progress):
        torch.set_grad_enabled(False)
        torch.manual_seed(progress.step)

    train(Config(**TINY), tmp_path, callback=meddle)
    torch.testing.assert_close(weights(tmp_path), weights(tiny_run), rtol=0, atol=0)


def test_the_features_themselves_are_exact_under_autocast():
    features = load_agent("quick").network.features
    seen = torch.from_numpy(positions()[0])
    with torch.autocast("cpu", torch.bfloat16):
        found = features(seen)
    torch.testing.assert_close(found, features(seen), rtol=0, atol=0)
