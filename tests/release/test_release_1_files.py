"""What release 1 stored opens, resumes and gives the same answers."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from stored_files import (
    assert_answers,
    assert_holds,
    assert_same_data,
    assert_same_steps,
    assert_same_training,
    output,
)
from turnover_agents import load_agent
from turnover_env import format_record, load_record

STORED = Path(__file__).parent / "1"
OUTPUTS = json.loads((STORED / "outputs.json").read_text())
MODULES = {"pool-run": "", "module-run": "release_net:Net"}


@pytest.fixture(autouse=True)
def copy(tmp_path, monkeypatch):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


def test_the_champion_gives_the_same_answers():
    assert load_agent("champion-1").network.trained_heads == ("margin", "outcome")
    assert_answers("champion", "champion-1")


@pytest.mark.parametrize(("name", "module"), MODULES.items())
@pytest.mark.slow
def test_a_stopped_run_plays_and_resumes_to_the_same_end(name, module):
    for file in Path(name).rglob("*.safetensors"):
        assert_answers(name, file, module=module)
    assert_same_training(name, name, module=module)


def test_a_record_opens_and_is_written_back_the_same():
    record = load_record("record.txt")
    rounds = [[list(played.deck), list(played.cards)] for played in record.rounds]
    assert rounds == json.loads(Path("record.json").read_text()) and record.is_over
    assert (
        format_record(record).split("\n")[1:]
        == Path("record.txt").read_text("utf-8").split("\n")[1:]
    )


def test_a_snapshot_plays_on_the_same():
    assert_same_steps()


def test_a_tournament_resumes_and_takes_a_late_entry(run):
    old = OUTPUTS["tournament"]["json"]
    pairings = {file: file.stat().st_mtime_ns for file in Path("tournament/pairings").iterdir()}
    assert_holds(output(run, "tournament --out tournament --resume --json"), old)
    more = output(run, "tournament random greedy expert quick --out tournament --resume --json")
    kept = [each for each in more["results"] if "quick" not in (each["agent"], each["opponent"])]
    assert_holds(kept, old["results"])
    assert {file: file.stat().st_mtime_ns for file in pairings} == pairings


def test_the_data_command_writes_the_same_file(run):
    assert_same_data(run, OUTPUTS["data"]["words"])


@pytest.mark.parametrize("name", [name for name in OUTPUTS if OUTPUTS[name]["json"]])
@pytest.mark.slow
def test_each_json_output_has_the_same_fields_and_figures(run, name):
    shutil.rmtree("tournament")
    found = output(run, OUTPUTS[name]["words"])
    if name == "compare":
        # Groups have shorter names than in release 1, so they are matched by their order.
        old_names = dict(zip(found["groups"], OUTPUTS[name]["json"]["groups"], strict=True))
        found["groups"] = {old_names[group]: runs for group, runs in found["groups"].items()}
        for result in found["results"]:
            result["group"] = old_names[result["group"]]
    # The exploiter's figures depend on the clock, and on training defaults that may be tuned.
    assert_holds(found, OUTPUTS[name]["json"], values=name != "exploit")
