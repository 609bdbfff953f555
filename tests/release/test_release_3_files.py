"""What release 3 stored opens, resumes and gives the same answers, under every rule set."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from stored_files import (
    assert_holds,
    assert_same_data,
    assert_same_metrics_after_resuming,
    assert_same_steps,
    output,
)
from turnover_agents import TextAgent, evaluate, load_agent, save_agent
from turnover_agents.core.agent_record import describe_agent
from turnover_agents.text.call_log import read_calls
from turnover_cli.app import app
from turnover_cli.table.opponents import recorded_agent
from turnover_env import format_record, load_record, upgrade_observations
from turnover_env.records.position_text import parse_position
from turnover_train import sweep

pytestmark = pytest.mark.filterwarnings("ignore:.* was trained on")
STORED = Path(__file__).parent / "3"
OUTPUTS = json.loads((STORED / "outputs.json").read_text())
ANSWERS = dict(np.load(STORED / "answers.npz"))
RULES = {
    "standard": {},
    "hand": {"follow": "hand"},
    "none": {"trump": "none"},
    "both": {"follow": "hand", "trump": "none"},
}
RUNS = sorted(folder.name for folder in STORED.glob("*-run"))
NAMES = {
    "champion": "champion-2",
    "expectimax": "expectimax-1",
    "module-run": "module-run,module=release_3:Net",
    "encoder-run": "encoder-run,module=release_3:Encoded",
}


@pytest.fixture(autouse=True)
def copy(run):
    shutil.copytree(STORED, Path(), dirs_exist_ok=True)
    yield
    sys.modules.pop("release_3", None)


def assert_answers(label, name):
    """Release 3 told the agent the rules. Here it has only the observations."""
    keys = [key for key in ANSWERS if key.startswith(f"{label}/")]
    assert keys
    for rules in dict.fromkeys(key.split("/")[1] for key in keys):
        agent, masks = load_agent(name, seed=0), ANSWERS[f"{rules}/masks"]
        seen = upgrade_observations(ANSWERS[f"{rules}/observations"], **RULES[rules])
        for key in (key for key in keys if f"/{rules}/" in key):
            question = key.split("/")[2]
            arguments = [seen, masks] if question in ("probabilities", "action_values") else [seen]
            found = getattr(agent, question)(*arguments)
            np.testing.assert_allclose(found, ANSWERS[key], atol=5e-3, err_msg=key)


@pytest.mark.parametrize("label", [*RUNS, "champion", "expectimax", "expert", "greedy"])
def test_an_agent_gives_the_same_answers(label):
    assert_answers(label, NAMES.get(label, label))


def test_a_module_keeps_its_layout_when_it_is_saved_again():
    assert_answers("module-run", "copy.safetensors,module=release_3:Net")
    save_agent(load_agent(NAMES["encoder-run"]), "again.safetensors")
    assert_answers("encoder-run", "again.safetensors,module=release_3:Encoded")


@pytest.mark.parametrize("name", RUNS)
@pytest.mark.slow
def test_a_stopped_run_resumes_to_the_same_end(name):
    if assert_same_metrics_after_resuming(name):
        assert_answers(f"{name}-finished", NAMES.get(name, name))


def test_records_open_and_table_games_go_on():
    record = load_record("record.txt")
    rounds = [[list(played.deck), list(played.cards)] for played in record.rounds]
    assert rounds == json.loads(Path("record.json").read_text())
    assert format_record(record) == Path("record.txt").read_text("utf-8")
    for file, agent in ("table-game.txt", "champion-2"), ("rules-game.txt", "expert"):
        game = load_record(file)
        assert recorded_agent(game, 1) == agent
        words = ["play", "--terminal", "--out", file, "--resume"]
        assert CliRunner().invoke(app, words, input="quit\n").exit_code == 0
        assert load_record(file) == game


def test_a_position_keeps_its_rules():
    plain, _ = parse_position(Path("position.txt").read_text())
    seen, setup = parse_position(Path("rules-position.txt").read_text())
    assert setup.stated() == RULES["both"]
    assert np.array_equal(seen, upgrade_observations(plain, **RULES["both"]))


def test_a_snapshot_plays_on_the_same():
    assert_same_steps(**RULES["both"])


def test_the_data_command_writes_the_same_file(run):
    assert_same_data(run, OUTPUTS["data"]["words"])


def test_a_call_log_opens_whole_and_takes_new_calls():
    log = Path("calls.jsonl")
    stored, old = [json.loads(line) for line in log.read_text().splitlines()], read_calls(log)
    assert [(c.prompt, c.reply.text, c.card, c.prompt_version) for c in old] == [
        (line["prompt"], line["reply"], line["card"], 1) for line in stored
    ]

    def model(prompt):
        return prompt.split("legal cards are ")[1][:2]

    with pytest.warns(UserWarning, match="8 replies .* are to version 1 of the prompt"):
        agent = TextAgent(model, log=log, resume=True, settings={"model": "first"})
    found = evaluate(agent, "greedy", deals=2, **OUTPUTS["calls"]["game"])
    assert_holds(found.to_dict(), OUTPUTS["calls"]["json"])
    assert read_calls(log)[:8] == old and len(read_calls(log)) == 16


def resumed(run, folder, *entrants):
    return output(run, f"tournament {' '.join(entrants)} --out {folder} --resume --json")


def without_networks(report):
    """Release 3 named none for a mixture."""
    results = [{k: v for k, v in r.items() if "network" not in k} for r in report["results"]]
    return report | {"results": results}


def test_a_tournament_resumes_and_takes_an_entrant(run):
    assert_holds(resumed(run, "tournament"), without_networks(OUTPUTS["tournament"]["json"]))
    assert len(resumed(run, "tournament", "random")["ratings"]) == 6


def test_a_tournament_keeps_the_networks_that_names_meant(run):
    found = resumed(run, "search-tournament", "greedy")
    networks = [result["agent_network"] for result in found["results"][:2]]
    assert networks == ["expectimax-1", "champion-2+expectimax-1"]
    assert describe_agent("expectimax").network != "expectimax-1"


def test_nash_goes_on_playing_for_wins_in_a_tournament(run):
    old = OUTPUTS["nash"]["json"]
    shutil.rmtree("nash-tournament/pairings")
    for _ in range(2):  # from release 3's manifest, and from the one that replaces it
        found = resumed(run, "nash-tournament")
        assert_holds(found, old)
        assert found["results"][0]["agent_nash_reward"] == "win"


@pytest.mark.slow
def test_a_sweep_takes_a_seed():
    config = "sweep/1-small/seed-0/config.toml"
    result = sweep({"small": config}, "sweep", seeds=3, resume=True, progress=False)
    assert len(result.groups["small"]) == 3


@pytest.mark.parametrize(
    "name", sorted(OUTPUTS.keys() - {"calls", "data", "export", "nash", "searchers", "tournament"})
)
@pytest.mark.slow
def test_each_json_output_has_the_same_fields_and_figures(run, name):
    found, old = output(run, OUTPUTS[name]["words"]), OUTPUTS[name]["json"]
    for point in old.get("curve", ()):
        point.pop("cpu_seconds", None)
    if name == "analyze-record":
        # A review values every legal card, unlike release 3. So it may find more mistakes, and
        # only its fields are the same.
        found["worst"] = found["worst"][: len(old["worst"])]
    assert_holds(found, old, values=name != "analyze-record")
