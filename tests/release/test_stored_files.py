"""What release 1 stored opens, resumes and gives the same answers."""

import json
import shutil
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

from helpers import metrics
from turnover_agents import load_agent
from turnover_env import BatchEnv, format_record, load_record
from turnover_train import train

STORED = Path(__file__).parent / "1"
OUTPUTS = json.loads((STORED / "outputs.json").read_text())
MODULES = {"pool-run": "", "module-run": "release_net:Net"}
# A later release may correct an interval. The tests of coverage judge those.
INTERVALS = "_ci", "_low", "_high", "log_likelihood_ratio"


@pytest.fixture(autouse=True)
def copy(tmp_path, monkeypatch):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


def assert_answers(label, name, **options):
    """The tolerance allows for the rounding of another CPU or torch build."""
    agent, answers = load_agent(name, **options), np.load("answers.npz")
    policy = agent.probabilities(answers["observations"], answers["masks"])
    assert policy == pytest.approx(answers[f"{label}/policy"], abs=1e-3)
    margin = agent.expected_margin(answers["observations"])
    assert margin == pytest.approx(answers[f"{label}/margin"], abs=5e-3)


def assert_holds(new, old, *, values=True):
    """`new` has every field of the JSON value `old`, with the same type and value."""
    assert type(new) is type(old)
    if isinstance(old, dict):
        for key in old:
            assert_holds(new[key], old[key], values=values and not key.endswith(INTERVALS))
    elif isinstance(old, list):
        for pair in zip(new, old, strict=True):
            assert_holds(*pair, values=values)
    elif values:
        assert new == pytest.approx(old)


def output(run, words):
    done = run(*words.split())
    assert done.exit_code == 0, done.stderr
    return json.loads(done.stdout)


def test_the_champion_gives_the_same_answers():
    assert_answers("champion", "champion-1")


@pytest.mark.parametrize(("name", "module"), MODULES.items())
def test_a_stopped_run_plays_and_resumes_to_the_same_end(name, module):
    for file in Path(name).rglob("*.safetensors"):
        assert_answers(name, file, module=module)
    before = metrics(Path(name))
    train(None, name, resume=True)
    assert_answers(f"{name}/finished", name, module=module)
    rows = metrics(Path(name))
    assert rows[: len(before)] == before
    expected = map(json.loads, Path(f"{name}-finished.jsonl").read_text().splitlines())
    for row, old in zip(rows, expected, strict=True):
        assert row.keys() >= old.keys()
        for tag in (tag for tag in old if tag.startswith(("step", "loss/", "ppo/", "schedule/"))):
            assert row[tag] == pytest.approx(old[tag], abs=2e-3), tag


def test_a_record_opens_and_is_written_back_the_same():
    record = load_record("record.txt")
    rounds = [[list(played.deck), list(played.cards)] for played in record.rounds]
    assert rounds == json.loads(Path("record.json").read_text()) and record.is_over
    assert format_record(record) == Path("record.txt").read_text("utf-8")


def test_a_snapshot_plays_on_the_same():
    env, steps = BatchEnv(4, target=20, reward="tricks"), dict(np.load("snapshot-steps.npz"))
    env.restore(np.load("snapshot.npz"))
    for index, cards in enumerate(steps.pop("cards")):
        found = {**vars(env.step(cards)), "state": env.state()}
        for name, expected in steps.items():
            np.testing.assert_array_equal(found[name], expected[index], name, strict=True)


def test_a_tournament_resumes_and_takes_a_late_entry(run):
    old = OUTPUTS["tournament"]["json"]
    pairings = {file: file.stat().st_mtime_ns for file in Path("tournament/pairings").iterdir()}
    assert_holds(output(run, "tournament --out tournament --resume --json"), old)
    more = output(run, "tournament random greedy expert quick --out tournament --resume --json")
    kept = [each for each in more["results"] if "quick" not in (each["agent"], each["opponent"])]
    assert_holds(kept, old["results"])
    assert {file: file.stat().st_mtime_ns for file in pairings} == pairings


def test_the_data_command_writes_the_same_file(run):
    Path("data.h5").rename("old.h5")
    assert run(*OUTPUTS["data"]["words"].split()).exit_code == 0
    with h5py.File("old.h5") as old, h5py.File("data.h5") as new:
        for name, value in old.attrs.items():
            assert np.array_equal(new.attrs[name], value), name
        for name, column in old.items():
            np.testing.assert_array_equal(new[name][:], column[:], name, strict=True)


@pytest.mark.parametrize("name", [name for name in OUTPUTS if OUTPUTS[name]["json"]])
def test_each_json_output_has_the_same_fields_and_figures(run, name):
    shutil.rmtree("tournament")
    found = output(run, OUTPUTS[name]["words"])
    # The exploiter's figures depend on the clock, and on training defaults that may be tuned.
    assert_holds(found, OUTPUTS[name]["json"], values=name != "exploit")
