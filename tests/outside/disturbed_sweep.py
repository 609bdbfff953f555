"""A sweep on the test's own Slurm cluster, with the signals that a busy cluster would send it."""

import subprocess
import threading
import time
from pathlib import Path

from helpers import TINY, wait_until
from turnover_agents.parallel import slurm as job_array
from turnover_train import Config, sweep, train

RUN = Path("s/1-config/seed-0")
CONFIG = Config(
    **TINY | {"steps": 50_000, "checkpoint_every": 10**9},
    opponents={"odd_modules:SlowOpponent": 0.5},
)


def slurm(command):
    return subprocess.check_output(command.split(), text=True).strip()


def updates():
    return (
        len((RUN / "metrics.jsonl").read_text().splitlines())
        if (RUN / "metrics.jsonl").exists()
        else 0
    )


def wait_for_training():
    before = updates()
    wait_until(lambda: updates() > before + 1)


def start_when_requeued(job):
    wait_until(lambda: slurm("squeue -h -o %T") == "PENDING")
    slurm(f"scontrol update job={job} StartTime=now")


def disturb():
    wait_for_training()
    job = slurm("squeue -h -r -o %i")
    slurm(f"scontrol suspend {job}")
    time.sleep(6)
    slurm(f"scontrol resume {job}")
    wait_for_training()
    slurm(f"scancel --signal=USR2 {job}")  # as before the time limit
    start_when_requeued(job)
    wait_for_training()
    saved = max(RUN.glob("checkpoints/step*"))
    slurm(f"scancel --signal=TERM {job}")  # as at the start of a pre-emption's grace time
    wait_until(lambda: max(RUN.glob("checkpoints/step*")) > saved)
    Path("slow").unlink()
    slurm(f"scancel --signal=USR2 {job}")
    start_when_requeued(job)


if __name__ == "__main__":
    train(CONFIG, "whole")
    Path("slow").touch()
    job_array._QUEUE_SECONDS = 1
    threading.Thread(target=disturb, daemon=True).start()
    result = sweep(CONFIG, "s", slurm={"time": "1:00:00"}, progress=False)
    assert not result.failures, result.failures
