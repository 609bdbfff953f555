"""What release 2 stored opens, resumes and gives the same answers."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from helpers import metrics
from stored_files import (
    assert_answers,
    assert_holds,
    assert_same_data,
    assert_same_steps,
    assert_same_training,
    output,
)
from turnover_agents import load_agent
from turnover_agents.core.agent_record import describe_agent
from turnover_cli.app import app
from turnover_cli.table.opponents import recorded_agent
from turnover_env import format_record, load_record
from turnover_train import sweep, train

STORED = Path(__file__).parent / "2"
OUTPUTS = json.loads((STORED / "outputs.json").read_text())
BOTH = "margin", "outcome"
HEADS = {
    "champion": BOTH, "pool-run": BOTH, "module-run": ("margin",), "own-run": ("margin",),
    "dmc-run": ("margin",), "policy-run": (), "nfsp-run": (), "imitation-run": (), "untrained": (),
}  # fmt: skip
NAMES = {
    "champion": "champion-2",
    "untrained": "untrained.safetensors",
    "module-run": "module-run,module=release_2:Net",
}


@pytest.fixture(autouse=True)
def copy(run):
    shutil.copytree(STORED, Path(), dirs_exist_ok=True)
    yield
    sys.modules.pop("release_2", None)


@pytest.mark.parametrize(("label", "heads"), HEADS.items())
def test_a_checkpoint_gives_the_same_answers_from_its_trained_heads(label, heads):
    name = NAMES.get(label, label)
    assert describe_agent(name).trained_heads == heads
    assert_answers(label, name)
    if not heads:
        with pytest.raises(ValueError, match="margin head"):
            load_agent(name).expected_margin(np.load("answers.npz")["observations"])


def test_a_saved_copy_keeps_its_margin_head():
    assert "margin" in describe_agent("copy.safetensors").trained_heads
    assert_answers("pool-run", "copy.safetensors")


@pytest.mark.parametrize("name", ["pool-run", "module-run", "own-run", "policy-run", "dmc-run"])
@pytest.mark.slow
def test_a_stopped_run_resumes_to_the_same_end(name):
    assert_same_training(name, NAMES.get(name, name))


@pytest.mark.parametrize("name", ["nfsp-run", "imitation-run"])
@pytest.mark.slow
def test_a_run_of_a_corrected_algorithm_goes_on(name):
    before = metrics(Path(name))
    config = train(None, name, resume=True)
    rows = metrics(Path(name))
    assert rows[: len(before)] == before and rows[-1]["step"] >= config.steps > before[-1]["step"]
    assert "margin" in describe_agent(name).trained_heads


def test_records_open_and_a_table_game_keeps_its_champion():
    record = load_record("record.txt")
    rounds = [[list(played.deck), list(played.cards)] for played in record.rounds]
    assert rounds == json.loads(Path("record.json").read_text())
    assert record.takeovers and record.seed == 7
    assert (
        format_record(record).splitlines()[1:]
        == Path("record.txt").read_text("utf-8").splitlines()[1:]
    )
    game = load_record("table-game.txt")
    assert recorded_agent(game, 1) == "champion-2"
    words = ["play", "--terminal", "--out", "table-game.txt", "--resume"]
    assert CliRunner().invoke(app, words, input="quit\n").exit_code == 0
    assert load_record("table-game.txt") == game


def test_a_snapshot_plays_on_the_same():
    assert_same_steps()


def test_the_data_command_writes_the_same_file(run):
    assert_same_data(run, OUTPUTS["data"]["words"])


@pytest.mark.slow
def test_a_tournament_resumes_and_a_sweep_takes_a_seed(run):
    old = OUTPUTS["tournament"]["json"]
    assert_holds(output(run, "tournament --out tournament --resume --json"), old)
    assert len(output(run, "tournament random --out tournament --resume --json")["ratings"]) == 6
    config = "sweep/1-small/seed-0/config.toml"
    result = sweep({"small": config}, "sweep", seeds=3, resume=True, progress=False)
    assert len(result.groups["small"]) == 3


@pytest.mark.parametrize("name", ["eval", "compare", "analyze-position", "analyze-record"])
def test_each_json_output_has_the_same_fields_and_figures(run, name):
    found, old = output(run, OUTPUTS[name]["words"]), OUTPUTS[name]["json"]
    if name == "analyze-record":  # its losses were corrected, and with them the worst plays
        found, old = ({**each, "worst": []} for each in (found, old))
    assert_holds(found, old, values=name != "analyze-record")
