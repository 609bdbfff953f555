"""A comparison pools and subtracts only runs of one method, one game and the same inputs."""

import shutil
from pathlib import Path

import h5py
import pytest

from helpers import SIX, TINY
from turnover_train import Config, compare, load_config, train

pytestmark = pytest.mark.slow

MEASURED = TINY | {"steps": 1, "eval_every": 1, "eval_deals": 1, "eval_opponents": ["greedy"]}


def test_runs_on_a_relabelled_file_are_not_pooled(run):
    assert run("data", "expert", "greedy", "--games", 2, "--out", "d.h5").exit_code == 0
    config = Config(**MEASURED, algorithm="imitation", algorithm_options={"data": "d.h5"})
    for seed in 0, 1:
        train(config, f"runs/{seed}", seed=seed)
    assert len(compare("runs").groups) == 1
    with h5py.File("d.h5", "r+") as file:
        file["actions"][:] = file["action_masks"][:].argmax(axis=1)
    train(config, "runs/2", seed=2)
    assert sorted(map(len, compare("runs").groups.values())) == [1, 2]
    with pytest.raises(ValueError, match="differ in the bytes of"):
        compare({"all": "runs"})


@pytest.mark.parametrize(
    ("first", "second", "metric", "key"),
    [
        ({}, {"trump": "none"}, "margin/greedy", "trump"),
        ({"target": 5}, {"target": 9}, "match_share/greedy", "target"),
    ],
)
def test_different_games_are_neither_subtracted_nor_pooled(first, second, metric, key, run):
    for name, game in ("a", first), ("b", second):
        train(Config(**MEASURED, episode="match", **game), name, seed=ord(name))
    assert len(compare({"a": "a", "b": "b"}, metrics=metric).results) == 2
    with pytest.raises(ValueError, match=f"different {key}, so they cannot be subtracted"):
        compare({"a": "a", "b": "b"}, metrics=metric, baseline="a")
    with pytest.raises(ValueError, match=f"different {key}, so they cannot both be in group"):
        compare({"both": ["a", "b"]}, metrics=metric)


def test_runs_are_found_at_any_depth(run):
    folders = ["runs/a", "runs/b", "runs/tuesday/c", "runs/tuesday/late/d"]
    for seed, folder in enumerate(folders):
        train(Config(**MEASURED), folder, seed=seed)
    Path("runs/tuesday/loop").symlink_to(Path("runs").absolute())
    shutil.copytree("runs/a", "runs/.trash/a")
    assert compare("runs").groups == {"all": list(map(Path, folders))}


def test_a_stored_config_names_its_networks_by_number_and_the_same_call_resumes(run):
    keys = {
        "start_from": "quick",
        "opponents": {"search,budget=1": 0.1, "0.5*quick+0.5*greedy": 0.3},
    }
    config = load_config("imitation", **TINY | SIX | keys | {"steps": 1})
    with pytest.warns(UserWarning, match="was trained on"):
        for steps in 1, 200:
            train(config, "run", resume=True, steps=steps)
    stored = load_config("run/config.toml")
    assert (stored.start_from, stored.algorithm_options["teacher"]) == ("quick-2", "champion-2")
    assert list(stored.opponents) == [
        "search,budget=1,network=expectimax-2",
        "0.5*quick-2+0.5*greedy",
    ]
