import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
import typer

import turnover_env
from helpers import (
    QUICK_JUDGE,
    SIX,
    TINY,
    contents,
    metrics,
    needs_any_file_name,
    random_record,
    settings,
    shell_words,
)
from turnover_agents import evaluate
from turnover_cli.app import app
from turnover_cli.output.paths import output_folder
from turnover_train import Config, load_config, train

# For each command that has --json: the arguments of a quick call, and the JSON file that it saves.
JSON_CALLS = {
    "eval": (["greedy", "random", "--deals", 2], None),
    "grade": (["greedy", "--positions", 5], None),
    "tournament": (["greedy", "random", "--deals", 2, "--out", "out"], "out/results.json"),
    "analyze": (["game.txt", "--agent", QUICK_JUDGE], None),
    "exploit": (["greedy", "--out", "out", *settings(report_deals=2)], "out/exploit.json"),
    "exploitability": (["greedy"], None),
    "compare": (["run", "--metric", "ppo/kl", "--out", "out"], "out/compare.json"),
}


@pytest.mark.parametrize(
    "words", ["--help", "train --help", "eval greedy random --deals 2", "train smoke --set lr=1"]
)
@pytest.mark.slow
def test_torch_is_loaded_only_when_needed(words):
    code = (
        "import atexit, sys; atexit.register(lambda: print('torch' in sys.modules));"
        "from turnover_cli.main import main; main()"
    )
    done = subprocess.run(
        [sys.executable, "-c", code, *words.split()], capture_output=True, text=True
    )
    assert done.stdout.splitlines()[-1] == "False"


def test_eval_prints_one_json_object_about_the_baselines(run):
    first, second = (run("eval", "quick", "--deals", 20, "--seed", 3, "--json") for _ in range(2))
    assert first.stdout == second.stdout
    results = json.loads(first.stdout)["results"]
    assert [result["opponent"] for result in results] == ["random", "greedy", "expert"]
    expected = evaluate("quick", "greedy", deals=20, seed=3)
    assert results[1].items() >= {
        "deals": 20, "share": expected.share, "margin": expected.margin,
        "share_ci": list(expected.share_ci), "margin_ci": list(expected.margin_ci),
    }.items()  # fmt: skip


def test_every_command_with_json_is_checked_for_its_version():
    commands = typer.main.get_command(app).commands
    with_json = {
        name
        for name, command in commands.items()
        if any("--json" in parameter.opts for parameter in command.params)
    }
    assert with_json == JSON_CALLS.keys()


@pytest.mark.parametrize("command", JSON_CALLS)
def test_printed_and_saved_json_names_the_version(run, tiny_run, monkeypatch, command):
    monkeypatch.setattr(turnover_env, "__version__", "9.8.7")
    shutil.copytree(tiny_run, "run")
    Path("game.txt").write_text(turnover_env.format_record(random_record(cards=4)))
    arguments, saved_file = JSON_CALLS[command]
    report = json.loads(run(command, *arguments, "--json").stdout)
    assert report["turnover_version"] == "9.8.7" and report["format_version"] == 1
    if saved_file:
        assert json.loads(Path(saved_file).read_text()) == report


def test_a_talkative_agent_does_not_spoil_the_json(run, tmp_path):
    (tmp_path / "chatty.py").write_text(
        "from turnover_agents import load_agent\n"
        "def make(seed, style):\n    print(style)\n    return load_agent('greedy')\n"
    )
    name = "chatty:make,style=[bold]"
    assert json.loads(run("eval", name, "greedy", "--deals", 2, "--json").stdout)["agent"] == name
    assert name in run("eval", "greedy", name, "--deals", 2).stdout


@pytest.mark.parametrize("episode", ["round", "match"])
def test_the_table_shows_the_figures(run, episode):
    result = evaluate("greedy", "random", deals=10, episode=episode)
    table = run("eval", "greedy", "random", "--deals", 10, "--episode", episode).stdout
    half = max(abs(end - result.margin) for end in result.margin_ci)
    assert f"{result.margin:+.2f} ±{half:.2f}" in table and "with 52 cards" in table
    assert ("as dealer" in table) == (episode == "round")


def test_a_sequential_test_gives_its_verdict(run):
    (result,) = json.loads(run("eval", "expert", "greedy", "--sprt", "--json").stdout)["results"]
    assert (result["sprt"]["decision"], result["deals"]) == ("stronger", 100)
    assert "not stronger" in run("eval", "expert", "greedy", "--sprt-margin", 12).stdout
    assert "is its margin 0 or +0.2" in run("eval", "expert", "greedy", "--sprt").stdout
    assert "is its share 0.5 or 0.6" in run("eval", "expert", "greedy", "--sprt-share", 0.6).stdout


def test_train_scores_its_agent_and_says_how_to_see_the_run(run, tmp_path):
    done = run("train", "smoke", "--out", "été 1", "--seed", 9, *settings(report_deals=5), "kl=1")
    assert done.exit_code == 0
    assert all(name in done.stdout for name in ("random", "greedy", "expert"))
    assert shell_words(done.stdout.splitlines()[-1])[-2:] == ["dashboard", "été 1"]
    config = load_config(tmp_path / "été 1" / "config.toml")
    assert (config.seed, config.kl) == (9, 1)


def test_each_run_gets_a_folder_of_its_own(run, tmp_path):
    assert [run("train", "smoke", *settings()).exit_code for _ in range(2)] == [0, 0]
    assert len(list(tmp_path.glob("runs/smoke-*/agent.safetensors"))) == 2


