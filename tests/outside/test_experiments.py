"""Sweeps through submitit, and the Optuna example."""

import json
import os
import runpy
import shutil
import subprocess
from pathlib import Path

import pytest

from helpers import ROOT, TURNOVER, metrics, settings

FAULTY = """
class Opponent:
    def __init__(self, seed): pass
    def act(self, observations, masks): raise KeyError("no card")
"""
SWEEP = [
    *("sweep", "smoke", "--grid", "opponents={},{'faulty:Opponent'=0.5}", "--out", "s"),
    *settings(eval_every=512, eval_deals=2, threads=0),
    *("--slurm-set", "time=10"),
]


@pytest.fixture(autouse=True)
def faulty(run):
    Path("faulty.py").write_text(FAULTY)


def check_sweep(status, errors):
    assert status == 1 and "seed-0 failed: " in errors and "no card" in errors, errors
    results = json.loads(Path("s/compare.json").read_text())["results"]
    assert {(result["group"], result["step"]) for result in results} == {
        ("smoke opponents={}", 512)
    }


def test_a_sweep_runs_on_submitits_local_executor(run, monkeypatch):
    import submitit

    class Local(submitit.LocalExecutor):
        def update_parameters(self, time, **slurm_options):
            super().update_parameters(timeout_min=time)

    monkeypatch.setattr(
        submitit, "SlurmExecutor", lambda folder, **options: Local("jobs", **options)
    )
    done = run(*SWEEP)
    check_sweep(done.exit_code, done.stderr)


@pytest.mark.skipif(
    os.geteuid() != 0 or not shutil.which("slurmctld"),
    reason="needs root, and Debian's slurmctld, slurmd, slurm-client, munge and iproute2",
)
def test_a_sweep_runs_on_slurm(tmp_path):
    private = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
    command = [*private, Path(__file__).with_name("with_slurm.sh"), tmp_path, *TURNOVER, *SWEEP]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    check_sweep(done.returncode, done.stderr)
    assert "#SBATCH --time=10\n" in next(Path("s/slurm").glob("*.sh")).read_text()


def test_an_unknown_slurm_option_starts_nothing(run):
    done = run(*SWEEP, "--slurm-set", "colour=red")
    assert done.exit_code == 2 and "cannot use Slurm" in done.stderr and not Path("s").exists()


def test_optuna_ends_some_trials_early(capsys):
    runpy.run_path(ROOT / "examples/optuna_pruning.py")["main"](trials=5, steps=16_384)
    ends = [metrics(trial)[-1]["step"] for trial in Path("runs/optuna").iterdir()]
    early = sum(end < 16_384 for end in ends)
    assert 0 < early < len(ends) == 5 and f"Pruned {early} of 5" in capsys.readouterr().out
