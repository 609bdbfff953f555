import json
import shlex
import subprocess
import sys

import pytest

from helpers import contents, metrics, settings
from turnover_agents import evaluate
from turnover_train import load_config


@pytest.mark.parametrize(
    "words", ["--help", "train --help", "eval greedy random --deals 2", "train smoke --set lr=1"]
)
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
    assert f"{result.margin:+.2f} ±{result.margin_ci[1] - result.margin:.2f}" in table
    assert ("as dealer" in table) == (episode == "round")


def test_a_sequential_test_gives_its_verdict(run):
    (result,) = json.loads(run("eval", "expert", "greedy", "--sprt", "--json").stdout)["results"]
    assert (result["sprt"]["decision"], result["deals"]) == ("stronger", 100)
    assert "not stronger" in run("eval", "expert", "greedy", "--sprt-margin", 12).stdout


def test_train_scores_its_agent_and_says_how_to_see_the_run(run, tmp_path):
    done = run("train", "smoke", "--out", "été 1", "--seed", 9, *settings(report_deals=5), "kl=1")
    assert done.exit_code == 0
    assert all(name in done.stdout for name in ("random", "greedy", "expert"))
    assert shlex.split(done.stdout.splitlines()[-1])[-2:] == ["dashboard", "été 1"]
    config = load_config(tmp_path / "été 1" / "config.toml")
    assert (config.seed, config.kl) == (9, 1)


def test_each_run_gets_a_folder_of_its_own(run, tmp_path):
    assert [run("train", "smoke", *settings()).exit_code for _ in range(2)] == [0, 0]
    assert len(list(tmp_path.glob("runs/smoke-*/agent.safetensors"))) == 2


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
