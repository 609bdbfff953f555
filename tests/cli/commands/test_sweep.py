import json
import re
import signal
import tomllib
from pathlib import Path

import pytest

from helpers import ROOT, TINY, contents, settings, weights
from turnover_agents import load_agent
from turnover_train import Config, compare, sweep, train
from turnover_train.experiments import run_jobs
from turnover_train.experiments import sweep as sweep_module
from turnover_train.runtime import hardware

pytestmark = pytest.mark.slow

MEASURED = {"eval_every": 256, "eval_deals": 2, "eval_opponents": ["greedy"]}
# An opponent that loads, and then ends its process or raises, or stops the sweep.
OPPONENT = """
import os, signal, time

class Opponent:
    def __init__(self, seed):
        pass

    def act(self, observations, masks):
        if os.path.exists("crash"):
            os._exit(9)
        if os.path.exists("raise"):
            raise KeyError("no card")
        if os.path.exists("interrupt"):
            os.remove("interrupt")
            # Waits until the sweep has asked this run to stop.
            saving, asked = signal.getsignal(signal.SIGTERM), []
            signal.signal(signal.SIGTERM, lambda *given: asked.append(saving(*given)))
            open("waiting", "w").close()
            while not asked:
                time.sleep(0.01)
        return masks.argmax(axis=1)
"""


@pytest.fixture
def started(monkeypatch):
    """Trains in this process, which is quicker, and lists the runs that start."""
    runs = []

    def run_here(jobs, pending, inputs):
        for run, config in pending.items():
            runs.append(run.as_posix())
            run_jobs.train_run(*run_jobs.job_arguments(run, config, inputs, 1))
            yield {run: None}

    monkeypatch.setattr(sweep_module, "run_locally", run_here)
    return runs


def test_a_sweep_runs_every_combination_and_resumes_with_what_is_missing(run, started):
    words = ["sweep", "smoke", "m=mmd", *settings(**MEASURED, steps=128), "--out", "s"]
    done = run(*words, "--grid", "opponents={},{random=0.25,greedy=0.25}")
    assert done.exit_code == 0 and "margin/greedy" in done.stdout and len(started) == 4
    started.clear()
    assert run(*words, "--grid", "opponents={}", "--seeds", 2, "--resume").exit_code == 0
    assert started == ["s/1-smoke-opponents/seed-1", "s/3-m-opponents/seed-1"]
    report = json.loads(Path("s/compare.json").read_text())
    assert {result["group"]: result["runs"] for result in report["results"]} == {
        "smoke opponents={}": 2,
        "smoke opponents={'random': 0.25, 'greedy': 0.25}": 1,
        "m opponents={}": 2,
        "m opponents={'random': 0.25, 'greedy': 0.25}": 1,
    }
    assert compare("s").results == report["results"]
    stored = tomllib.loads(Path(started[1], "config.toml").read_text())
    assert (stored["kl"], stored["seed"]) == (0.3, 1)


