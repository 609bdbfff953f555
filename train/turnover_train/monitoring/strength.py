"""Measures a network's strength while it trains."""

import math
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

from turnover_agents import Agent, Result, load_agent
from turnover_agents.core.agent_record import AgentRecord
from turnover_agents.core.validation import states_policy
from turnover_agents.evaluation.arena import play_pairs
from turnover_agents.evaluation.conditions import Conditions
from turnover_agents.evaluation.intervals import Interval
from turnover_agents.evaluation.responses import ENOUGH_SAMPLES, exploitability
from turnover_agents.exact.limits import is_quick
from turnover_agents.loading import Player, network_agent
from turnover_agents.networks.network import Network
from turnover_agents.networks.network_agent import NetworkAgent
from turnover_env import Record, format_record
from turnover_env.engine.dealing import derive_seed
from turnover_train.algorithms.registry import algorithm_class, own_agent_name
from turnover_train.config.keys import Config
from turnover_train.monitoring.snapshot_rating import SnapshotRating

EXACT_REWARDS = {"exact/exploitability": "win", "exact/tricks_exploitability": "tricks"}


def _beside(network: Network, record: AgentRecord) -> Player:
    """The opponent, on the same GPU as `network` if both are networks."""
    if network.device.type != "cpu" and type(agent := load_agent(record, seed=0)) is NetworkAgent:
        agent.network.to(network.device)
        return agent
    return record


def objective_games(config: Config, deals: int) -> tuple[Conditions, int]:
    """The games that measure what a run trains for, and how many of `deals` to play.

    Matches to more than 100 get fewer deals in proportion, so that they take no longer.
    """
    most = math.ceil(deals * 100 / config.target) if config.game.is_match else deals
    stake = config.stake if config.reward == "stake" else None
    game = {"episode": config.episode, "target": config.target, **asdict(config.size)}
    return Conditions.of(**game, stake=stake), min(deals, most)


def objective_tag(config: Config) -> str:
    """The start of the tags that measure what a run trains for."""
    if config.game.reward == "stake":
        return "winnings"
    return "match_share" if config.game.is_match else "margin"


def exact_tags(config: Config) -> list[str]:
    """The exploitabilities that a run measures: none in a large game."""
    wanted = ("win", config.reward) if is_quick(config.size) else ()
    return [tag for tag, reward in EXACT_REWARDS.items() if reward in wanted]


def _with_interval(tag: str, opponent: str, value: float, interval: Interval) -> dict[str, float]:
    ends = {
        f"{tag}_{end}/{opponent}": at for end, at in zip(("low", "high"), interval, strict=True)
    }
    return {f"{tag}/{opponent}": value, **ends}


def measure(
    network: Network, config: Config, rating: SnapshotRating, agents: Mapping[str, AgentRecord]
) -> dict[str, Any]:
    """Strength by tag, and the record of a round of self-play as `sample_game`.

    `agents` has the record of each opponent.
    """
    # A run keeps its deals, so that its curve is smooth. Each seed has its own, so that the spread
    # over seeds includes their luck. `evaluate` never deals them, so a curve cannot tune on those.
    stream = derive_seed("monitor", config.seed)

    rounds = Conditions.of(**asdict(config.size))
    objective, objective_deals = objective_games(config, config.eval_deals)

    own = algorithm_class(config).agent_class

    def agent_of(each: Network, seed: int) -> Agent:
        return network_agent(each, seed, own=own, deterministic=config.eval_deterministic)

    def play(
        opponent: Player, game: Conditions = rounds, deals: int = config.eval_deals, **more: Any
    ) -> Result:
        agent = agent_of(network, stream)
        return play_pairs(agent, opponent, deals=deals, stream=stream, conditions=game, **more)

    metrics: dict[str, Any] = {"eval_seed": config.seed}
    for name in config.eval_opponents:
        result = play(_beside(network, agents[name]), objective, objective_deals)
        if result.winnings is not None and result.winnings_ci is not None:
            metrics |= _with_interval("winnings", name, result.winnings, result.winnings_ci)
        if config.game.is_match:
            metrics |= _with_interval("match_share", name, result.share, result.share_ci)
            # These two tags are of single rounds in every run, so that all runs can be compared.
            result = play(_beside(network, agents[name]))
        metrics |= _with_interval("margin", name, result.margin, result.margin_ci)
        metrics[f"share/{name}"] = result.share
    metrics |= rating.update(lambda snapshot: play(agent_of(snapshot, 1)))
    for tag in exact_tags(config):
        agent, size = agent_of(network, stream), asdict(config.size)
        # A user's search may draw its deals at random, and is then measured by its frequencies.
        is_sampled = own_agent_name(config) and not states_policy(agent)
        samples = ENOUGH_SAMPLES if is_sampled else 1
        metrics[tag] = exploitability(agent, reward=EXACT_REWARDS[tag], samples=samples, **size)
    games: list[Record] = []
    play(agent_of(network, 1), deals=1, on_game=lambda *game: games.append(game[-1]))
    metrics["sample_game"] = format_record(replace(games[0], players=("agent", "agent")))
    return metrics
