"""Torch devices, as users name them."""

import torch

from turnover_env.errors import InputError


def checked_device(name: str | torch.device) -> torch.device:
    """The device `name`, with a GPU's index filled in. Raises InputError if it is missing."""
    try:
        device = torch.device(name)
    except (RuntimeError, TypeError):
        raise InputError(
            f"device must be a torch device such as cpu or cuda:0, not {name!r}"
        ) from None
    if device.type != "cuda":
        return device
    if (index := device.index or 0) >= (count := torch.cuda.device_count()):
        raise InputError(f"device {str(name)!r} needs GPU {index}, and torch finds {count} GPUs")
    return torch.device("cuda", torch.cuda.current_device() if device.index is None else index)
