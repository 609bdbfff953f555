"""Shields our computations from the caller's global torch state, and that state from them."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import torch

from turnover_env.errors import InputError

# torch's random streams belong to the whole process, so threads take turns with them.
_RANDOM_STREAMS = threading.RLock()
_MAX_WAIT = 600  # seconds
_MATMULS = torch.backends.cuda.matmul, torch.backends.mkldnn.matmul  # type: ignore[attr-defined]


@contextmanager
def default_torch_state() -> Iterator[None]:
    """torch's default gradient mode, dtype, device and precision, within the block.

    The dtype and the precision belong to the whole process, so they are set only if they differ.
    """
    with ExitStack() as stack:
        stack.enter_context(torch.inference_mode(False))  # which enables gradients too
        for kind in ("cpu", "cuda"):
            if torch.is_autocast_enabled(kind):
                stack.enter_context(torch.autocast(kind, enabled=False))
        if torch.get_default_device().type != "cpu":
            stack.enter_context(torch.device("cpu"))
        if (dtype := torch.get_default_dtype()) != torch.float32:
            stack.callback(torch.set_default_dtype, dtype)
            torch.set_default_dtype(torch.float32)
        if not torch.backends.mkldnn.enabled:
            stack.callback(setattr, torch.backends.mkldnn, "enabled", False)
            torch.backends.mkldnn.enabled = True  # type: ignore[assignment]
        if any(matmul.fp32_precision not in ("none", "ieee") for matmul in _MATMULS):
            for matmul in _MATMULS:
                stack.callback(setattr, matmul, "fp32_precision", matmul.fp32_precision)
            with suppress(RuntimeError):  # raised if the caller used only the newer settings above
                older = torch.get_float32_matmul_precision()
                stack.callback(torch.set_float32_matmul_precision, older)
            torch.set_float32_matmul_precision("highest")
        yield


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch's random streams on the CPU and on `device`, and put them back afterwards."""
    gpus = [device.index] if device.type == "cuda" else []
    if not _RANDOM_STREAMS.acquire(timeout=_MAX_WAIT):
        raise InputError("another thread keeps torch's random numbers: use processes, not threads")
    with ExitStack() as stack:
        stack.callback(_RANDOM_STREAMS.release)
        stack.enter_context(torch.random.fork_rng(gpus, device_type="cuda"))
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            torch.cuda.default_generators[gpu].manual_seed(seed)
        yield
