import os
import random
import secrets
import signal
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from helpers import TINY
from turnover_agents import load_agent
from turnover_agents.networks import checkpoint
from turnover_cli.app import app
from turnover_train import Config, train

torch.set_num_threads(1)
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # onnxruntime reads this as it is imported
# A shell's background job ignores Ctrl-C, which the tests of interruptions send.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Deals and agents that get no seed ask the operating system for one, through these two names.
_entropy = random.Random()
secrets.randbits = np.random.bit_generator.randbits = _entropy.getrandbits


def pytest_runtest_setup(item):
    """Gives each test the same random numbers in every run, whichever tests came before it."""
    _entropy.seed(item.nodeid)
    torch.manual_seed(_entropy.getrandbits(63))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def tiny_run(tmp_path_factory):
    """A finished run, for tests that only read it."""
    run = tmp_path_factory.mktemp("runs") / "tiny"
    train(Config(**TINY), run)
    return run


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a command in this process, in an empty working directory."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    return lambda *words: CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


@pytest.fixture(scope="session")
def head_network(tmp_path_factory):
    """A checkpoint of `quick-1` with a random outcome head that counts as trained."""
    quick = load_agent("quick-1").network
    with torch.random.fork_rng():
        torch.manual_seed(0)
        network = checkpoint.new_network(replace(quick.config, predicts_outcome=True))
    network.load_state_dict(quick.state_dict(), strict=False)
    network.trained_heads = "margin", "outcome"
    path = tmp_path_factory.mktemp("networks") / "head.safetensors"
    checkpoint.save(path, network, {})
    return path
