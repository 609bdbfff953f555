"""A study across games: its comparison, its tournament, and its repetition."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from helpers import TINY, contents, metrics
from turnover_agents import evaluate
from turnover_env import __version__
from turnover_train import Config, compare, train
from turnover_train.experiments import repetition, run_jobs
from turnover_train.experiments import sweep as sweep_module
from turnover_train.runs import run_folder

KEYS = TINY | {"steps": 128, "eval_every": 128, "eval_deals": 4, "eval_opponents": ["greedy"]}
KEYS |= {"suits": 4, "ranks": 3, "piles": 2}


def run_here(jobs, pending, inputs):
    for run, config in pending.items():
        yield {run: run_jobs.train_run(*run_jobs.job_arguments(run, config, inputs, 1))}


@pytest.fixture(scope="module", autouse=True)
def quick_sweeps():
    """They train in this process, whose source counts as committed."""
    version = repetition.code_version() | {"modified": False}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sweep_module, "run_locally", run_here)
        for module in repetition, run_folder:
            patch.setattr(module, "code_version", lambda: dict(version))
        yield


@pytest.fixture(scope="module")
def study(tmp_path_factory, quick_sweeps):
    out = tmp_path_factory.mktemp("study")
    configs = {"a": Config(**KEYS), "b": Config(**KEYS, eval_deterministic=True)}
    sweep_module.sweep(configs, out, grid={"hand_cards": [4, 2]}, seeds=2)
    return out


@pytest.mark.slow
def test_a_baseline_applies_within_each_game(study, run):
    words = "compare", study, "--across", "hand_cards", "--baseline", "a", "--out", "c"
    results = json.loads(run(*words, "--json").stdout)["results"]
    by_place = {(result["method"], result["across"]): result for result in results}
    for hands in 2, 4:
        a, b = by_place["a", hands], by_place["b", hands]
        assert a["difference"] is None and b["difference"] == pytest.approx(b["mean"] - a["mean"])
        assert (a["played"], b["played"]) == ("sampling", "likeliest card")
    found = compare(study, across="hand_cards", baseline="a")
    headings, rows = found.table()
    assert headings == ["method", "played", "hand_cards=2", "hand_cards=4"]
    assert [row[0].split(": ")[1] for row in rows] == ["a", "b", "b minus a"]
    assert rows[0][2].startswith(f"{by_place['a', 2]['mean']:.2f} ±")
    lines = found.plot().axes[0].containers
    assert [*lines[1][0].get_ydata()] == [by_place["b", hands]["mean"] for hands in (2, 4)]
    assert len(compare(study, baseline="a").plot().axes) == 2  # a panel for each game
    for flags, message in (
        (["--across", "hand_card"], "did you mean"),
        (["--baseline", "a hand_cards=2"], "cannot be subtracted"),
    ):
        assert message in run("compare", study, *flags).stderr


def test_a_sweeps_methods_play_each_other_seed_by_seed(study, run):
    words = "tournament", study, "--deals", 10, "--out", "t"
    report = json.loads(run(*words, "--json").stdout)
    assert report["turnover_version"] == __version__
    assert json.loads(Path("t/results.json").read_text()) == report
    results = report["results"]
    assert [(r["game"]["hand_cards"], r["method"]) for r in results] == [
        (4, "a"), (4, "b"), (2, "a"), (2, "b"),
    ]  # fmt: skip
    heats = [json.loads(f.read_text()) for f in sorted(Path("t").glob("1-*/*/tournament.json"))]
    assert heats[0]["seed"] != heats[1]["seed"]
    game = results[0]["game"]
    margins = [evaluate(*h["agents"], deals=10, seed=h["seed"], **game).margin for h in heats]
    assert "seed-1,deterministic=true" in heats[1]["agents"][1]
    assert results[0]["margin"] == -results[1]["margin"] == pytest.approx(np.mean(margins))
    interval = stats.ttest_1samp(margins, 0).confidence_interval()
    assert results[0]["margin_ci"] == pytest.approx(tuple(interval))
    assert "across seeds" in run(*words, "--resume").stdout
    for more in [], ["greedy"], ["--trump", "none", "--resume"]:
        assert run(*words, *more).exit_code == 2


def test_a_sweep_is_repeated_bit_for_bit_and_left_unchanged(study, run):
    before, done = contents(study), run("repeat", study, "--out", "again")
    assert "should be the same" in done.stdout and "8 of the 8 runs" in done.stdout
    assert contents(study) == before


def test_repeating_a_run_names_what_differs_or_is_missing(run):
    Path("own_ppo.py").write_text("from turnover_train import PPO\nclass Own(PPO): pass")
    train(Config(**KEYS, algorithm="own_ppo:Own"), "sent")
    assert "1 of the 1 runs" in run("repeat", "sent", "--out", "same").stdout
    manifest = json.loads((file := Path("sent/run.json")).read_text())
    manifest["launches"][0] |= {"threads": 999, "ranks": 2}
    manifest["launches"][0]["code"]["torch"] = "1.0"
    file.write_text(json.dumps(manifest))
    Path("own_ppo.py").write_text(Path("own_ppo.py").read_text() + "\n# edited")
    said = run("repeat", "sent", "--check").stdout
    assert all(each in said for each in ("threads: 999", "ranks: 2", "torch: 1.0", "the code of"))
    shutil.move("own_ppo.py", "sent")
    refused = run("repeat", "sent", "--out", "other")
    assert refused.exit_code == 2 and "own_ppo:Own" in refused.stderr and not Path("other").exists()


def test_names_show_only_what_differs_and_measurements_can_use_the_likeliest_card(run):
    changes = {"a": {}, "b": {"opponents": {"greedy": 0.5}}, "c": {"eval_deterministic": True}}
    for name, keys in changes.items():
        train(Config(**KEYS | {"eval_deals": 50}, **keys), f"runs/{name}")
    names = ["default", "opponents=greedy:0.5", "eval_deterministic=True"]
    assert list(compare("runs").groups) == names
    sampled, likeliest = (metrics(Path("runs", name))[-1]["margin/greedy"] for name in "ac")
    assert sampled != likeliest
