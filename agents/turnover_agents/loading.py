"""Loads an agent from its description, and seats it for a game."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, Union, cast

from turnover_agents.core import kinds
from turnover_agents.core.agent_record import AgentRecord, training_config
from turnover_agents.core.agent_spec import AgentSpec, is_agent, name_text, network_file, parse
from turnover_agents.core.checkpoint_header import (
    holds_value_network,
    stored_agent,
    warn_of_other_game,
)
from turnover_agents.core.kinds import Kind
from turnover_agents.core.mixture import Mixture
from turnover_agents.core.protocol import Agent, ShippedAgent
from turnover_agents.core.seat import Seat
from turnover_agents.core.user_code import Code, code_name, import_named, signature_error
from turnover_agents.core.validation import reseed
from turnover_env.engine.dealing import MAX_SEED
from turnover_env.errors import InputError, count, one_of
from turnover_env.options import GameOptions

if TYPE_CHECKING:
    from torch import nn

    from turnover_agents.networks.network import Network

# An agent, or anything that `load_agent` takes.
Player: TypeAlias = Union[Agent, str, os.PathLike[str], "nn.Module", AgentRecord, AgentSpec]
_KIND_OF_NETWORK = {"policy": kinds.POLICY, "value": kinds.VALUE}


def load_agent(
    name: "str | os.PathLike[str] | nn.Module | AgentRecord | AgentSpec",
    *,
    seed: int | None = None,
    deterministic: bool = False,
    **options: Any,
) -> Agent:
    """Create the agent that `name` describes.

    Args:
        name: A shipped name such as `"expert"`, a checkpoint file, a run folder, or
            `"module:factory"`. Options may follow it, as in `"quick,deterministic=true"`, and
            these override the keyword arguments. It may also be a torch module that maps
            observations (N, 560) to logits (N, 52) and values (N,). The agent then plays with a
            copy of the module, in evaluation mode.
        seed: Seeds the agent's random choices, in 0..2**64 - 1. None gives an unpredictable seed.
        deterministic: If true, a network plays its most probable card and does not sample.
            Agents without this option ignore it.
        **options: Passed to the agent. A network takes `device` (the CPU by default), and the
            searching agents take `budget`. The checkpoint of a user's own network needs `module`,
            which is the class or the `module:Class` to import. A torch module takes
            `trained_heads`, as `save_agent` does. The `network` of `search` and the `prior` of
            `expectimax` may be a name, a torch module or a loaded network. With `agent`, a class or
            its `module:Class`, a network plays inside `agent(network, seed=seed, **options)`.

    Returns:
        A new agent.

    Raises:
        ValueError: If the name is unknown, the checkpoint is damaged, an option is not accepted,
            or the factory's result has no `act` method.
    """
    spec = name.located().spec if isinstance(name, AgentRecord) else parse(name)
    if spec.kind == kinds.OBJECT:
        if not isinstance(name, AgentRecord):
            raise InputError(f"this {spec.text} is an agent already, and needs no loading")
        # A run's records may hold objects. Such an agent is seeded, and is not created again.
        reseed(spec.target, "object", str(seed))
        return spec.target
    if spec.kind == kinds.MIXTURE:
        seats = [
            Seat(load_agent(member, seed=seed, deterministic=deterministic, **options), member.text)
            for member in spec.members
        ]
        return cast(Agent, Mixture(seats, list(map(float, spec.weights)), seed))
    if _is_network(spec) and ("network" in options or "network" in spec.written):
        raise InputError(f"agent {spec.text!r} is a network already, so it takes no network")
    # A `seed` in the name of `llm` is a field of its requests, which some servers refuse.
    seed_key = "agent_seed" if spec.kind.calls_server else "seed"
    options = {seed_key: seed, **options, **spec.options}
    if deterministic:
        options.setdefault("deterministic", deterministic)
    if options[seed_key] is not None:
        options[seed_key] = count("seed", options[seed_key], 0, MAX_SEED)
    one_of("deterministic", options.get("deterministic", False), (True, False))
    return _create(spec, options)


def mixture(
    agents: Sequence[Player], weights: Sequence[float], *, seed: int | None = None
) -> Agent:
    """An agent that draws one of `agents` for each episode, in proportion to `weights`.

    As a name, it is written `0.7*expert+0.3*quick`. It has a memory: see `Agent`.

    Raises:
        ValueError: An agent cannot be loaded, a weight is negative, or none is above 0.
    """
    seats = [Seat(as_agent(agent, seed), name_of(agent)) for agent in agents]
    return cast(Agent, Mixture(seats, list(map(float, weights)), seed))


def name_of(player: Player) -> str:
    """The name that was given, or the class name of an object."""
    if isinstance(player, AgentRecord):
        return player.name
    if isinstance(player, AgentSpec):
        return player.text
    return name_text(player) if isinstance(player, str | os.PathLike) else type(player).__name__


def as_agent(player: Player, seed: int | None) -> Agent:
    """`player` itself if it is an agent, or else what `load_agent` makes of it with `seed`."""
    given: Any = player
    return given if is_agent(given) else load_agent(given, seed=seed)


def take_seat(
    player: Player,
    options: GameOptions,
    seed: int | None,
    seat_class: type[Seat] = Seat,
) -> Seat:
    """Load `player`, and seat it for games with these `options`.

    This raises an InputError if the agent cannot play them, and warns if it was trained for others.
    """
    seat = seat_class(as_agent(player, seed), name_of(player))
    if isinstance(seat.agent, ShippedAgent):
        seat.agent.check_game(options.setup)
    elif isinstance(player, AgentRecord) and player.spec.kind == kinds.OWN_AGENT:
        warn_of_other_game(player.name, training_config(player.network), options.setup)
    return seat


def network_agent(
    network: "Network",
    seed: int | None = None,
    *,
    own: Code | None = None,
    deterministic: bool = False,
) -> Agent:
    """An agent that plays with `network` itself, and not with a copy.

    `own` is a user's agent class to play it in. By default the shipped agent for its kind is used.
    """
    factory = import_named(own) if own else _shipped_factory(_KIND_OF_NETWORK[network.kind])
    options: dict[str, Any] = {"seed": seed}
    if deterministic:
        options["deterministic"] = True
    return _call_factory(partial(factory, network), code_name(factory), options)


def _is_network(spec: AgentSpec) -> bool:
    """Whether the agent was given as a network: either a checkpoint or a torch module."""
    return spec.is_network or spec.kind == kinds.MODULE


def _create(spec: AgentSpec, options: dict[str, Any]) -> Agent:
    """Create a single agent. The options that the loader itself uses are removed from `options`."""
    kind = spec.kind
    if _is_network(spec):
        own_agent = options.pop("agent", None)
        if own_agent not in (None, kinds.BARE_NETWORK):
            return _create_own_agent(spec, own_agent, options)
        if kind == kinds.OWN_AGENT:
            kind = _kind_of_bare_network(options["network"], is_requested=own_agent is not None)
    networks: dict[str, Any] = {}
    if kind == kinds.MODULE:
        networks["network"] = _copy_of_module(spec.target, options.pop("trained_heads", None))
        kind = _KIND_OF_NETWORK[networks["network"].kind]
    for key in kind.network_options:
        given = options.pop(key, None)
        if given is not None:
            networks[key] = _network_source(given)
    factory = import_named(spec.source) if kind.runs_code else _shipped_factory(kind)
    if networks:
        factory = partial(factory, **networks)
    return _call_factory(factory, spec.source or spec.text, options)


def _create_own_agent(spec: AgentSpec, code: Code, options: dict[str, Any]) -> Agent:
    """The user's agent that `code` names, playing with the network of `spec`."""
    from turnover_agents.networks import checkpoint  # loads torch

    if spec.kind == kinds.MODULE:
        network = _copy_of_module(spec.target, options.pop("trained_heads", None))
    else:
        file = network_file(options.pop("network"))
        network = checkpoint.load(file, options.pop("module", "")).network
    if "device" in options:
        from turnover_env.devices import checked_device  # loads torch

        network.to(checked_device(options.pop("device")))
    return _call_factory(partial(import_named(code), network), code_name(code), options)


