"""Loads an agent from its name, or from a torch module."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias, Union, cast

from turnover_agents.core.agent_record import AgentRecord
from turnover_agents.core.checkpoint_header import holds_value_network
from turnover_agents.core.mixture import Mixture
from turnover_agents.core.names import (
    NASH,
    checkpoint_file,
    code_names,
    is_factory,
    mixture_members,
    split_options,
)
from turnover_agents.core.protocol import Agent
from turnover_agents.core.seat import ONE_SLOT, Seat
from turnover_agents.core.user_code import ObjectName, import_named, signature_error
from turnover_agents.core.validation import reseed
from turnover_agents.heuristics.baselines import GreedyAgent, RandomAgent
from turnover_agents.heuristics.expert import ExpertAgent
from turnover_env.engine.dealing import MAX_SEED
from turnover_env.errors import InputError, count, one_of
from turnover_env.options import GameOptions

if TYPE_CHECKING:
    from torch import nn

    from turnover_agents.networks.network import Network

# An agent, or anything that `load_agent` takes.
Player: TypeAlias = Union[Agent, str, os.PathLike[str], "nn.Module", AgentRecord]


def load_agent(
    name: "str | os.PathLike[str] | nn.Module | AgentRecord",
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
            `trained_heads`, as `save_agent` does.

    Returns:
        A new agent.

    Raises:
        ValueError: If the name is unknown, the checkpoint is damaged, an option is not accepted,
            or the factory's result has no `act` method.
    """
    network = ""
    if isinstance(name, AgentRecord):
        network, name = name.located().network, name.name
    if isinstance(name, ObjectName):  # an object in a training config
        reseed(agent := as_agent(name.target, seed), "object", str(seed))
        return agent
    if isinstance(name, str) and (members := mixture_members(name)):
        agents = [
            load_agent(each, seed=seed, deterministic=deterministic, **options)
            for _, each in members
        ]
        seats = [Seat(agent, each) for agent, (_, each) in zip(agents, members, strict=True)]
        return cast(Agent, Mixture(seats, [float(weight) for weight, _ in members], seed))
    base, inline_options = split_options(name_of(name))
    options = {"seed": seed, **options, **inline_options}
    if network and base == "search":
        options["network"] = network
    if deterministic:
        options.setdefault("deterministic", deterministic)
    if options["seed"] is not None:
        options["seed"] = count("seed", options["seed"], 0, MAX_SEED)
    one_of("deterministic", options.get("deterministic", False), (True, False))
    is_named = isinstance(name, str | os.PathLike)
    factory = _factory(base, network) if is_named else _module_factory(name)
    # Every agent accepts `deterministic`, but only factories with that parameter receive it.
    if "deterministic" in options and signature_error(factory, options):
        del options["deterministic"]
    if reason := signature_error(factory, options):
        raise InputError(f"agent {base!r} {reason}")
    agent = factory(**options)
    if not callable(getattr(agent, "act", None)):
        raise InputError(f"{base!r} gave a {type(agent).__name__}, which has no act() method")
    return agent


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
    if isinstance(player, AgentRecord):
        return player.name
    return os.fspath(player) if isinstance(player, str | os.PathLike) else type(player).__name__


def as_agent(player: Player, seed: int | None) -> Agent:
    """`player` itself if it is an agent, or else what `load_agent` makes of it with `seed`."""
    given: Any = player
    return given if callable(getattr(given, "act", None)) else load_agent(given, seed=seed)


def check_rules(player: str | AgentRecord, options: GameOptions) -> None:
    """Raises an InputError if a shipped agent cannot play this game. No user's code is run."""
    if members := mixture_members(name := name_of(player)):
        for _, member in members:
            check_rules(member, options)
        return
    may_refuse = options.size.variant or split_options(name)[0] == NASH
    if may_refuse and not (code_names(name) or isinstance(name, ObjectName)):
        Seat(load_agent(player, seed=0), name).start(ONE_SLOT, options)


def network_agent(network: "Network", seed: int | None = None) -> Agent:
    """The agent that plays with `network` itself, and not with a copy."""
    from turnover_agents.networks.network_agent import NetworkAgent
    from turnover_agents.networks.value_network import ValueNetwork

    if not isinstance(network, ValueNetwork):
        return NetworkAgent(network, seed=seed)
    from turnover_agents.search.expectimax import ExpectimaxAgent

    return ExpectimaxAgent(network, seed)


def _module_factory(module: object) -> Callable[..., Agent]:
    from torch import nn

    from turnover_agents.networks.live_modules import copy_as_network, module_agent
    from turnover_agents.networks.value_network import ValueNetwork

    if isinstance(module, type):
        raise InputError(f"{module.__name__} is a class: pass an instance of it")
    if callable(getattr(module, "act", None)) and not isinstance(module, nn.Module):
        raise InputError(f"this {type(module).__name__} is an agent already, and needs no loading")
    if not isinstance(module, nn.Module):
        raise InputError(
            f"{type(module).__name__} is not an agent: it has no act() method, and is neither a "
            "name nor a torch module"
        )
    if isinstance(module, ValueNetwork):
        from turnover_agents.search.expectimax import ExpectimaxAgent

        return partial(ExpectimaxAgent, cast(ValueNetwork, copy_as_network(module, None, None)))
    return partial(module_agent, module)


def _factory(name: str, network: str) -> Callable[..., Agent]:
    # Search loads numba and networks load torch, so each is imported only when it is named.
    match name:
        case "random":
            return RandomAgent
        case "greedy":
            return lambda seed: GreedyAgent()
        case "expert":
            return lambda seed: ExpertAgent()
        case "rollout" | "ismcts":
            from turnover_agents.search.classic import IsmctsAgent, RolloutAgent

            return RolloutAgent if name == "rollout" else IsmctsAgent
        case "search":
            from turnover_agents.search.guided import SearchAgent

            return SearchAgent
        case "nash":
            from turnover_agents.exact.nash import NashAgent

            return NashAgent
        case "llm":
            from turnover_agents.text.llm import llm_agent

            return llm_agent
    if is_factory(name):
        return import_named(name)
    path = checkpoint_file(network or name)
    if holds_value_network(path):
        from turnover_agents.search.expectimax import ExpectimaxAgent

        return partial(ExpectimaxAgent, path)
    from turnover_agents.networks.network_agent import load_network_agent

    return partial(load_network_agent, path)
