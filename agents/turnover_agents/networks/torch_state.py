"""Context managers that set torch's global state for a computation, and then restore it."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import torch

from turnover_env.errors import InputError

# torch's random streams belong to the whole process, so only one thread may seed them at a time.
_RANDOM_STREAMS = threading.RLock()
_MAX_WAIT_SECONDS = 600
_MATMULS = torch.backends.cuda.matmul, torch.backends.mkldnn.matmul  # type: ignore[attr-defined]


@contextmanager
def default_torch_state() -> Iterator[None]:
    """Use torch's default gradient mode, dtype, device and precision within the block.

    The dtype and the precision belong to the whole process, so they are set only if they differ.
    """
    with ExitStack() as stack:
        stack.enter_context(torch.inference_mode(False))  # this also enables gradients
        for device_type in ("cpu", "cuda"):
            if torch.is_autocast_enabled(device_type):
                stack.enter_context(torch.autocast(device_type, enabled=False))
        if torch.get_default_device().type != "cpu":
            stack.enter_context(torch.device("cpu"))
        dtype = torch.get_default_dtype()
        if dtype != torch.float32:
            stack.callback(torch.set_default_dtype, dtype)
            torch.set_default_dtype(torch.float32)
        if not torch.backends.mkldnn.enabled:
            stack.callback(setattr, torch.backends.mkldnn, "enabled", False)
            torch.backends.mkldnn.enabled = True  # type: ignore[assignment]
        if any(matmul.fp32_precision not in ("none", "ieee") for matmul in _MATMULS):
            _use_full_precision(stack)
        yield


def _use_full_precision(stack: ExitStack) -> None:
    """Multiply float32 matrices in full precision, until `stack` is closed.

    torch has a setting for each backend, and an older one for all of them. Both are restored.
    """
    for matmul in _MATMULS:
        stack.callback(setattr, matmul, "fp32_precision", matmul.fp32_precision)
    # Reading the older setting raises an error if the caller has used only the newer ones.
    with suppress(RuntimeError):
        precision = torch.get_float32_matmul_precision()
        stack.callback(torch.set_float32_matmul_precision, precision)
    torch.set_float32_matmul_precision("highest")


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch's random streams on the CPU and on `device`, and put them back afterwards."""
    gpus = [device.index] if device.type == "cuda" else []
    if not _RANDOM_STREAMS.acquire(timeout=_MAX_WAIT_SECONDS):
        raise InputError(
            "timed out while another thread was using torch's random number generator: use "
            "processes, not threads"
        )
    with ExitStack() as stack:
        stack.callback(_RANDOM_STREAMS.release)
        stack.enter_context(torch.random.fork_rng(gpus, device_type="cuda"))
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            torch.cuda.default_generators[gpu].manual_seed(seed)
        yield
