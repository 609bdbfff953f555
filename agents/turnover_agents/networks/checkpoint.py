"""The checkpoint format: one safetensors file with JSON metadata. Nothing in it is code."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from pydantic import TypeAdapter
from torch import Tensor

from turnover_agents.core.checkpoint_files import checkpoint_name
from turnover_agents.core.checkpoint_header import (
    METADATA_KEY,
    NETWORK_PREFIX,
    checksum,
    read_header,
)
from turnover_agents.core.files import write_atomically
from turnover_agents.core.older_formats.headers import upgraded_user_network
from turnover_agents.core.store import check_version
from turnover_agents.core.user_code import IMPORT_NAME, Code, code_name
from turnover_agents.networks.network import Network, Origin
from turnover_agents.networks.suit_network import NetworkConfig, SuitNetwork
from turnover_agents.networks.torch_state import default_torch_state, seeded
from turnover_agents.networks.user_network import UserNetwork, UserNetworkConfig, make_module
from turnover_agents.networks.value_network import ValueConfig, ValueNetwork
from turnover_env import OBSERVATION_VERSION
from turnover_env.errors import InputError

FORMAT_VERSION = 3  # `core/older_formats/headers.py` lists what the earlier versions lack
_MOST_MISMATCHES_SHOWN = 6

Shape = NetworkConfig | ValueConfig | UserNetworkConfig  # all that is needed to build a network
# The `kind` under which a header stores each type of shape.
_KINDS: dict[Any, str] = {NetworkConfig: "suits", ValueConfig: "value", UserNetworkConfig: "user"}


@dataclass(frozen=True)
class Checkpoint:
    """The content of a checkpoint file."""

    network: Network
    metadata: dict[str, Any]
    extras: dict[str, Tensor]  # every tensor that is not the network's, such as a trainer's state


def under(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The tensors whose names start with `prefix`, named without it."""
    return {
        name.removeprefix(prefix): tensor
        for name, tensor in tensors.items()
        if name.startswith(prefix)
    }


