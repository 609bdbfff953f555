"""Sweeps through submitit, training on two hosts, and the Optuna example."""

import json
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from helpers import ROOT, TURNOVER, metrics, settings, weights

HERE = Path(__file__).parent
FAULTY = """
class Opponent:
    def __init__(self, seed): pass
    def act(self, observations, masks): raise KeyError("no card")
"""
SWEEP = [
    *("sweep", "smoke", "--grid", "opponents={},{'faulty:Opponent'=0.5}", "--out", "s"),
    *settings(eval_every=512, eval_deals=2, threads=0),
    *("--slurm-set", "time=00:10:00"),
]
TOURNAMENT = (
    "tournament",
    "rollout,budget=2",
    "faulty:Opponent",
    "random",
    "--deals",
    "20",
    "--json",
)


@pytest.fixture(autouse=True)
def faulty(run):
    Path("faulty.py").write_text(FAULTY)


def check_sweep(status, errors):
    assert status == 1 and "seed-0 failed: " in errors and "no card" in errors, errors
    results = json.loads(Path("s/compare.json").read_text())["results"]
    assert {(result["group"], result["step"]) for result in results} == {
        ("smoke opponents={}", 512)
    }


@pytest.fixture
def local_slurm(monkeypatch):
    import submitit

    class Local(submitit.LocalExecutor):
        def update_parameters(self, time, **slurm_options):
            super().update_parameters(timeout_min=time)

    monkeypatch.setattr(
        submitit, "SlurmExecutor", lambda folder, **options: Local("jobs", **options)
    )


def test_a_sweep_runs_on_submitits_local_executor(run, local_slurm):
    done = run(*SWEEP)
    check_sweep(done.exit_code, done.stderr)


def test_a_tournament_on_submitits_local_executor_has_the_same_result(run, local_slurm):
    done = run(*TOURNAMENT, "--slurm", "--out", "t")
    assert done.stdout == run(*TOURNAMENT).stdout and len(list(Path("jobs").glob("*result*"))) == 3


def needs(program):
    reason = "needs root, and Debian's slurmctld, slurmd, slurm-client, munge and iproute2"
    return pytest.mark.skipif(os.geteuid() != 0 or not shutil.which(program), reason=reason)


def in_private_network(*command):
    """Runs `command` with no way out to any network. Every process that it starts ends with it."""
    private = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
    variables = {**os.environ, "PYTHONPATH": str(ROOT / "tests")}
    return subprocess.run(
        [*private, *command], capture_output=True, text=True, timeout=400, env=variables
    )


def assert_same_weights(first, second):
    torch.testing.assert_close(weights(first), weights(second), rtol=0, atol=0)


@needs("slurmctld")
def test_a_job_survives_suspension_preemption_and_its_time_limit(tmp_path):
    done = in_private_network(
        HERE / "with_slurm.sh", tmp_path, sys.executable, HERE / "disturbed_sweep.py"
    )
    assert done.returncode == 0, done.stderr
    launches = json.loads(Path("s/1-config/seed-0/run.json").read_text())["launches"]
    starts = [launch["step"] for launch in launches]
    assert starts == sorted({*starts}) and len(starts) == 3
    assert_same_weights("s/1-config/seed-0", "whole")


@needs("ip")
def test_two_hosts_resume_exactly_after_one_is_killed():
    done = in_private_network(sys.executable, HERE / "two_hosts.py")
    assert done.returncode == 0, done.stderr
    first, second = json.loads(Path("host-0/broken/run.json").read_text())["launches"]
    assert first["ranks"] == 2 and 0 < second["step"] < metrics(Path("host-0/whole"))[-1]["step"]
    assert_same_weights("host-0/broken", "host-0/whole")
    assert not Path("host-1/broken").exists()


@needs("slurmctld")
def test_a_sweep_runs_on_slurm(tmp_path):
    done = in_private_network(HERE / "with_slurm.sh", tmp_path, *TURNOVER, *SWEEP)
    check_sweep(done.returncode, done.stderr)
    assert "#SBATCH --time=10\n" in next(Path("s/slurm").glob("*/*.sh")).read_text()


@needs("slurmctld")
def test_a_tournament_runs_on_slurm(run, tmp_path):
    words = *TOURNAMENT, "--slurm-set", "time=10", "--out", "t"
    done = in_private_network(HERE / "with_slurm.sh", tmp_path, *TURNOVER, *words)
    assert done.stdout == run(*TOURNAMENT).stdout, done.stderr
    assert len(list(Path("t/slurm").glob("*/*result.pkl"))) == 3


def test_an_unknown_slurm_option_starts_nothing(run):
    done = run(*SWEEP, "--slurm-set", "colour=red")
    assert done.exit_code == 2 and "cannot use Slurm" in done.stderr and not Path("s").exists()


def test_optuna_ends_some_trials_early(capsys):
    runpy.run_path(ROOT / "examples/optuna_pruning.py")["main"](trials=5, steps=16_384)
    ends = [metrics(trial)[-1]["step"] for trial in Path("runs/optuna").iterdir()]
    early = sum(end < 16_384 for end in ends)
    assert 0 < early < len(ends) == 5 and f"Pruned {early} of 5" in capsys.readouterr().out
