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
    index = device.index or 0
    gpus = torch.cuda.device_count()
    if index >= gpus:
        raise InputError(f"device {str(name)!r} needs GPU {index}, and torch finds {gpus} GPUs")
    if device.index is None:
        index = torch.cuda.current_device()
    return torch.device("cuda", index)
