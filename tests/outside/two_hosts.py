"""Trains on two hosts, kills the second, and resumes. Start it as root, under

    unshare --net --pid --fork --kill-child --mount-proc

Each host is a network namespace with a folder of its own. A virtual cable joins only these two.
"""

import os
import signal
import subprocess
import sys
from pathlib import Path

from helpers import settings, wait_until

HOSTS = "host-0", "host-1"
KEYS = settings(steps=4096, opponents="{'odd_modules:SlowOpponent'=0.5}", eval_opponents="[]")


def output(command):
    return subprocess.check_output(command.split(), text=True)


def connect():
    output("mount -t tmpfs none /run")  # for the namespaces' names; only this test sees the mount
    for host in HOSTS:
        Path(host).mkdir()
        output(f"ip netns add {host}")
    output("ip link add cable netns host-0 type veth peer name cable netns host-1")
    for number, host in enumerate(HOSTS, start=1):
        output(f"ip -n {host} address add 192.0.2.{number}/24 dev cable")
        for interface in "lo", "cable":
            output(f"ip -n {host} link set {interface} up")


def start(out):
    launcher = "-m torch.distributed.run --nnodes 2 --master-addr 192.0.2.1 --nproc-per-node 1"
    training = ["-m", "turnover_cli", "train", "smoke", *KEYS, "--out", out, "--resume"]
    return [
        subprocess.Popen(
            [
                "ip",
                "netns",
                "exec",
                host,
                sys.executable,
                *launcher.split(),
                f"--node-rank={rank}",
                *training,
            ],
            cwd=host,
            env=os.environ | {"GLOO_SOCKET_IFNAME": "cable"},
        )
        for rank, host in enumerate(HOSTS)
    ]


if __name__ == "__main__":
    connect()
    assert [host.wait() for host in start("whole")] == [0, 0]
    Path("host-1/slow").touch()
    hosts = start("broken")
    wait_until(lambda: len(list(Path("host-0/broken").glob("checkpoints/step*"))) > 2)
    for process in output("ip netns pids host-1").split():
        os.kill(int(process), signal.SIGKILL)
    assert all(host.wait() for host in hosts)
    Path("host-1/slow").unlink()
    assert [host.wait() for host in start("broken")] == [0, 0]
