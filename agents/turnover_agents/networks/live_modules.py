"""Turns a torch module that is in memory into an agent or a checkpoint."""

import copy
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any, cast

import numpy as np
from torch import Tensor, nn

from turnover_agents.core.protocol import ShippedAgent
from turnover_agents.core.user_code import code_name, signature_error
from turnover_agents.networks import checkpoint
from turnover_agents.networks.network import Network
from turnover_agents.networks.network_agent import NetworkAgent
from turnover_agents.networks.suit_network import SuitNetwork
from turnover_agents.networks.torch_state import default_torch_state
from turnover_agents.networks.user_network import UserNetwork, UserNetworkConfig
from turnover_agents.networks.value_network import ValueNetwork
from turnover_env import BatchEnv
from turnover_env.errors import InputError, one_of
from turnover_env.text_files import user_path


def save_agent(
    module: nn.Module | NetworkAgent,
    path: str | os.PathLike[str],
    *,
    module_options: Mapping[str, Any] | None = None,
    trained_heads: Sequence[str] | None = None,
) -> None:
    """Write a module's weights as a checkpoint, which `load_agent` and every command take.

    The file holds no code. So unless `module` is a `SuitNetwork` itself, loading it needs the
    class again, as in `load_agent(path, module=Net)` or `PATH,module=my_file:Net`.

    Args:
        module: A torch module that maps observations (N, 560) to logits (N, 52) and values (N,),
            or a network agent from `load_agent`. A deterministic agent stays deterministic.
        path: The file to write, usually `NAME.safetensors`. An existing file is replaced.
        module_options: The keyword arguments that rebuild the module from its class, as JSON
            values. The default is none, or the sizes for a subclass of `SuitNetwork` that takes
            them.
        trained_heads: Those of `"margin"` and `"outcome"` that your own code has trained. Search
            and analysis refuse any other. For a plain module, `["margin"]` says that its value is
            the margin still to come, in units of four tricks. The default is none, or those of the
            checkpoint that the weights came from, if they have not changed since.

    Raises:
        ValueError: If the class and `module_options` do not rebuild a module that plays the same.
            Nothing is written then.
    """
    deterministic = isinstance(module, NetworkAgent) and module.deterministic
    if isinstance(module, ShippedAgent):
        module = module.only_network()
    if not isinstance(module, nn.Module):
        raise InputError(f"save_agent takes a torch module, not a {type(module).__name__}")
    network = copy_as_network(module, module_options, trained_heads)
    if deterministic:
        network.config = replace(network.config, deterministic=True)
    try:
        check_rebuilding(network)
    except (InputError, TypeError) as error:
        raise InputError(
            f"{type(module).__name__} cannot be rebuilt from its class and its weights: {error}. "
            "If its constructor needs arguments, pass them as module_options"
        ) from error
    training = network.origin.training if network.origin else {}
    checkpoint.save(user_path(path), network, training)


@default_torch_state()
def copy_as_network(
    module: nn.Module, options: Mapping[str, Any] | None, heads: Sequence[str] | None
) -> Network:
    """A copy of `module` as a network on the CPU, in evaluation mode. The original is unchanged.

    `options` and `heads` are the `module_options` and `trained_heads` of `save_agent`.
    """
    module = getattr(module, "_orig_mod", module)  # the module inside torch.compile's wrapper
    network = _as_network(_deep_copy(module).cpu(), options).eval()
    if isinstance(network, UserNetwork):
        network.require_independent_rows()
    if network.origin and not checkpoint.unchanged_origin(network):
        # The weights have changed since they were loaded, so the checkpoint does not describe them.
        network.origin = None
        network.trained_heads = ()
    if heads is not None:
        if isinstance(heads, str):
            heads = [heads]
        for head in heads:
            one_of("a trained head of this module", head, network.head_weights())
        network.trained_heads = tuple(heads)
    return network


def _deep_copy(module: nn.Module) -> nn.Module:
    """`copy.deepcopy`, which would refuse a stored activation because of its gradient history."""
    detached = {}
    for submodule in module.modules():
        for value in vars(submodule).values():
            if isinstance(value, Tensor) and not value.is_leaf:
                detached[id(value)] = value.detach()
    return copy.deepcopy(module, memo=detached)


def _as_network(module: nn.Module, options: Mapping[str, Any] | None) -> Network:
    """`module` itself if a checkpoint can describe it, or else a `UserNetwork` that holds it."""
    if type(module) in (SuitNetwork, ValueNetwork) or isinstance(module, UserNetwork):
        return cast(Network, module)
    if isinstance(module, ValueNetwork):
        raise InputError(
            "a subclass of ValueNetwork cannot be an agent, because it cannot be rebuilt from a "
            "checkpoint"
        )
    if options is None and isinstance(module, SuitNetwork):
        sizes = asdict(module.config)
        options = {} if signature_error(type(module), sizes) else sizes
    try:
        json_options = json.loads(json.dumps(dict(options or {})))
    except (TypeError, ValueError) as error:
        raise InputError(f"module_options must be a dict of JSON values: {error}") from None
    config = UserNetworkConfig(
        module=code_name(type(module)),
        options=json_options,
        deterministic=isinstance(module, SuitNetwork) and module.config.deterministic,
        factory=type(module),
    )
    return UserNetwork(config, module)


def check_rebuilding(network: Network) -> None:
    """Raises an InputError unless a checkpoint of `network` would load and play the same."""
    rebuilt = checkpoint.build_network(network.config, network.state_dict()).to(network.device)
    if network.kind == "value":
        return  # A value network has no state other than its weights.
    step = BatchEnv(3).reset(seed=0)
    before = NetworkAgent(network, seed=0).probabilities(step.observation, step.action_mask)
    after = NetworkAgent(rebuilt, seed=0).probabilities(step.observation, step.action_mask)
    if not np.allclose(before, after, atol=1e-4):
        raise InputError(
            "the module plays differently when it is loaded from its weights: keep every random or "
            "changing tensor in a parameter or a persistent buffer"
        )
