"""Which device and how many threads a rank uses."""

import ctypes
import math
import os
import platform
import re
import sys
from contextlib import suppress
from pathlib import Path

import torch

from turnover_agents.parallel.workers import available_cores
from turnover_env.devices import checked_device

# A second thread gains little until a minibatch needs this many multiplications.
_WORK_OF_ONE_THREAD = 5e7
# Two parameters of glibc's `mallopt`, from malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3


def useful_threads(weights: int, minibatch: int) -> int:
    """The threads that a network of this size can use. It never depends on the machine's load.

    Threads wait for each other after every operation, so their number grows more slowly than the
    work does.
    """
    return max(1, math.isqrt(int(weights * minibatch / _WORK_OF_ONE_THREAD)))


def allowed_threads() -> int:
    """The most threads that this rank may use.

    That is OMP_NUM_THREADS if it is set, up to the number of allowed CPUs. Otherwise the ranks on
    this machine share those CPUs equally.
    """
    cpus = available_cores()
    # The variable may list a number for each level of nesting. The first is the outermost.
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    threads = min(cpus, int(asked)) if asked.isdecimal() else cpus // _local_ranks()
    return max(1, threads)


def _local_ranks() -> int:
    """The number of ranks on this machine."""
    return int(os.environ.get("LOCAL_WORLD_SIZE", 1))


def keep_freed_memory() -> None:
    """Have glibc keep the memory that a minibatch frees, which saves page faults in the next."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_TRIM_THRESHOLD, 256 << 20)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)


def processor() -> str:
    """The CPU's model and instruction set, which decide how torch's kernels round."""
    return f"{_cpu_model()}, {torch.backends.cpu.get_cpu_capability()}"


def _cpu_model() -> str:
    if sys.platform != "linux":
        return platform.processor()
    with suppress(OSError):
        cpuinfo = Path("/proc/cpuinfo").read_text("utf-8")
        if model := re.search(r"model name\s*: (.*)", cpuinfo):
            return model[1]
    return platform.processor()


def has_bfloat16(device: torch.device) -> bool:
    """Whether `device` multiplies bfloat16 in hardware."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()


def pick_device(name: str) -> torch.device:
    """The device for a config's `device`. Under torchrun, the local ranks take a GPU each.

    With `cuda:N`, the first rank takes GPU N and the others take the following ones. `auto` is the
    CPU unless there is a GPU for every local rank.
    """
    if name == "cpu":
        return torch.device("cpu")
    has_enough_gpus = torch.cuda.device_count() >= _local_ranks()
    if name == "auto" and not (torch.cuda.is_available() and has_enough_gpus):
        return torch.device("cpu")
    first_gpu = int(name.partition(":")[2] or 0)
    local_rank = int(os.environ.get("LOCAL_RANK", 0))
    return checked_device(f"cuda:{first_gpu + local_rank}")
