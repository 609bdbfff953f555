"""Real processes: signals, locks, a full disk, and two ranks."""

import json
import os
import signal
import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import pytest
import torch

from helpers import (
    TINY,
    TURNOVER,
    file_size_limit,
    loopback,
    metrics,
    needs_posix,
    needs_ranks,
    needs_size_limit,
    settings,
    turnover,
    two_ranks,
)
from turnover_agents import load_agent
from turnover_agents.networks import checkpoint
from turnover_train import Config, train
from turnover_train.trainer import Trainer

pytestmark = pytest.mark.slow

POOL = {"steps": 2560, "checkpoint_every": 512, "pool_share": 0.25, "pool_every": 256}
# The command line, but the fifth update waits for its input to close. A signal that is sent before
# that arrives during training, however fast or slow the machine is.
PAUSING = """
import itertools, sys
from turnover_cli.main import main
from turnover_train.trainer import Trainer

def update(self, real=Trainer.update, calls=itertools.count(1)):
    if next(calls) == 5:
        print("paused", flush=True)
        sys.stdin.read()
    return real(self)

Trainer.update = update
main()
"""


@pytest.fixture
def start():
    with ExitStack() as stack:

        def launch(command, **options):
            pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
            process = stack.enter_context(
                subprocess.Popen(list(map(str, command)), text=True, **pipes, **options)
            )
            stack.callback(process.terminate)
            return process

        yield launch


def wait_for_pause(process):
    assert "paused\n" in process.stdout, process.stderr.read()


@needs_posix
def test_a_run_survives_every_way_of_being_stopped(start, tmp_path):
    run, config = tmp_path / "run", Config(**{**TINY, **POOL})
    words = ["train", "smoke", "--out", run, "--resume", *settings(**POOL)]
    for number in (signal.SIGINT, signal.SIGKILL, signal.SIGTERM):
        wait_for_pause(process := start([sys.executable, "-c", PAUSING, *words]))
        with pytest.raises(ValueError, match="another process is training"):
            train(config, run, resume=True)
        process.send_signal(number)
        _, errors = process.communicate()
        saved = checkpoint.load(run / "agent.safetensors").metadata["step"]
        assert saved < config.steps
        if number != signal.SIGKILL:
            assert process.returncode == 128 + number and "Traceback" not in errors
            assert f"Saved at step {saved:,}" in errors and saved == metrics(run)[-1]["step"]
        else:
            assert saved < metrics(run)[-1]["step"]
    stored = train(None, run, resume=True)
    train(stored, tmp_path / "unbroken")
    agents = [folder / "agent.safetensors" for folder in (run, tmp_path / "unbroken")]
    assert agents[0].read_bytes() == agents[1].read_bytes()


@needs_size_limit
def test_running_out_of_room_is_reported_and_the_run_resumes(tmp_path):
    roomy = settings(steps=8064, checkpoint_every=2000)
    done = turnover("train", "smoke", "--out", tmp_path, *roomy, preexec_fn=file_size_limit(60_000))
    assert done.returncode == 1 and "File too large" in done.stderr
    assert "Traceback" not in done.stderr
    load_agent(tmp_path)
    train(None, tmp_path, resume=True)
    assert [row["step"] for row in metrics(tmp_path)] == list(range(128, 8065, 128))


