import numpy as np
import pytest
import torch

from helpers import TINY
from turnover_train import Config, train

torch.set_num_threads(1)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def tiny_run(tmp_path_factory):
    """A finished run, for tests that only read it."""
    run = tmp_path_factory.mktemp("runs") / "tiny"
    train(Config(**TINY), run)
    return run