def prefixed(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The tensors with `prefix` before each name. This is the reverse of `under`."""
    return {prefix + name: tensor for name, tensor in tensors.items()}


def save(
    path: Path,
    network: Network,
    metadata: Mapping[str, Any],
    extras: Mapping[str, Tensor] | None = None,
) -> None:
    """Write a checkpoint atomically."""
    write_atomically(path, serialize(network, metadata, extras))


def serialize(
    network: Network, metadata: Mapping[str, Any], extras: Mapping[str, Tensor] | None = None
) -> bytes:
    """The content of a checkpoint file."""
    # A user's class is code, so only its name is stored.
    names = [field.name for field in fields(network.config) if field.name != "factory"]
    shape = {name: getattr(network.config, name) for name in names}
    header = {
        "format_version": FORMAT_VERSION,
        "observation_version": OBSERVATION_VERSION,
        "network": {"kind": _KINDS[type(network.config)], **shape},
        "trained_heads": network.trained_heads,
        **metadata,
    }
    tensors = {**prefixed(NETWORK_PREFIX, network.state_dict()), **(extras or {})}
    others = [name for name, value in tensors.items() if not isinstance(value, Tensor)]
    if others:
        raise InputError(f"a checkpoint holds only tensors, and {others[0]} is not a tensor")
    # They are copied, since safetensors refuses tied weights.
    tensors = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    header["sha256"] = _checksum(tensors)
    # safetensors makes two more copies, and aborts the process if memory runs out. Allocating that
    # much first raises an ordinary exception instead.
    torch.empty(2 * sum(tensor.nbytes for tensor in tensors.values()), dtype=torch.uint8)
    return safetensors.torch.save(tensors, {METADATA_KEY: json.dumps(header)})


@default_torch_state()
def load(path: Path, module: Code = "") -> Checkpoint:
    """Read a checkpoint onto the CPU, or raise an InputError that says what is wrong with it.

    A user's network is rebuilt from `module`, a class or its name. The name stored in the file is
    never imported.
    """
    module_name = code_name(module)
    metadata, tensors = _read_file(path)
    try:
        shape = _stored_shape(metadata)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is a damaged checkpoint: {error}") from None
    if isinstance(shape, UserNetworkConfig):
        if not module:
            raise InputError(
                f"{path} holds the weights of {shape.module!r}, and a checkpoint imports nothing "
                f"by itself. If you trust that code, name it with module={shape.module}, or from "
                "Python pass the class as module"
            )
        shape = replace(shape, module=module_name, factory=module if callable(module) else None)
    elif module:
        raise InputError(f"{path} holds the built-in network, so it takes no module")
    try:
        network = build_network(shape, under(NETWORK_PREFIX, tensors))
    except InputError as error:
        problem = f"does not load into {module_name}" if module else "is a damaged checkpoint"
        raise InputError(f"{path} {problem}: {error}") from None
    if isinstance(network, UserNetwork):
        network.require_independent_rows()
    heads = _stored_heads(path, metadata)
    network.trained_heads = tuple(head for head in network.head_weights() if head in heads)
    training: dict[str, Any] = {key: metadata[key] for key in ("config", "step") if key in metadata}
    network.origin = Origin(checkpoint_name(path), weights_checksum(network), training)
    extras = {
        name: tensor for name, tensor in tensors.items() if not name.startswith(NETWORK_PREFIX)
    }
    return Checkpoint(network, metadata, extras)


def as_network(source: Network | Path, module: Code = "") -> Network:
    """`source` if it is a network, or else the one in that checkpoint file."""
    return source if isinstance(source, Network) else load(source, module).network


@default_torch_state()
def new_network(shape: Shape) -> Network:
    """A network with weights from torch's random stream, in evaluation mode."""
    if isinstance(shape, NetworkConfig):
        return SuitNetwork(**asdict(shape)).eval()
    if isinstance(shape, ValueConfig):
        return ValueNetwork(**asdict(shape)).eval()
    return UserNetwork(shape, make_module(shape)).eval()


@default_torch_state()
def build_network(shape: Shape, weights: Mapping[str, Tensor]) -> Network:
    """A network holding a copy of `weights`. The caller's random stream is left as it was."""
    # This is checked first, so that a false shape cannot take much more memory than its file.
    weight_count = sum(map(torch.numel, weights.values()))
    if not isinstance(shape, UserNetworkConfig) and shape.fewest_weights > weight_count:
        raise InputError("its weights do not fit its network shape")
    with seeded(0, torch.device("cpu")):
        network = new_network(shape)
    weights = _with_names_of(network, weights)
    _require_fit(network, weights)
    _require_finite(network, weights)
    network.load_state_dict(weights)
    return network


def weights_checksum(network: Network) -> str:
    """The checksum that the record of an agent with this network has."""
    return _checksum(prefixed(NETWORK_PREFIX, network.state_dict()))


def unchanged_origin(network: Network) -> Origin | None:
    """The checkpoint that `network` was loaded from, unless its weights have changed since."""
    origin = network.origin
    return origin if origin and origin.weights == weights_checksum(network) else None


def origin_names(*networks: Network) -> list[str]:
    """The names of the checkpoints whose weights these networks have."""
    return [origin.name for origin in map(unchanged_origin, networks) if origin]


def _checksum(tensors: Mapping[str, Tensor]) -> str:
    as_bytes = {
        name: tensor.cpu().contiguous().reshape(-1).view(torch.uint8).numpy()
        for name, tensor in tensors.items()
    }
    return checksum(as_bytes)


def _with_names_of(network: Network, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """`weights` under the network's own names, whether or not either side was compiled."""

    def uncompiled(name: str) -> str:
        return name.replace("_orig_mod.", "")  # which torch.compile adds

    own_names = {uncompiled(name): name for name in network.state_dict()}
    return {own_names.get(uncompiled(name), name): tensor for name, tensor in weights.items()}


def _require_fit(network: Network, weights: Mapping[str, Tensor]) -> None:
    """Raise an InputError unless `weights` have the names and shapes of the network's own."""
    wanted = network.state_dict()
    problems = [f"{name} is missing" for name in wanted if name not in weights]
    problems += [f"{name} is unexpected" for name in weights if name not in wanted]
    for name, tensor in wanted.items():
        if name in weights and weights[name].shape != tensor.shape:
            found = tuple(weights[name].shape)
            problems.append(f"{name} has shape {found} in place of {tuple(tensor.shape)}")
    if problems:
        shown = ", ".join(problems[:_MOST_MISMATCHES_SHOWN])
        if len(problems) > _MOST_MISMATCHES_SHOWN:
            shown += f", and {len(problems) - _MOST_MISMATCHES_SHOWN} more"
        raise InputError(f"its weights do not fit its network: {shown}")


def _require_finite(network: Network, weights: Mapping[str, Tensor]) -> None:
    parameters = {name for name, _ in network.named_parameters()}
    for name, tensor in weights.items():
        # A buffer may hold infinities, as an attention mask does.
        is_invalid = ~tensor.isfinite() if name in parameters else tensor.isnan()
        if is_invalid.any():
            raise InputError(f"its weights {name} are not finite")


def _read_file(path: Path) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """A checkpoint's metadata and all its tensors, after checks of its versions and checksum."""
    try:
        with safetensors.safe_open(path, framework="pt") as file:
            metadata = _checked_metadata(path, file.metadata())
            names = file.keys()
            tensors = {name: file.get_tensor(name).clone() for name in names}
    except safetensors.SafetensorError as error:
        raise InputError(f"{path} is truncated, or is not a safetensors file ({error})") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error}") from None
    if "sha256" in metadata and metadata["sha256"] != _checksum(tensors):
        raise InputError(
            f"{path} is a damaged checkpoint: its tensors do not match its checksum. "
            "If you changed them on purpose, remove sha256 from its metadata"
        )
    return metadata, tensors


def _checked_metadata(path: Path, entries: Mapping[str, str] | None) -> dict[str, Any]:
    try:
        metadata = json.loads((entries or {})[METADATA_KEY])
        format_version = metadata["format_version"]
        observation_version = metadata["observation_version"]
    except (KeyError, TypeError, ValueError):
        raise InputError(f"{path} is not a turnover-bridge checkpoint") from None
    check_version(path, "format", format_version, FORMAT_VERSION)
    check_version(path, "observation", observation_version, OBSERVATION_VERSION)
    return metadata


def _stored_shape(metadata: Mapping[str, Any]) -> Shape:
    """The shape of a checkpoint's network. A damaged one raises a KeyError or a similar error."""
    kind = metadata["network"]["kind"]
    is_users = kind == _KINDS[UserNetworkConfig]
    entry = upgraded_user_network(metadata) if is_users else metadata["network"]
    values = {name: value for name, value in entry.items() if name != "kind"}
    if is_users:
        if not IMPORT_NAME.fullmatch(values["module"]):
            raise InputError("the name of its module is not of the form module:name")
        return UserNetworkConfig(**values, factory=None)
    for shape_class, name in _KINDS.items():
        if kind == name:
            # The class refuses unknown keys, and pydantic then checks the values.
            return TypeAdapter(shape_class).validate_python(asdict(shape_class(**values)))
    raise InputError(f"its network is of the unknown kind {kind!r}")


def _stored_heads(path: Path, metadata: Mapping[str, Any]) -> Sequence[str]:
    """The names of a checkpoint's trained heads. `read_header` infers them for an older file."""
    header = metadata if "trained_heads" in metadata else read_header(path)
    return header.get("trained_heads") or ()
