"""Measures a network's strength while it trains."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

from turnover_agents import Result, load_agent
from turnover_agents.evaluation.arena import play_pairs
from turnover_agents.exact.responses import exploitability
from turnover_agents.exact.tree import MAX_CARDS
from turnover_agents.loading import Player
from turnover_agents.networks.network import Network
from turnover_agents.networks.network_agent import NetworkAgent
from turnover_env import Record, format_record
from turnover_env.engine.dealing import derive_seed
from turnover_train.config.keys import Config
from turnover_train.monitoring.snapshot_rating import SnapshotRating


def _beside(network: Network, name: str) -> Player:
    """The named opponent, on the same GPU as `network` if both are networks."""
    if network.device.type != "cpu" and type(agent := load_agent(name, seed=0)) is NetworkAgent:
        agent.network.to(network.device)
        return agent
    return name


def measure(
    network: Network, config: Config, rating: SnapshotRating, located: Mapping[str, str]
) -> dict[str, Any]:
    """Strength in rounds by tag, and the record of a round of self-play as `sample_game`.

    `located` gives the name that loads each opponent.
    """
    # A run keeps its deals, so that its curve is smooth. Each seed has its own, so that the spread
    # over seeds includes their luck. `evaluate` never deals them, so a curve cannot tune on those.
    stream = derive_seed("monitor", config.seed)

    def play(opponent: Player, deals: int = config.eval_deals, **more: Any) -> Result:
        terms: dict[str, Any] = {"episode": "round", "stream": stream, "size": config.size}
        return play_pairs(
            NetworkAgent(network, seed=stream), opponent, deals=deals, **terms, **more
        )

    metrics: dict[str, Any] = {"eval_seed": config.seed}
    for opponent in config.eval_opponents:
        result = play(_beside(network, located[opponent]))
        metrics[f"margin/{opponent}"] = result.margin
        metrics[f"share/{opponent}"] = result.share
        metrics[f"margin_low/{opponent}"], metrics[f"margin_high/{opponent}"] = result.margin_ci
    metrics |= rating.update(lambda snapshot: play(NetworkAgent(snapshot, seed=1)))
    if len(config.size.cards) <= MAX_CARDS:
        agent, size = NetworkAgent(network), asdict(config.size)
        metrics["exact/exploitability"] = exploitability(agent, **size)
    games: list[Record] = []
    play(NetworkAgent(network, seed=1), 1, on_game=lambda deal, seat, game: games.append(game))
    metrics["sample_game"] = format_record(replace(games[0], players=("agent", "agent")))
    return metrics
