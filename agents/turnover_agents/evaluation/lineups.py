"""Fixes which weights a player has, and collects what a result reports about that player."""

from typing import Any, NamedTuple

from turnover_agents.core import kinds
from turnover_agents.core.agent_record import AgentRecord, describe_agent, joined
from turnover_agents.core.agent_spec import AgentSpec, parse
from turnover_agents.core.protocol import ShippedAgent
from turnover_agents.loading import Player, load_agent, name_of
from turnover_agents.text.replies import ReplyTotals
from turnover_env.options import GameOptions


class Lineup(NamedTuple):
    """What a result reports about one player. Several networks or rewards are joined by `+`."""

    name: str
    network: str | None = None  # the checkpoints that it plays with, except paths in its name
    nash_reward: str | None = None  # what its equilibrium was solved for, if it plays one
    replies: ReplyTotals | None = None  # of a language model


def pinned(player: Player, options: GameOptions) -> Player:
    """The record of a named agent, which fixes its weights. An object is returned as it is."""
    if isinstance(player, AgentRecord):
        return player.located()
    spec = parse(player)
    return describe_agent(spec, options.setup) if spec.target is None else spec.target


def lineup_of(player: Player, options: GameOptions) -> Lineup:
    """The lineup of a `pinned` player. A named agent is not loaded, since it may be isolated."""
    agent: Any = player
    if isinstance(player, AgentRecord):
        if player.spec.target is None:
            rewards = _nash_rewards(player.spec, options)
            return Lineup(player.name, player.shipped_networks, joined(rewards))
        agent = player.spec.target
    if getattr(agent, "origin", None) and parse(agent).kind == kinds.MODULE:
        # A network that came from a checkpoint. Its agent names that, unless the weights differ.
        agent = load_agent(agent)
    if not isinstance(agent, ShippedAgent):
        return Lineup(name_of(player))
    networks = agent.networks(options.setup)
    rewards = agent.nash_rewards(options)
    return Lineup(name_of(player), joined(networks), joined(rewards))


def _nash_rewards(spec: AgentSpec, options: GameOptions) -> list[str]:
    equilibria = [leaf for leaf in spec.leaves() if leaf.kind == kinds.NASH]
    return [leaf.options.get("reward") or kinds.round_reward(options) for leaf in equilibria]
