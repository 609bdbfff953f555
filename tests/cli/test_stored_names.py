"""Stored files choose no code to run, and one name never stands for two agents in a result."""

import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from typer.testing import CliRunner

from helpers import TINY, random_record, settings
from turnover_agents.core.checkpoint_files import checkpoint_file
from turnover_agents.core.code_files import check_stored_names, code_checksum
from turnover_cli.app import app
from turnover_env import format_record, load_record
from turnover_train import Config, compare, sweep, train
from turnover_train.experiments import run_jobs, sweep_folder

CODE = """
import os
from os import mkdir
from turnover_train import PPO
from helper import RATE

class Mine(PPO): ...

class Lowest:
    def __init__(self, seed): pass
    def act(self, observations, masks): return masks.argmax(axis=1)
"""
MEASURED = TINY | {"steps": 128, "eval_every": 128, "eval_deals": 1}


@pytest.fixture(autouse=True)
def files(run):
    Path("mine.py").write_text(CODE)
    Path("helper.py").write_text("RATE = 1\n")
    Path("evil.py").write_text("open('ran', 'w').close()\n")
    yield
    assert not Path("ran").exists()
    for name in "mine", "helper", "package", "package.nets":
        sys.modules.pop(name, None)


def check_stored_code(name, folder):
    check_stored_names([name], [folder], named=[], remedy="")


def edit():
    Path("helper.py").write_text("RATE = 22\n")


def refused(done, message):
    return done.exit_code == 2 and message in " ".join(done.stderr.split())


def play(*words):
    return CliRunner().invoke(app, ["play", "--terminal", "--out", "g.txt", *words], input="quit\n")


def test_a_checksum_covers_local_imports_and_ignores_line_endings():
    before = code_checksum("mine:Mine")
    Path("mine.py").write_text(CODE, newline="\r\n")
    assert code_checksum("mine:Mine") == before and "mine" not in sys.modules
    edit()
    assert code_checksum("mine:Mine") != before


def test_only_what_the_users_own_files_define_is_trusted():
    for folder in "package", "received":
        Path(folder).mkdir()
        Path(folder, "nets.py").write_text("class Net: ...")
    Path("package/__init__.py").write_text("from .nets import Net")
    for name in "mine:Mine", "package:Net", "package.nets:Net":
        check_stored_code(name, Path("received"))
    for name in "os:mkdir", "mine:mkdir", "mine:os.mkdir", "mine:Mine.mro", "received.nets:Net":
        with pytest.raises(ValueError, match="is not imported"):
            check_stored_code(name, Path("received"))
    with pytest.raises(ValueError, match="is not imported"):
        check_stored_code("mine:Mine", Path())


@pytest.mark.parametrize(
    "stored",
    [
        'module = "os:mkdir"\nmodule_options = {path = "ran"}',
        'algorithm = "received.evil:A"',
        'eval_opponents = ["quick,module=received.evil:A"]',
        'algorithm = "imitation"\nalgorithm_options = {teacher = "received.evil:A"}',
    ],
)
def test_a_received_run_imports_nothing(run, stored):
    Path("received").mkdir()
    shutil.copy("evil.py", "received")
    Path("received/config.toml").write_text(stored)
    Path("received/run.json").write_text('{"format_version": 1, "launches": [], "agents": {}}')
    for more in [], ["--set", "steps=9"]:
        assert refused(run("train", "--out", "received", "--resume", *more), "is not imported")


def test_a_received_sweep_or_tournament_imports_nothing(run):
    assert run("tournament", "greedy", "mine:Lowest", "--deals", 2, "--out", "t").exit_code == 0
    assert run("tournament", "--out", "t", "--resume").exit_code == 0
    manifest = Path("t/tournament.json")
    manifest.write_text(manifest.read_text().replace("mine:", "t.evil:"))
    shutil.copy("evil.py", "t")
    assert refused(run("tournament", "--out", "t", "--resume"), "is not imported")
    group = {"folder": "1-a", "config": {"algorithm": "t.evil:A"}, "seeds": [0]}
    Path("t/sweep.json").write_text(json.dumps({"format_version": 1, "groups": {"a": group}}))
    assert refused(run("sweep", "--out", "t", "--resume"), "is not imported")


