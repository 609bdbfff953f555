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
from turnover_agents.evaluation.responses import ENOUGH_SAMPLES, exploitability
from turnover_agents.evaluation.statistics import Interval
from turnover_agents.exact.limits import is_quick
from turnover_agents.loading import Player, network_agent
from turnover_agents.networks.network import Network
from turnover_agents.networks.network_agent import NetworkAgent
from turnover_env import Record, format_record
from turnover_env.engine.dealing import derive_seed
from turnover_train.algorithms.registry import algorithm_class, own_agent_name
from turnover_train.config.keys import Config
from turnover_train.monitoring.snapshot_rating import SnapshotRating

# The tags of exact exploitability, and the reward in which each is measured.
EXACT_REWARDS = {"exact/exploitability": "win", "exact/tricks_exploitability": "tricks"}
_FULL_TARGET = 100  # a match to more points than this is measured on fewer deals


def objective_games(config: Config, deals: int) -> tuple[Conditions, int]:
    """The games that measure what a run trains for, and how many of `deals` to play.

    Matches to more than 100 points get proportionally fewer deals, so that they take no longer.
    """
    if config.game.is_match:
        deals = min(deals, math.ceil(deals * _FULL_TARGET / config.target))
    stake = config.stake if config.reward == "stake" else None
    conditions = Conditions.of(
        episode=config.episode, target=config.target, stake=stake, **asdict(config.setup)
    )
    return conditions, deals


def objective_tag(config: Config) -> str:
    """The part before the slash in the tags that measure what a run trains for."""
    if config.game.reward == "stake":
        return "winnings"
    return "match_share" if config.game.is_match else "margin"


def exact_tags(config: Config) -> list[str]:
    """The tags of the exploitabilities that a run measures. A large game has none."""
    if not is_quick(config.setup):
        return []
    return [tag for tag, reward in EXACT_REWARDS.items() if reward in ("win", config.reward)]


def measure(
    network: Network, config: Config, rating: SnapshotRating, agents: Mapping[str, AgentRecord]
) -> dict[str, Any]:
    """Measure the network against its opponents and its snapshots, and exactly in a small game.

    `agents` has the record of each opponent. The result holds metrics by their tags, the seed of
    the deals as `eval_seed`, and the record of one round of self-play as `sample_game`.
    """
    evaluator = _Evaluator(network, config)
    metrics: dict[str, Any] = {"eval_seed": config.seed}
    for name in config.eval_opponents:
        metrics |= evaluator.against_opponent(name, agents[name])
    metrics |= rating.update(evaluator.against_snapshot)
    for tag in exact_tags(config):
        metrics[tag] = evaluator.exact_exploitability(EXACT_REWARDS[tag])
    metrics["sample_game"] = evaluator.sample_game()
    return metrics


class _Evaluator:
    """Plays the games of one measurement."""

    def __init__(self, network: Network, config: Config) -> None:
        self._network = network
        self._config = config
        self._agent_class = algorithm_class(config).agent_class
        # A run uses the same deals every time, so that its curve is smooth. Each seed has its own
        # deals, so that the spread across seeds includes their luck. `evaluate` never uses these
        # deals, so a choice made from the curves does not bias a later evaluation.
        self._stream = derive_seed("monitor", config.seed)
        self._rounds = Conditions.of(**asdict(config.setup))

    def against_opponent(self, name: str, record: AgentRecord) -> dict[str, float]:
        """The metrics against one of the `eval_opponents`."""
        config = self._config
        objective, deals = objective_games(config, config.eval_deals)
        result = self._play(self._opponent(record), objective, deals)
        metrics: dict[str, float] = {}
        if result.winnings is not None and result.winnings_ci is not None:
            metrics |= _with_interval("winnings", name, result.winnings, result.winnings_ci)
        if config.game.is_match:
            metrics |= _with_interval("match_share", name, result.share, result.share_ci)
            # `margin` and `share` always come from single rounds, so that all runs are comparable.
            result = self._play(self._opponent(record), self._rounds, config.eval_deals)
        metrics |= _with_interval("margin", name, result.margin, result.margin_ci)
        metrics[f"share/{name}"] = result.share
        return metrics

    def against_snapshot(self, snapshot: Network) -> Result:
        return self._play(self._agent(snapshot, seed=1), self._rounds, self._config.eval_deals)

    def exact_exploitability(self, reward: str) -> float:
        agent = self._agent(self._network, self._stream)
        # A user's search may sample deals at random. If it does not state its policy, the policy is
        # estimated from how often it chooses each card.
        needs_sampling = own_agent_name(self._config) and not states_policy(agent)
        samples = ENOUGH_SAMPLES if needs_sampling else 1
        return exploitability(agent, reward=reward, samples=samples, **asdict(self._config.setup))

    def sample_game(self) -> str:
        """The record of one round of self-play, as text."""
        records: list[Record] = []

        def keep(deal: int, seat: int, record: Record) -> None:
            records.append(record)

        self._play(self._agent(self._network, seed=1), self._rounds, deals=1, on_game=keep)
        return format_record(replace(records[0], players=("agent", "agent")))

    def _play(self, opponent: Player, conditions: Conditions, deals: int, **options: Any) -> Result:
        agent = self._agent(self._network, self._stream)
        return play_pairs(
            agent, opponent, deals=deals, stream=self._stream, conditions=conditions, **options
        )

    def _agent(self, network: Network, seed: int) -> Agent:
        deterministic = self._config.eval_deterministic
        return network_agent(network, seed, own=self._agent_class, deterministic=deterministic)

    def _opponent(self, record: AgentRecord) -> Player:
        """The opponent. If it is a plain network and the run is on a GPU, it plays on that GPU."""
        device = self._network.device
        if device.type == "cpu":
            return record
        agent = load_agent(record, seed=0)
        if type(agent) is not NetworkAgent:
            return record
        agent.network.to(device)
        return agent


def _with_interval(kind: str, opponent: str, value: float, interval: Interval) -> dict[str, float]:
    """A measurement and the two ends of its interval, by their tags."""
    low, high = interval
    return {
        f"{kind}/{opponent}": value,
        f"{kind}_low/{opponent}": low,
        f"{kind}_high/{opponent}": high,
    }
