"""Which device and how many threads a rank uses."""

import ctypes
import math
import os
import platform
import re
from contextlib import suppress
from pathlib import Path

import torch

from turnover_agents.parallel.workers import available_cores
from turnover_env.devices import checked_device

# Multiplications in a minibatch, up to which a second thread gains little.
_WORK_OF_ONE_THREAD = 5e7


def useful_threads(weights: int, minibatch: int) -> int:
    """The threads that a network of this size can use. It never depends on the machine's load.

    Threads wait for each other after every operation, so their number grows more slowly than the
    work does.
    """
    return max(1, math.isqrt(int(weights * minibatch / _WORK_OF_ONE_THREAD)))


def allowed_threads() -> int:
    """OMP_NUM_THREADS, within the allowed CPUs; or else this rank's part of those."""
    cpus = available_cores()
    part = cpus // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return max(1, min(cpus, int(asked)) if asked.isdecimal() else part)


def keep_freed_memory() -> None:
    """Have glibc keep what a minibatch frees, so that the next does not fault it in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3  # from malloc.h
        ctypes.CDLL(None).mallopt(trim_threshold, 256 << 20)
        ctypes.CDLL(None).mallopt(mmap_threshold, 32 << 20)


def processor() -> str:
    """What decides which of torch's CPU kernels run, and so how they round."""
    with suppress(OSError):
        cpuinfo = Path("/proc/cpuinfo").read_text("utf-8")
        if model := re.search(r"model name\s*: (.*)", cpuinfo):
            return f"{model[1]}, {torch.backends.cpu.get_cpu_capability()}"
    return f"{platform.processor()}, {torch.backends.cpu.get_cpu_capability()}"


def has_bfloat16(device: torch.device) -> bool:
    """Whether `device` multiplies bfloat16 in hardware."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()


def pick_device(name: str) -> torch.device:
    """The device for a config's `device`. Under torchrun, the local ranks take a GPU each.

    `cuda:N` is the first rank's. `auto` is the CPU unless there are GPUs for all of them.
    """
    rank, ranks = int(os.environ.get("LOCAL_RANK", 0)), int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    enough = torch.cuda.device_count() >= ranks
    if name == "cpu" or (name == "auto" and not (torch.cuda.is_available() and enough)):
        return torch.device("cpu")
    return checked_device(f"cuda:{int(name.partition(':')[2] or 0) + rank}")
