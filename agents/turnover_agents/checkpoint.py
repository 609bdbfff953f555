"""The checkpoint format: one safetensors file with JSON metadata. Nothing in it is code."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from turnover_agents.files import write_atomically
from turnover_agents.network import Network
from turnover_agents.suit_network import Shape, SuitNetwork
from turnover_agents.user_code import IMPORT_NAME
from turnover_agents.user_network import UserNetwork, UserShape
from turnover_env import OBSERVATION_VERSION
from turnover_env.errors import InputError, integer

FORMAT_VERSION = 1
_METADATA_KEY = "turnover_bridge"
_KINDS = {Shape: "suits", UserShape: "user"}
_NETWORK = "network/"


@dataclass(frozen=True)
class Checkpoint:
    network: Network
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
    network: Network,
    metadata: Mapping[str, Any],
    extras: Mapping[str, Tensor] | None = None,
) -> None:
    """Write a checkpoint atomically."""
    header = {
        "format_version": FORMAT_VERSION,
        "observation_version": OBSERVATION_VERSION,
        "network": {"kind": _KINDS[type(network.shape)], **asdict(network.shape)},
        **metadata,
    }
    tensors = {**prefixed(_NETWORK, network.state_dict()), **(extras or {})}
    # Copies, since safetensors refuses tied weights.
    tensors = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    write_atomically(path, safetensors.torch.save(tensors, {_METADATA_KEY: json.dumps(header)}))


def load(path: Path, module: str = "") -> Checkpoint:
    """Read a checkpoint onto the CPU, or say what is wrong with the file.

    A user's network is rebuilt from `module`. The name stored in the file is never imported.
    """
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
        shape = _shape(metadata["network"])
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is a damaged checkpoint: {error}") from None
    if isinstance(shape, UserShape):
        if not module:
            raise InputError(
                f"{path} holds the weights of {shape.module!r}, and a checkpoint imports nothing "
                f"by itself. If you trust that code, name it with module={shape.module}"
            )
        shape = replace(shape, module=module)
    elif module:
        raise InputError(f"{path} holds the built-in network, so it takes no module")
    try:
        network = build_network(shape, under(_NETWORK, tensors))
    except InputError as error:
        problem = f"does not load into {module}" if module else "is a damaged checkpoint"
        raise InputError(f"{path} {problem}: {error}") from None
    extras = {name: t for name, t in tensors.items() if not name.startswith(_NETWORK)}
    return Checkpoint(network, metadata, extras)


def new_network(shape: Shape | UserShape) -> Network:
    """A network with weights from torch's random stream, in evaluation mode."""
    return (SuitNetwork(shape) if isinstance(shape, Shape) else UserNetwork(shape)).eval()


def build_network(shape: Shape | UserShape, weights: Mapping[str, Tensor]) -> Network:
    """A network holding a copy of `weights`. The caller's random stream is left as it was."""
    # Checked first, so that a false shape cannot ask for much more memory than the file fills.
    given = sum(map(torch.numel, weights.values()))
    if isinstance(shape, Shape) and shape.blocks * (shape.width**2 + shape.context**2) > given:
        raise InputError("its weights do not fit its network shape")
    with torch.random.fork_rng(devices=[]):
        network = new_network(shape)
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


def _shape(entry: Mapping[str, Any]) -> Shape | UserShape:
    if entry["kind"] == _KINDS[UserShape]:
        if not IMPORT_NAME.fullmatch(entry["module"]):
            raise InputError("the name of its module is not of the form module:name")
        return UserShape(module=entry["module"], options=dict(entry["options"]))
    if entry["kind"] != _KINDS[Shape]:
        raise InputError(f"its network is of the unknown kind {entry['kind']!r}")
    sizes = {
        name: integer(name, entry[name], 1, 1 << 16) for name in ("width", "context", "blocks")
    }
    predicts_outcome = bool(entry.get("predicts_outcome"))
    return Shape(**sizes, sees_score=bool(entry["sees_score"]), predicts_outcome=predicts_outcome)
