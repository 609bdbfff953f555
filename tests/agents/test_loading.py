import shutil
import sys

import numpy as np
import pytest

from helpers import positions
from turnover_agents import load_agent

FACTORIES = """
class Echo:
    def __init__(self, seed, **options):
        self.given = {"seed": seed, **options}
    def act(self, observations, masks):
        return masks.argmax(axis=1)
def plain(seed):
    return Echo(seed)
def nothing(seed):
    return 3
"""


@pytest.fixture
def user_module(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(FACTORIES)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    sys.modules.pop("mine", None)


def test_a_factory_in_the_working_directory_gets_typed_options(user_module):
    agent = load_agent("mine:Echo,n=1_000,rate=3e-4,on=true,off=False,who=me,sizes=[1, 2]", seed=5)
    assert agent.given == {
        "seed": 5, "n": 1000, "rate": 3e-4, "on": True, "off": False, "who": "me", "sizes": [1, 2],
    }  # fmt: skip


def test_deterministic_reaches_only_factories_that_take_it(user_module):
    assert load_agent("mine:Echo", seed=1, deterministic=True).given["deterministic"] is True
    assert load_agent("mine:plain", seed=1, deterministic=True).given == {"seed": 1}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("gredy", "unknown agent 'gredy' .did you mean 'greedy'"),
        ("", "unknown agent"),
        ("runs/none", "no checkpoint or run folder at runs/none"),
        (".", "not a run folder"),
        ("greedy,budget=3", "budget"),
        ("quick,budget=3", "budget"),
        ("quick,deterministic=maybe", "deterministic"),
        ("random,seed=-1", "seed"),
        ("absent:make", "cannot import 'absent'"),
        ("mine:absent", "no function or class 'absent'"),
        ("mine:plain,depth=2", "depth"),
        ("mine:nothing", "no act"),
    ],
)
def test_a_bad_name_is_explained(user_module, name, message):
    with pytest.raises(ValueError, match=message):
        load_agent(name)


def test_a_run_folder_and_its_files_name_the_same_agent(tiny_run, tmp_path):
    odd = shutil.copytree(tiny_run, tmp_path / "été 1,lr=3")
    observations, masks = positions(4)
    likeliest = load_agent(tiny_run).probabilities(observations, masks).argmax(axis=1)
    for agent in (
        load_agent(tiny_run / "agent.safetensors", deterministic=True),
        load_agent(max(tiny_run.glob("checkpoints/*")), deterministic=True),
        load_agent(f"{odd},deterministic=true"),
    ):
        assert np.array_equal(agent.act(observations, masks), likeliest)
    assert not np.array_equal(load_agent(odd, seed=0).act(observations, masks), likeliest)
