"""Runs one command of the manual as it is written, but with a small budget."""

import re
import signal
import socket
import subprocess
import sys
import urllib.request
from pathlib import Path

ROOT = Path(__file__).parents[2]
TINY = {
    "steps": 256, "games": 16, "minibatch": 64, "eval_deals": 2, "report_deals": 2,
    "threads": 1,
}  # fmt: skip
SETTINGS = [word for key, value in TINY.items() for word in ("--set", f"{key}={value}")]
BUDGETS = {
    "train": SETTINGS,
    "sweep": SETTINGS,
    "exploit": [*SETTINGS, "--steps", "256", "--deals", "2"],
    "eval": ["--deals", "2"],
    "tournament": ["--deals", "2"],
    "data": ["--games", "20"],
}


def visit(command):
    """Fetch the page that `command` serves, then stop it."""
    # A background job ignores Ctrl-C, and the server would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    quiet = ["--no-browser", "--port", "0"]
    with subprocess.Popen([*command, *quiet], stdout=subprocess.PIPE, text=True) as server:
        try:
            found = (re.search(r"http://127\.0\.0\.1:\d+", line) for line in server.stdout)
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            assert b"<title>" in direct.open(next(filter(None, found))[0], timeout=60).read()
        finally:
            server.send_signal(signal.SIGINT)
    return server.returncode != 130


def turnover(*words):
    command = [sys.executable, "-m", "turnover_cli", *words]
    if words[0] in ("play", "replay", "dashboard") and "--terminal" not in words:
        return visit(command)
    if words[0] == "sweep" and "--seeds" in words:
        command += ["--seeds", "1"]
    return subprocess.run([*command, *BUDGETS.get(words[0], [])], input=b"hint\nquit\n").returncode


def torchrun(*words):
    """Every host is this machine, and several hosts have one rank each."""
    words = list(words)
    with socket.create_server(("127.0.0.1", 0)) as free:
        local = {"--master-addr": "127.0.0.1", "--master-port": str(free.getsockname()[1])}
    nodes = [{}]
    if "--nnodes" in words:
        nodes = [{"--node-rank": node, "--nproc-per-node": "1"} for node in "01"]
    hosts = []
    for node in nodes:
        for flag, value in (local | node).items():
            if flag not in words:
                words[:0] = flag, value
            words[words.index(flag) + 1] = value
        launch = [sys.executable, "-m", "torch.distributed.run", *words, *SETTINGS]
        hosts.append(subprocess.Popen(launch))
    return any([host.wait() for host in hosts])  # noqa: C419 (waits for all)


def python(*words):
    return subprocess.run([sys.executable, *words, "--steps", "1024"]).returncode


def make(target, *words):
    """Only `train` is carried out. `.ci/run` makes the test targets, and benchmarks take hours."""
    if target == "train":
        words = [f"ARGS=--out '{Path.cwd()}/runs/quick' {' '.join(SETTINGS)}"]
    dry = ["--dry-run"] * (target != "train")
    # The environment that runs the tests, as it stands.
    there = [f"VENV={sys.prefix}", "--old-file=install"]
    return subprocess.run(["make", "-C", ROOT, *there, *dry, target, *words]).returncode


COMMANDS = {command.__name__: command for command in (turnover, torchrun, python, make)}

if __name__ == "__main__":
    sys.exit(int(COMMANDS[sys.argv[1]](*sys.argv[2:])))
