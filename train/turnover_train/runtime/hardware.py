"""Which device and how many threads a rank uses."""

import ctypes
import os
import platform

import loky
import torch

from turnover_env.devices import checked_device


def default_threads() -> int:
    """OMP_NUM_THREADS, within the allowed CPUs; or else this rank's part of those."""
    cpus = loky.cpu_count()  # within the affinity and any container's quota
    part = cpus // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return max(1, min(cpus, int(asked)) if asked.isdecimal() else part)


def keep_freed_memory() -> None:
    """Have glibc keep what a minibatch frees, so that the next does not fault it in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3  # from malloc.h
        ctypes.CDLL(None).mallopt(trim_threshold, 256 << 20)
        ctypes.CDLL(None).mallopt(mmap_threshold, 32 << 20)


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