def test_commands_that_start_in_the_same_second_choose_different_folders(monkeypatch):
    monkeypatch.setattr(time, "strftime", lambda form: "now")
    assert len({output_folder(None, "quick", resume=False) for _ in range(3)}) == 3


@pytest.mark.parametrize("typed", ["1e1", "1_0", "10.0", "0.1E2"])
def test_a_count_reads_the_same_in_a_flag_and_in_a_config(run, typed):
    report = json.loads(run("eval", "greedy", "--deals", typed, "--seed", typed, "--json").stdout)
    assert (
        report["seed"] == report["results"][0]["deals"] == load_config("smoke", steps=typed).steps
    )


@pytest.mark.parametrize("typed", ["1.5", "1,000", "ten", "inf", "nan", "1e999999999"])
def test_a_count_that_is_no_whole_number_is_refused(run, typed):
    done = run("eval", "greedy", "--deals", typed)
    assert done.exit_code == 2 and "--deals" in done.stderr and "whole number" in done.stderr


@pytest.mark.filterwarnings("default")
def test_a_network_in_another_game_than_its_own_gets_one_warning(run):
    train(Config(**TINY, **SIX), "six")
    setups = [word for key, n in SIX.items() for word in (f"--{key.replace('_', '-')}", n)]
    own = run("eval", "six", "--deals", 2, *setups)
    assert "with 6 cards (suits 2, ranks 3" in own.stdout and "warning" not in own.stderr
    for words in (
        ["eval", "six", "--deals", 2],
        ["tournament", "six", "greedy", "random", "--deals", 2],
        ["exploit", "six", *settings(report_deals=2)],
    ):
        done = run(*words, "--suits", 4)
        assert "with 52 cards" in done.stdout and done.stderr.count("warning") == 1
        assert "warning: six was trained on 6 cards" in done.stderr


@needs_any_file_name
def test_control_characters_in_a_name_are_shown_as_text(run, tiny_run):
    shutil.copytree(tiny_run, name := "a\x1b[2J\x07\x9b\u202eb")
    for words in (
        ["eval", name, name, "--deals", 2],
        ["eval", name, name, "--deals", 2, "--sprt"],
        ["eval", f"{name}/gone.safetensors"],
        ["tournament", name, "greedy", "--deals", 2, "--out", f"{name}-t"],
        ["exploit", name, *settings(report_deals=2), "--out", f"{name}-e"],
        ["exploitability", name],
        ["compare", f"{name}={tiny_run}", "--metric", "ppo/kl"],
        ["play", name, "--terminal"],
    ):
        done = run(*words)
        text = done.stdout + done.stderr
        assert r"a\x1b[2J\x07\x9b\u202eb" in text and not set(text) & set("\x1b\x07\x9b\u202e")


def test_resume_starts_a_run_or_goes_on_with_it(run, tmp_path):
    assert run("train", "smoke", "--out", "r", "--resume", *settings()).exit_code == 0
    assert run("train", "--out", "r", "--resume", "--set", "steps=640").exit_code == 0
    assert [row["update"] for row in metrics(tmp_path / "r")] == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("eval nobody", "unknown agent 'nobody'"),
        ("eval greedy random nobody", "unknown agent 'nobody'"),
        ("eval gone.safetensors", "no checkpoint"),
        ("eval notes.txt", "not a safetensors file"),
        ("eval greedy --episode game", "episode must be"),
        ("eval greedy --deals 0", "deals must be"),
        ("eval greedy --deals 99999999999", "deals must be"),
        ("eval greedy --seed -1", "seed must be"),
        ("eval greedy --sprt-error 0.5", "error must be"),
        ("eval greedy --sprt-margin nan", "margin must be"),
        ("eval greedy --sprt-share 0.4", "share must be"),
        ("eval greedy --sprt-share 0.6 --sprt-margin 1", "choose one"),
        ("exploit greedy --deals 0", "deals must be"),
        ("compare {run} --metric sample_game", "no metric 'sample_game'"),
        ("train --out {run} --resume --set steps=100", "has made 512 steps"),
        ("train smoke --out=", "a path is empty"),
        ("tournament greedy random --out=", "a path is empty"),
        ("eval greedy --save-games=", "a path is empty"),
        ("data greedy greedy --out=", "a path is empty"),
        ("compare {run} --out=", "a path is empty"),
        ("play --out=", "a path is empty"),
        ("train", "name a config"),
        ("train quik", "did you mean 'quick'"),
        ("train smoke quick", "one config"),
        ("train notes.txt", "not valid TOML"),
        ("train smoke --set stepz=1", "did you mean 'steps'"),
        ("train smoke --set reward=money", "reward"),
        ("train smoke --seed -1", "seed"),
        ("train smoke --out notes.txt", "is a file"),
        ("train smoke --out notes.txt/run", "notes.txt"),
        ("train smoke --out {run}", "already holds a run"),
        ("train smoke --out {run} --resume", "cannot change"),
        ("train smoke --resume", "--out"),
        ("train --out nowhere --resume", "no run to resume"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(run, tmp_path, tiny_run, words, message):
    (tmp_path / "notes.txt").write_text("not what was asked for")
    before = contents(tiny_run), sorted(tmp_path.iterdir())
    done = run(*(word.format(run=tiny_run) for word in words.split()))
    assert done.exit_code == 2 and not done.stdout
    assert message in done.stderr and len(done.stderr.splitlines()) == 1
    assert (contents(tiny_run), sorted(tmp_path.iterdir())) == before
