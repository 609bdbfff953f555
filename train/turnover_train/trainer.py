"""Everything that changes as a run trains, and one update of it."""

import time
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from turnover_agents.networks.checkpoint import build_network, new_network, prefixed, under
from turnover_agents.networks.network import Network
from turnover_agents.networks.suit_network import NetworkConfig
from turnover_agents.networks.torch_state import seeded
from turnover_agents.networks.user_network import UserNetworkConfig
from turnover_env.engine.dealing import derive_seed
from turnover_env.errors import InputError
from turnover_train.algorithms.ppo import PPO
from turnover_train.config.keys import Config
from turnover_train.rollout.collector import Collector
from turnover_train.rollout.engines import make_engine
from turnover_train.rollout.opponents import Opponents
from turnover_train.runtime.cluster import Cluster
from turnover_train.runtime.errors import DivergedError
from turnover_train.runtime.stopwatch import Stopwatch

_COUNTERS = ("step", "updates", "seconds", "cpu_seconds")


class Cost(NamedTuple):
    """What one update took."""

    steps: int  # over all ranks
    seconds: float
    parts: dict[str, float]  # seconds in the env, inference and learning


def deal_seed(seed: int, rank: int) -> int:
    """The seed of a rank's training games."""
    return derive_seed("training", seed, rank)


def _shape(config: Config) -> NetworkConfig | UserNetworkConfig:
    if config.module:
        return UserNetworkConfig(module=config.module, options=config.module_options)
    sizes = {"width": config.width, "context": config.context, "blocks": config.blocks}
    return NetworkConfig(
        **sizes, sees_score=config.episode == "match", predicts_outcome=config.outcome_weight > 0
    )


def _first_network(config: Config, weights: Mapping[str, Tensor] | None) -> Network:
    """A network of random weights, or of `weights` with an outcome head added or dropped."""
    shape = _shape(config)
    with seeded(derive_seed("weights", config.seed), torch.device("cpu")):
        network = new_network(shape)
    if not weights:
        return network
    fresh = network.state_dict()
    head = {name: w for name, w in fresh.items() if name.startswith("outcome.")}
    kept = {name: w for name, w in weights.items() if head or not name.startswith("outcome.")}
    return build_network(shape, head | kept)


class Trainer:
    """One rank's network, optimizers, games and opponents.

    Each update draws its random numbers from the seed, the rank and the update's number, so there
    is no generator to save.
    """

    def __init__(
        self,
        config: Config,
        cluster: Cluster,
        device: torch.device,
        weights: Mapping[str, Tensor] | None = None,
        located: Mapping[str, str] | None = None,
    ) -> None:
        """`located` gives the names to load opponents by, where they differ from the config's."""
        if config.games % cluster.size:
            raise InputError(
                f"games = {config.games} must be a multiple of the {cluster.size} ranks"
            )
        self.config, self.cluster = config, cluster
        self.step = self.updates = 0
        self.seconds = self.cpu_seconds = 0.0  # in updates alone; CPU time is over all ranks
        self._last_step = 0
        self.network = _first_network(config, weights).to(device)
        seed = deal_seed(config.seed, cluster.rank)
        self._engine = engine = make_engine(config, config.games // cluster.size, seed, device)
        self._opponents = Opponents(config, engine, self.network, located or {})
        self.algorithm = PPO(config, self.network, engine, cluster)
        self._collector = Collector(
            config, engine, self.network, self._opponents, self.algorithm.act
        )

    def play_and_learn(self, clock: Stopwatch) -> tuple[dict[str, Tensor], Tensor]:
        """An update's work, which reads nothing back from the device.

        Returns this rank's metrics by tag and the cards that it played, each of shape ().
        """
        seed = derive_seed("update", self.config.seed, self.cluster.rank, self.updates)
        rng = np.random.default_rng(seed)
        self.algorithm._begin_update(self.step, rng)
        with seeded(seed, self.network.device):
            with clock("inference"):
                rollout, cards = self._collector.collect(self.step, rng, clock)
            with clock("learning"):
                return self.algorithm.update(rollout), cards

    def update(self) -> tuple[dict[str, float], Cost]:
        """Play, then learn. Returns metrics by tag, and the cost."""
        config, cluster = self.config, self.cluster
        clock, start = Stopwatch(self.network.device), time.perf_counter()
        cpu_start = time.process_time()
        tensors, cards = self.play_and_learn(clock)
        weights = torch.cat([weight.flatten() for weight in self.network.parameters()])
        means = cluster.mean(torch.stack(list(tensors.values())).tolist())
        if not (weights.isfinite().all() and np.isfinite(means).all()):
            raise DivergedError("the loss is not finite")
        metrics = dict(zip(tensors, means, strict=True))
        metrics |= {f"schedule/{k}": v for k, v in config.schedule(self.step)._asdict().items()}
        work = [int(cards), time.process_time() - cpu_start]
        steps, cpu_seconds = cluster.table(work).sum(0).tolist()
        cost = Cost(int(steps), time.perf_counter() - start, dict(clock.seconds))
        self._last_step = self.step
        self.step += cost.steps
        self.updates += 1
        self.seconds += cost.seconds
        self.cpu_seconds += cpu_seconds
        if self.just_passed(config.pool_every):
            self._opponents.add_snapshot()
        return metrics, cost

    def just_passed(self, every: int) -> bool:
        """Whether the last update reached a multiple of `every` steps. Never, for 0."""
        return every > 0 and self.step // every > self._last_step // every

    @property
    def finished(self) -> bool:
        return self.step >= self.config.steps

    def state(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        """All but the weights: counters, and tensors gathered from every rank."""
        tensors = prefixed("optimizer/", self.algorithm.optimizer.state())
        tensors |= prefixed("pool/", self._opponents.state())
        for rank, games in enumerate(self.cluster.on_all(self._engine.state)):
            tensors |= prefixed(f"games/{rank}/", games)
        counters = {name: getattr(self, name) for name in _COUNTERS}
        return {**counters, "ranks": self.cluster.size}, tensors

    def load_state(self, counters: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> None:
        if counters["ranks"] != self.cluster.size:
            raise InputError(
                f"the run has {counters['ranks']} rank(s), so it cannot resume on "
                f"{self.cluster.size}; start a new run with start_from to change that"
            )
        for name in _COUNTERS:
            setattr(self, name, counters[name])
        self._last_step = self.step
        self.algorithm.optimizer.load_state(under("optimizer/", tensors))
        self._opponents.load_state(under("pool/", tensors))
        self._engine.load_state(under(f"games/{self.cluster.rank}/", tensors))