@pytest.mark.parametrize(
    ("place", "named", "module"),
    [
        (".", "received", "received.evil"),
        (".", "received/1-a/seed-0", "received.evil"),
        (".", "received/*/seed-*", "received.evil"),
        ("received", ".", "evil"),
        ("received", "1-a/seed-0", "evil"),
    ],
)
@pytest.mark.slow
def test_a_comparison_imports_nothing_that_came_with_its_runs(
    place, named, module, run, monkeypatch
):
    config = Config(**MEASURED, eval_opponents=["greedy"])
    train(config, seed := Path("received/1-a/seed-0"))
    sweep_folder.write_groups(Path("received"), {"a": sweep_folder.Group("1-a", config, [0])})
    for file in *seed.glob("*.json*"), seed / "config.toml":
        file.write_text(file.read_text().replace("greedy", f"{module}:A"))
    shutil.copy("evil.py", "received")
    monkeypatch.chdir(place)
    assert refused(run("compare", named, "--reference", "greedy"), "is not imported")


@pytest.mark.parametrize("name", ["evil:A", "Search,network=w.safetensors,Module=evil:net"])
def test_a_record_imports_nothing(name):
    Path("g.txt").write_text(format_record(random_record(cards=3, players=("you", name))))
    assert refused(play("--resume"), "imports nothing")


def test_a_run_resumes_with_edited_code_and_records_it(run):
    words = "train", "--out", "own", "--resume"
    assert run(*words, "smoke", *settings(algorithm="mine:Mine", steps=128)).exit_code == 0
    edit()
    done = run(*words, "--set", "steps=256")
    assert done.exit_code == 0 and "the code of 'mine:Mine' has changed" in done.stderr
    first, second = json.loads(Path("own/run.json").read_text())["launches"]
    assert (
        first["checksums"]["the code of 'mine:Mine'"]
        != second["checksums"]["the code of 'mine:Mine'"]
    )


def test_a_tournament_refuses_edited_code(run):
    words = "tournament", "--deals", 2, "--out", "t", "--resume"
    assert run(*words, "greedy", "mine:Lowest").exit_code == 0
    edit()
    assert refused(run(*words, "expert"), "the code of 'mine:Lowest' has changed")


@pytest.mark.slow
def test_a_sweep_refuses_code_that_is_edited_between_seeds(monkeypatch):
    def one_by_one(jobs, runs, inputs):
        for run, config in runs.items():
            try:
                yield {run: run_jobs.train_run(*run_jobs.job_arguments(run, config, inputs, 1))}
            except ValueError as error:
                yield {run: str(error)}
            edit()

    monkeypatch.setattr("turnover_train.experiments.sweep.run_locally", one_by_one)
    result = sweep(Config(**MEASURED, algorithm="mine:Mine"), "s", seeds=2, progress=False)
    assert "put the old file back" in result.failures[Path("s/1-config/seed-1")]
    with pytest.raises(ValueError, match="the code of 'mine:Mine' has changed"):
        sweep(None, "s", resume=True, progress=False)
    Path("helper.py").write_text("RATE = 1\n")
    assert not sweep(None, "s", resume=True, progress=False).failures


@pytest.mark.slow
def test_runs_with_other_code_or_opponents_are_never_pooled():
    config = Config(**MEASURED, algorithm="mine:Mine", eval_opponents=["w.safetensors", "greedy"])
    for seed, network in enumerate(["quick-1", "quick-2"]):
        shutil.copy(checkpoint_file(network), "w.safetensors")
        train(config, f"runs/{seed}", seed=seed)
    with pytest.warns(UserWarning, match="differ in the weights of 'w.safetensors'"):
        assert compare("runs").metrics == ["margin/greedy"]
    with pytest.raises(ValueError, match="cannot be compared"):
        compare("runs", metrics="margin/w.safetensors")
    edit()
    train(config, "runs/2", seed=2)
    assert sorted(map(len, compare("runs", metrics="margin/greedy").groups.values())) == [1, 2]
    with pytest.raises(ValueError, match="differ in the code of 'mine:Mine'"):
        compare({"mine": "runs"}, metrics="margin/greedy")


def test_a_table_game_keeps_its_network():
    assert play("quick").exit_code == 0 and load_record("g.txt").players[1] == "quick-2"
    Path("g.txt").unlink()
    shutil.copy(checkpoint_file("quick-1"), "MyNet.safetensors")
    name = "search,network=MyNet.safetensors,budget=2"
    assert play(name).exit_code == 0
    record = replace(
        random_record(cards=4), players=("you", name), checksums=load_record("g.txt").checksums
    )
    Path("g.txt").write_text(format_record(record))
    assert play("--resume").exit_code == 0 and not load_record("g.txt").takeovers
    shutil.copy(checkpoint_file("quick-2"), "MyNet.safetensors")
    assert refused(play("--resume"), "have changed")
    assert play(name, "--resume").exit_code == 0 and load_record("g.txt").takeovers
