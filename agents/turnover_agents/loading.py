"""From a name to an agent."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

from turnover_agents.core.names import checkpoint_file, is_factory, split_options
from turnover_agents.core.protocol import Agent
from turnover_agents.core.user_code import import_named, refusal
from turnover_agents.heuristics.baselines import GreedyAgent, RandomAgent
from turnover_agents.heuristics.expert import ExpertAgent
from turnover_env.engine.dealing import MAX_SEED
from turnover_env.errors import InputError, count, one_of

Player: TypeAlias = Agent | str | os.PathLike[str]  # an agent, or a name that `load_agent` takes


def load_agent(
    name: str | os.PathLike[str],
    *,
    seed: int | None = None,
    deterministic: bool = False,
    **options: Any,
) -> Agent:
    """The agent with a shipped name, in a checkpoint or run folder, or made by `module:factory`.

    Options may also follow the name, as in `quick,deterministic=true`, and then take precedence.
    With `deterministic`, a network plays its likeliest card; otherwise it samples. It runs on the
    CPU, or on the option `device`. The checkpoint of a user's own network needs the option
    `module`, which names the code to import.
    """
    base, typed = split_options(os.fspath(name))
    options = {
        "seed": seed,
        **({"deterministic": deterministic} if deterministic else {}),
        **options,
    }
    options.update(typed)
    if options["seed"] is not None:
        options["seed"] = count("seed", options["seed"], 0, MAX_SEED)
    one_of("deterministic", options.get("deterministic", False), (True, False))
    factory = _factory(base)
    # Any agent may be asked to be deterministic; only some have the choice.
    if "deterministic" in options and refusal(factory, options):
        del options["deterministic"]
    if reason := refusal(factory, options):
        raise InputError(f"agent {base!r} {reason}")
    agent = factory(**options)
    if not callable(getattr(agent, "act", None)):
        raise InputError(f"{base!r} gave a {type(agent).__name__}, which has no act() method")
    return agent


def name_of(player: Player) -> str:
    return os.fspath(player) if isinstance(player, str | os.PathLike) else type(player).__name__


def as_agent(player: Player, seed: int | None) -> Agent:
    """`player` itself if it is an agent, or else the agent that it names, loaded with `seed`."""
    if isinstance(player, str | os.PathLike):
        return load_agent(player, seed=seed)
    if not callable(getattr(player, "act", None)):
        raise InputError(f"{name_of(player)} is not an agent: it has no act() method")
    return player


def _factory(name: str) -> Callable[..., Agent]:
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
    if is_factory(name):
        return import_named(name)
    path = checkpoint_file(name)
    from turnover_agents.networks.network_agent import load_network_agent

    return partial(load_network_agent, path)