def _kind_of_bare_network(name: str, *, is_requested: bool) -> Kind:
    """The kind of the network in a checkpoint that was saved with a user's agent.

    The network alone plays differently from that agent, so the user must request it.
    """
    file = network_file(name)
    if not is_requested:
        stored = stored_agent(file)
        raise InputError(
            f"{name} plays inside {stored!r}, and a checkpoint imports nothing by itself. If you "
            f"trust that code, name it with agent={stored}. For the network alone, write "
            f"agent={kinds.BARE_NETWORK}"
        )
    return kinds.VALUE if holds_value_network(file) else kinds.POLICY


def _call_factory(factory: Callable[..., Any], label: str, options: dict[str, Any]) -> Agent:
    """`factory(**options)`, with checks of the options and the result. Errors name `label`."""
    # Every agent accepts `deterministic`, but only factories with that parameter receive it.
    if "deterministic" in options and signature_error(factory, options):
        del options["deterministic"]
    if reason := signature_error(factory, options):
        raise InputError(f"agent {label!r} {reason}")
    agent = factory(**options)
    if not is_agent(agent):
        raise InputError(f"{label!r} gave a {type(agent).__name__}, which has no act() method")
    return agent


def _shipped_factory(kind: Kind) -> Callable[..., Agent]:
    module, attribute = kind.factory.split(":")
    return getattr(import_module(f"{__package__}.{module}"), attribute)


def _network_source(given: Any) -> "Path | Network":
    """The checkpoint or the network that an option such as `network` stands for."""
    if isinstance(given, str | os.PathLike):
        return network_file(name_text(given))
    if isinstance(given, ShippedAgent):
        return given.only_network()
    return _copy_of_module(given, None)


def _copy_of_module(module: object, trained_heads: Sequence[str] | None) -> "Network":
    from torch import nn

    from turnover_agents.networks.live_modules import copy_as_network

    if isinstance(module, type):
        raise InputError(f"{module.__name__} is a class: pass an instance of it")
    if not isinstance(module, nn.Module):
        raise InputError(
            f"{type(module).__name__} is not an agent: it has no act() method, and is neither a "
            "name nor a torch module"
        )
    return copy_as_network(module, None, trained_heads)
