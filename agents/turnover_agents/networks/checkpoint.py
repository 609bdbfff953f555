"""The checkpoint format: one safetensors file with JSON metadata. Nothing in it is code."""

import json
from collections.abc import Callable, Mapping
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
from turnover_agents.core.user_code import IMPORT_NAME, code_name
from turnover_agents.networks.network import Network, Origin
from turnover_agents.networks.suit_network import NetworkConfig, SuitNetwork
from turnover_agents.networks.torch_state import default_torch_state, seeded
from turnover_agents.networks.user_network import UserNetwork, UserNetworkConfig, make_module
from turnover_agents.networks.value_network import ValueConfig, ValueNetwork
from turnover_env import OBSERVATION_VERSION
from turnover_env.errors import InputError

FORMAT_VERSION = 3  # adds `sees_rules` to a value network, and `observation_version` to a module
Shape = NetworkConfig | ValueConfig | UserNetworkConfig
_KINDS: dict[Any, str] = {NetworkConfig: "suits", ValueConfig: "value", UserNetworkConfig: "user"}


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
    write_atomically(path, serialize(network, metadata, extras))


def serialize(
    network: Network, metadata: Mapping[str, Any], extras: Mapping[str, Tensor] | None = None
) -> bytes:
    """The content of a checkpoint file."""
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
    if others := [name for name, value in tensors.items() if not isinstance(value, Tensor)]:
        raise InputError(f"a checkpoint holds only tensors, and {others[0]} is none")
    # Copies, since safetensors refuses tied weights.
    tensors = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    header["sha256"] = _checksum(tensors)
    # safetensors makes two more copies, and aborts the process if memory runs out. This raises.
    torch.empty(2 * sum(tensor.nbytes for tensor in tensors.values()), dtype=torch.uint8)
    return safetensors.torch.save(tensors, {METADATA_KEY: json.dumps(header)})


@default_torch_state()
def load(path: Path, module: str | Callable[..., Any] = "") -> Checkpoint:
    """Read a checkpoint onto the CPU, or say what is wrong with the file.

    A user's network is rebuilt from `module`, a class or its name. The name stored in the file is
    never imported.
    """
    module_name = code_name(module)
    try:
        with safetensors.safe_open(path, framework="pt") as file:
            metadata = _metadata(path, file.metadata())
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
    try:
        shape = _shape(metadata["network"], metadata["observation_version"])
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
    heads = (metadata if "trained_heads" in metadata else read_header(path)).get("trained_heads")
    network.trained_heads = tuple(h for h in network.head_weights() if h in (heads or ()))
    network.origin = Origin(
        checkpoint_name(path),
        weights_checksum(network),
        {key: metadata[key] for key in ("config", "step") if key in metadata},
    )
    extras = {name: t for name, t in tensors.items() if not name.startswith(NETWORK_PREFIX)}
    return Checkpoint(network, metadata, extras)


def as_network(source: Network | Path, module: str | Callable[..., Any] = "") -> Network:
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
    # Checked first, so that a false shape cannot ask for much more memory than the file fills.
    given = sum(map(torch.numel, weights.values()))
    if not isinstance(shape, UserNetworkConfig) and shape.fewest_weights > given:
        raise InputError("its weights do not fit its network shape")
    with seeded(0, torch.device("cpu")):
        network = new_network(shape)
    # torch.compile puts this in the names of a module's weights.
    own_names = {name.replace("_orig_mod.", ""): name for name in network.state_dict()}
    weights = {own_names.get(k.replace("_orig_mod.", ""), k): t for k, t in weights.items()}
    if misfits := _misfits(network.state_dict(), weights):
        more = f", and {len(misfits) - 6} more" if misfits[6:] else ""
        raise InputError(f"its weights do not fit its network: {', '.join(misfits[:6])}{more}")
    # A buffer may hold infinities, as an attention mask does.
    trained = {name for name, _ in network.named_parameters()}
    for name, tensor in weights.items():
        if (~tensor.isfinite() if name in trained else tensor.isnan()).any():
            raise InputError(f"its weights {name} are not finite")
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
    flat = {name: t.cpu().contiguous().reshape(-1) for name, t in tensors.items()}
    return checksum({name: t.view(torch.uint8).numpy() for name, t in flat.items()})


def _misfits(wanted: Mapping[str, Tensor], given: Mapping[str, Tensor]) -> list[str]:
    problems = [f"{name} is missing" for name in wanted if name not in given]
    problems += [f"{name} is unexpected" for name in given if name not in wanted]
    return problems + [
        f"{name} has shape {tuple(given[name].shape)} in place of {tuple(tensor.shape)}"
        for name, tensor in wanted.items()
        if name in given and given[name].shape != tensor.shape
    ]


def _metadata(path: Path, entries: Mapping[str, str] | None) -> dict[str, Any]:
    try:
        metadata = json.loads((entries or {})[METADATA_KEY])
        version, observation = metadata["format_version"], metadata["observation_version"]
    except (KeyError, TypeError, ValueError):
        raise InputError(f"{path} is not a turnover-bridge checkpoint") from None
    for what, found, known in (
        ("format", version, FORMAT_VERSION),
        ("observation", observation, OBSERVATION_VERSION),
    ):
        if found not in range(1, known + 1):
            raise InputError(
                f"{path} has {what} version {found}, and this release reads up to {known}: "
                "upgrade turnover-bridge"
            )
    return metadata


def _shape(entry: Mapping[str, Any], observation_version: int) -> Shape:
    given: dict[str, Any] = {name: value for name, value in entry.items() if name != "kind"}
    if entry["kind"] == _KINDS[UserNetworkConfig]:
        if not IMPORT_NAME.fullmatch(entry["module"]):
            raise InputError("the name of its module is not of the form module:name")
        return UserNetworkConfig(
            **{"observation_version": observation_version, **given}, factory=None
        )
    for kind, name in _KINDS.items():
        if entry["kind"] == name:
            return TypeAdapter(kind).validate_python(asdict(kind(**given)))
    raise InputError(f"its network is of the unknown kind {entry['kind']!r}")