@needs_ranks
def test_two_ranks_train_stop_and_resume_bit_for_bit(start, tmp_path):
    words = settings(**POOL)
    port, variables = loopback()
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", 2]
    torchrun += ["--master-addr", "127.0.0.1", "--master-port", port, "-m", "turnover_cli"]
    whole = start([*torchrun, "train", "smoke", "--out", tmp_path / "whole", *words], env=variables)
    output, errors = whole.communicate(timeout=200)
    assert whole.returncode == 0, errors
    assert output.count("See the run") == 1

    def ranks(program, *words):
        """Started by hand, to signal just one and to give the second a folder of its own."""
        return [
            start([*program, "train", "--out", tmp_path / f"host{rank}", *words], env=variables)
            for rank, variables in enumerate(two_ranks())
        ]

    run = tmp_path / "host0"
    leader, other = ranks([sys.executable, "-c", PAUSING], "smoke", *words)
    wait_for_pause(other)
    other.send_signal(signal.SIGTERM)
    leader.stdin.close()
    other.stdin.close()
    assert [process.wait(timeout=200) for process in (leader, other)] == [143, 143]
    assert metrics(run)[-1]["update"] == 5
    with pytest.raises(ValueError, match="2 rank"):
        train(None, run, resume=True)
    assert [process.wait(timeout=200) for process in ranks(TURNOVER, "--resume")] == [0, 0]

    agents = [folder / "agent.safetensors" for folder in (run, tmp_path / "whole")]
    assert agents[0].read_bytes() == agents[1].read_bytes()
    assert [r["step"] for r in metrics(run)] == [r["step"] for r in metrics(tmp_path / "whole")]
    assert not (tmp_path / "host1").exists()
    state = checkpoint.load(max(run.glob("checkpoints/*"))).extras
    keys = np.concatenate([state[f"games/{rank}/keys"].numpy() for rank in (0, 1)])
    assert len(set(keys)) == TINY["games"]


@pytest.mark.skipif(sys.platform != "linux", reason="reads thread names from /proc")
@needs_ranks
def test_no_gloo_thread_outlives_training(start, tmp_path):
    """One that does can abort the process at exit, though only now and then."""
    code = (
        "import glob, turnover_train as t;"
        "names = lambda: [open(f).read() for f in glob.glob('/proc/self/task/*/comm')];"
        "threads = lambda: sum('gloo' in name for name in names());"
        f"t.train(t.Config(**{TINY}), {str(tmp_path)!r}, callback=lambda _: print(threads()));"
        "print(threads())"
    )
    leader, other = (start([sys.executable, "-c", code], env=env) for env in two_ranks())
    # Some versions of torch print lines of their own.
    during, *_, after = filter(str.isdecimal, leader.communicate(timeout=200)[0].splitlines())
    assert int(during) > 0 and after == "0" and other.wait(timeout=60) == 0


@pytest.mark.parametrize(("module", "status"), [("typer", -signal.SIGINT), ("scipy", 130)])
def test_ctrl_c_during_an_import_prints_no_traceback(module, status):
    """A compiled module turns an interrupt during its import into an ImportError."""
    code = f"""
import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)

class Interrupt:
    def find_spec(self, name, *rest):
        if name == {module!r}:
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt:
                raise ImportError(name) from None

sys.meta_path.insert(0, Interrupt())
from turnover_cli.main import main
main()
"""
    done = subprocess.run([sys.executable, "-c", code, "eval", "greedy"], capture_output=True)
    if status < 0 and os.name == "nt":
        status = 3  # with which the C runtime ends on a signal
    assert (done.returncode, done.stderr) == (status, b"")


def test_running_out_of_memory_gets_one_message(run, monkeypatch):
    monkeypatch.setattr(Trainer, "update", lambda self: torch.empty(2**60, dtype=torch.uint8))
    done = run("train", "smoke", *settings())
    assert done.exit_code == 1 and done.stderr.startswith("error: out of memory")


def test_a_hung_isolated_agent_ends_with_its_parents_pipe(tmp_path):
    (tmp_path / "slow.py").write_text("import time\ndef make(seed): time.sleep(600)")
    arguments = map(json.dumps, ({"name": "slow:make"}, 0, {}, None))
    command = [sys.executable, "-m", "turnover_agents.evaluation.worker", *arguments]
    done = subprocess.run(command, input=b"", cwd=tmp_path, timeout=60, capture_output=True)
    assert (done.returncode, done.stderr) == (1, b"")


def test_symbols_survive_a_pipe_with_a_legacy_code_page(tmp_path):
    legacy = {"cwd": tmp_path, "env": os.environ | {"PYTHONIOENCODING": "cp437"}}
    assert "±" in turnover("eval", "greedy", "random", "--deals", 2, **legacy).stdout
    played = turnover("play", "greedy", "--terminal", "--seed", 0, input="quit\n", **legacy)
    assert "♠" in played.stdout