def test_failed_and_stopped_runs_resume_and_the_others_go_on(run, tmp_path, monkeypatch):
    monkeypatch.setattr(hardware, "allowed_threads", lambda: 3)
    Path("rival.py").write_text(OPPONENT)
    Path("crash").touch()
    base = TINY | MEASURED | {"threads": 0}
    configs = {"a": Config(**base, opponents={"rival:Opponent": 0.5}), "b": Config(**base)}
    found = sweep(configs, "s", jobs=2)
    failed, finished = Path("s/1-a/seed-0"), Path("s/2-b/seed-0")
    assert found.groups == {"b": [finished]} and "a worker process" in found.failures[failed]
    assert json.loads((finished / "run.json").read_text())["launches"][0]["threads"] == 1
    with pytest.warns(UserWarning, match=re.escape(f"left out: {failed}")):
        assert compare("s").groups == found.groups
    before, again = contents(finished), ["sweep", "--out", "s", "--resume", "--jobs", 2]

    Path("crash").rename("raise")
    done = run(*again)
    assert done.exit_code == 1 and f"{failed} failed: " in done.stderr and "no card" in done.stderr
    assert "margin/greedy" in done.stdout

    Path("raise").rename("interrupt")
    logged_step = sweep_module._logged_step

    def stop_once_waiting(folder):
        if Path("waiting").exists():
            signal.raise_signal(signal.SIGTERM)
        return logged_step(folder)

    monkeypatch.setattr(sweep_module, "_logged_step", stop_once_waiting)
    assert run(*again).exit_code == 128 + signal.SIGTERM
    assert len(list(failed.glob("checkpoints/*"))) == 2 and contents(finished) == before
    train(None, failed, resume=True)
    train(Config(**configs["a"].model_dump() | {"threads": 1}), "whole")
    assert all(weights(failed)[name].equal(tensor) for name, tensor in weights("./whole").items())


def test_what_a_new_process_could_not_load_is_refused(started, tmp_path):
    for keys in ({"opponents": {load_agent("greedy"): 0.5}}, {"module": "__main__:Network"}):
        with pytest.raises(ValueError, match=r"config: .*(Greedy|notebook)"):
            sweep(Config(**TINY, **keys), tmp_path / "s")
    assert not started


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("smoke --grid learning_rate=0.01,7", "smoke learning_rate=7: learning_rate"),
        ("smoke --grid opponents.gredy=0.5", "unknown agent"),
        ("smoke --grid start_from=quick,lost", "start_from=lost"),
        ("smoke --grid clip=0.1,0.10", "twice"),
        ("smoke --grid clip=0.1,", "empty value"),
        ("smoke --grid clip=0.1 kl=0,1", "its own --grid"),
        ("smoke --grid clip=0.1 --set clip=0.2", "cannot also be set"),
        ("smoke --grid seed=1,2", "number of seeds"),
        ("smoke --grid clip=0.1,0.2 --seeds 501", "at most 1,000 runs"),
        ("smoke smoke", "NAME=CONFIG"),
        ("smoke --jobs 0", "jobs"),
        ("smoke --out .", "holds other files"),
        ("smoke --out old", "already holds a sweep"),
        ("smoke --out old --resume --set clip=0.2", "clip = 0.4, not 0.2"),
        ("--out old --resume --seeds 2", "need a config"),
        ("--out none --resume", "holds no sweep"),
        ("--out later --resume", "upgrade"),
        ("--out outside --resume", "inside the sweep"),
    ],
)
def test_bad_input_starts_nothing(run, started, tmp_path, words, message):
    config = tomllib.loads((ROOT / "configs/smoke.toml").read_text())
    for name, version, folder in [("old", 1, "1-smoke"), ("later", 2, ""), ("outside", 1, "../x")]:
        groups = {"smoke": {"folder": folder, "config": config, "seeds": [0]}}
        (tmp_path / name).mkdir()
        text = json.dumps({"format_version": version, "groups": groups})
        (tmp_path / name / "sweep.json").write_text(text)
    before, done = sorted(tmp_path.rglob("*")), run("sweep", *words.split())
    assert done.exit_code == 2 and message in done.stderr
    assert not started and sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ("--grid width=16,128 --set start_from=quick", "start_from gives"),
        ("--grid clip=0.1,0.2 --set algorithm=dmc", "dmc does not read it"),
        ("--grid entropy=0,0.1 --set algorithm=nfsp", "nfsp does not read it"),
        ("--grid target=10,20", "single rounds"),
        ("--grid pool_size=1,2", "pool_share is 0"),
    ],
)
def test_a_grid_over_a_key_without_effect_is_refused(run, words, reason):
    done = run("sweep", "smoke", *words.split(), "--out", "s")
    assert done.exit_code == 2 and reason in done.stderr and not Path("s").exists()
