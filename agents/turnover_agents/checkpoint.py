"""The checkpoint format: one safetensors file with JSON metadata. Nothing in it is code."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from turnover_agents.files import write_atomically
from turnover_agents.network import Shape, SuitNetwork
from turnover_env import OBSERVATION_VERSION
from turnover_env.errors import InputError, integer

FORMAT_VERSION = 1
_METADATA_KEY = "turnover_bridge"
_KIND = "suits"
_NETWORK = "network/"


@dataclass(frozen=True)
class Checkpoint:
    network: SuitNetwork
    metadata: dict[str, Any]
    extras: dict[str, Tensor]  # every tensor that is not the network's, such as a trainer's state


def under(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The tensors whose names start with `prefix`, named without it."""
    return {name.removeprefix(prefix): t for name, t in tensors.items() if name.startswith(prefix)}


def prefixed(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The reverse of `under`."""
    return {prefix + name: tensor for name, tensor in tensors.items()}


def save(
    path: Path,
    network: SuitNetwork,
    metadata: Mapping[str, Any],
    extras: Mapping[str, Tensor] | None = None,
) -> None:
    """Write a checkpoint atomically."""
    header = {
        "format_version": FORMAT_VERSION,
        "observation_version": OBSERVATION_VERSION,
        "network": {"kind": _KIND, **asdict(network.shape)},
        **metadata,
    }
    tensors = {**prefixed(_NETWORK, network.state_dict()), **(extras or {})}
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    write_atomically(path, safetensors.torch.save(tensors, {_METADATA_KEY: json.dumps(header)}))


def load(path: Path) -> Checkpoint:
    """Read a checkpoint onto the CPU, or say what is wrong with the file."""
    try:
        with safetensors.safe_open(path, framework="pt") as file:
            metadata = _metadata(path, (file.metadata() or {}).get(_METADATA_KEY))
            names = file.keys()
            tensors = {name: file.get_tensor(name).clone() for name in names}
    except safetensors.SafetensorError as error:
        raise InputError(f"{path} is truncated, or is not a safetensors file ({error})") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error}") from None
    try:
        network = build_network(_shape(metadata["network"]), under(_NETWORK, tensors))
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is a damaged checkpoint: {error}") from None
    extras = {name: t for name, t in tensors.items() if not name.startswith(_NETWORK)}
    return Checkpoint(network, metadata, extras)


def build_network(shape: Shape, weights: Mapping[str, Tensor]) -> SuitNetwork:
    """A network holding a copy of `weights`. The caller's random stream is left as it was."""
    # Checked first, so that a false shape cannot ask for much more memory than the file fills.
    if shape.blocks * (shape.width**2 + shape.context**2) > sum(map(torch.numel, weights.values())):
        raise InputError("its weights do not fit its network shape")
    with torch.random.fork_rng(devices=[]):
        network = SuitNetwork(shape)
    wanted = {name: tensor.shape for name, tensor in network.state_dict().items()}
    if wanted != {name: tensor.shape for name, tensor in weights.items()}:
        raise InputError("its weights do not fit its network shape")
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise InputError("some of its weights are not finite")
    network.load_state_dict(weights)
    return network


def _metadata(path: Path, text: str | None) -> dict[str, Any]:
    try:
        metadata = json.loads(text or "")
        version, observation = metadata["format_version"], metadata["observation_version"]
    except (KeyError, TypeError, ValueError):
        raise InputError(f"{path} is not a turnover-bridge checkpoint") from None
    for what, found, known in (
        ("format", version, FORMAT_VERSION),
        ("observation", observation, OBSERVATION_VERSION),
    ):
        if found != known:
            raise InputError(
                f"{path} has {what} version {found}, and this release reads version {known}: "
                "upgrade turnover-bridge"
            )
    return metadata


def _shape(entry: Mapping[str, Any]) -> Shape:
    if entry["kind"] != _KIND:
        raise InputError(f"its network is of the unknown kind {entry['kind']!r}")
    sizes = {
        name: integer(name, entry[name], 1, 1 << 16) for name in ("width", "context", "blocks")
    }
    return Shape(**sizes, sees_score=bool(entry["sees_score"]))
