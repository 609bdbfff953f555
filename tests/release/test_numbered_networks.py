"""A release may add a later network. What was stored with `quick` keeps the one that it had."""

import json
import shutil
from pathlib import Path

import h5py
import pytest

from helpers import settings
from turnover_agents import evaluate, load_agent
from turnover_agents.core import checkpoint_files, kinds
from turnover_agents.core.agent_record import describe_agent

# Published figures rest on these weights.
CHECKSUMS = {
    "champion-1": "83d4c0cb286f025b7158c55eebd3ad9994f20fbeda001db95fd8daa8abf54e78",
    "champion-2": "48514716afa6661e45f5c9b9f78bc53ab0a1bad95b484c5929ecfa353041a377",
    "expectimax-1": "b0abccbc129f4a673e29edc8259e1309f873d20818f256c4a391af1221ebad35",
    "expectimax-2": "bab6fd8e5c08b68fd46abf41d34ee7ed1f4b951c2a9b2b89e6c7dfc02e2f9d02",
    "quick-1": "65d73fb395309967675cab9b0de9c98eb744fc935ca3512d9cb7d55d138887a8",
    "quick-2": "780f20f3d17db4207810f40ff4db5213eee833d04b946c5b7bdb07a19bf54215",
}


@pytest.fixture
def release(tmp_path, monkeypatch, tiny_run):
    """Ships `quick-1` alone. Calling it adds `quick-10`, with other weights."""
    folder = tmp_path / "shipped"
    folder.mkdir()
    shutil.copy(checkpoint_files.checkpoint_file("quick-1"), folder)
    monkeypatch.setattr(checkpoint_files, "shipped_folder", lambda *_: folder)

    def upgrade():
        shutil.copy(tiny_run / "agent.safetensors", folder / "quick-10.safetensors")
        forget()

    forget = checkpoint_files.numbered_checkpoints.cache_clear
    forget()
    yield upgrade
    forget()


def report(run, *words):
    done = run(*words, "--json")
    assert done.exit_code == 0, done.stderr
    return json.loads(done.stdout)


def remove_key(file, key):
    content = json.loads(Path(file).read_text())
    del content[key]
    Path(file).write_text(json.dumps(content))


def test_a_numbered_network_never_changes():
    assert {
        name: describe_agent(name).weights for name in checkpoint_files.numbered_checkpoints()
    } == CHECKSUMS


def test_a_name_without_a_number_is_the_latest(release):
    shutil.copy(file := checkpoint_files.checkpoint_file("quick"), file.with_stem("quick-2"))
    release()
    assert checkpoint_files.checkpoint_file("quick").stem == "quick-10"
    assert kinds.distinct_names()[-3:] == ["quick", "quick-1", "quick-2"]


def test_results_record_which_network_played(run, release):
    result = evaluate("quick,deterministic=true", "search,network=quick,budget=1", deals=2)
    assert (result.agent_network, result.opponent_network) == ("quick-1", "quick-1")
    result = evaluate(load_agent("quick"), "greedy", deals=2)
    assert (result.agent_network, result.opponent_network) == ("quick-1", None)
    release()
    (result,) = report(run, "eval", "quick", "quick-1", "--deals", 2)["results"]
    assert (result["agent_network"], result["opponent_network"]) == ("quick-10", "quick-1")
    assert run("eval", "quick", "quick-1", "--deals", 2).stdout.endswith("quick = quick-10\n")
    assert run("data", "quick", "greedy", "--games", 1, "--out", "d.h5").exit_code == 0
    with h5py.File("d.h5") as data:
        assert list(data.attrs["networks"]) == ["quick-10", ""]


@pytest.mark.parametrize("from_release_1", [False, True])
def test_a_tournament_keeps_its_network(run, release, from_release_1):
    words = "tournament", "quick", "greedy", "--deals", 20, "--resume", "--out"
    expected = report(run, *words, "whole", "expert")
    report(run, *words, "late")
    if from_release_1:
        remove_key("late/tournament.json", "records")
    release()
    assert report(run, *words, "late", "expert") == expected
    assert expected["results"][0]["agent_network"] == "quick-1"


@pytest.mark.slow
def test_a_run_keeps_its_opponent(run, release):
    words = "exploit", "quick", *settings(), "--deals", 20, "--resume", "--out"
    report(run, *words, "before", "--steps", 200)
    shutil.copytree("before", "after")
    expected = report(run, *words, "before", "--steps", 900)["result"]
    release()
    assert report(run, *words, "after", "--steps", 900)["result"] == expected
    assert expected["opponent_network"] == "quick-1"
    assert describe_agent("before").weights == describe_agent("after").weights
