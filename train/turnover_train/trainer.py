"""Everything that changes as a run trains, and one update of it."""

import math
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

from turnover_agents.core.agent_record import AgentRecord
from turnover_agents.core.seat import ONE_SLOT
from turnover_agents.core.validation import reseed
from turnover_agents.loading import take_seat
from turnover_agents.networks.checkpoint import Shape, build_network, new_network, prefixed, under
from turnover_agents.networks.network import Network
from turnover_agents.networks.torch_state import seeded
from turnover_env.engine.dealing import derive_seed
from turnover_env.errors import InputError
from turnover_train.algorithms.base import Algorithm, Context, is_part_of
from turnover_train.algorithms.optimizer import Optimizer
from turnover_train.algorithms.registry import algorithm_class, algorithm_options
from turnover_train.algorithms.state import AlgorithmState
from turnover_train.config.keys import Config
from turnover_train.rollout.collector import Collector
from turnover_train.rollout.opponents import Opponents
from turnover_train.rollout.simulators import make_simulator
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


class Start(NamedTuple):
    """The network that a run begins with, or resumes from."""

    shape: Shape
    weights: Mapping[str, Tensor]
    trained_heads: tuple[str, ...]

    @classmethod
    def of(cls, network: Network) -> "Start":
        return cls(network.config, network.state_dict(), network.trained_heads)


def _first_network(config: Config, start: Start | None) -> Network:
    """A network of random weights, or of those of `start` with any heads added or dropped."""
    shape = algorithm_class(config).network_shape(config, algorithm_options(config))
    if start:
        shape = shape.continuing(start.shape)
    with seeded(derive_seed("weights", config.seed), torch.device("cpu")):
        network = new_network(shape)
    if not start:
        return network
    weights = start.weights
    if not config.module:
        weights = {name: weights.get(name, fresh) for name, fresh in network.state_dict().items()}
    network = build_network(shape, weights)
    network.trained_heads = tuple(h for h in network.head_weights() if h in start.trained_heads)
    return network


class Trainer:
    """One rank's network, algorithm, games and opponents.

    Each update draws its random numbers from the seed, the rank and the update's number, so there
    is no generator to save.
    """

    def __init__(
        self,
        config: Config,
        cluster: Cluster,
        device: torch.device,
        start: Start | None = None,
        agents: Mapping[str, AgentRecord] | None = None,
    ) -> None:
        """`agents` has the records of the config's agents."""
        if config.games % cluster.size:
            raise InputError(
                f"games = {config.games} must be a multiple of the {cluster.size} ranks"
            )
        self.config, self.cluster = config, cluster
        self.step = self.updates = 0
        self.seconds = self.cpu_seconds = 0.0  # in updates alone; CPU time is over all ranks
        self._last_step = 0
        self.network = _first_network(config, start).to(device)
        seed = deal_seed(config.seed, cluster.rank)
        self._simulator = simulator = make_simulator(
            config, config.games // cluster.size, seed, device
        )
        self._opponents = Opponents(config, simulator, self.network, agents or {})
        self._optimizer = Optimizer(config, self.network)
        self.algorithm = self._set_up_algorithm(agents or {})
        self._state = AlgorithmState(self.algorithm)
        if not self.algorithm.offline:
            self._collector = Collector(
                config, simulator, self.network, self._opponents, self.algorithm.act
            )

    def _set_up_algorithm(self, agents: Mapping[str, AgentRecord]) -> Algorithm:
        config, options, device = self.config, algorithm_options(self.config), self.network.device
        names, seed = options.agent_names(), derive_seed("algorithm", config.seed)
        loaded = {}
        for name in names:
            seat = take_seat(agents.get(name, name), config.game, 0)
            if not seat.has_memory:
                seat.start(ONE_SLOT, config.game)
            loaded[name] = seat.agent
        context = Context(
            config, options, self.network, loaded, self._optimizer, self._simulator, self.cluster
        )
        with seeded(seed, device):
            algorithm = algorithm_class(config)(context)
            algorithm._begin_update(0, seed)
            algorithm.setup()
        return algorithm

    def play_and_learn(self, clock: Stopwatch) -> tuple[dict[str, Any], Any]:
        """An update's work. With PPO it reads nothing back from the device.

        Returns this rank's metrics by tag and its steps, each a number or a tensor ().
        """
        config, algorithm = self.config, self.algorithm
        seed = derive_seed("update", config.seed, self.cluster.rank, self.updates)
        algorithm._begin_update(self.step, seed)
        for name, agent in algorithm.agents.items():
            reseed(agent, seed, name)
        with seeded(seed, self.network.device):
            if algorithm.offline:
                rows = config.games // self.cluster.size * config.horizon
                with clock("learning"):
                    metrics = algorithm.update_offline(rows)
                return metrics, algorithm._own_steps or rows
            with clock("inference"):
                rollout, cards = self._collector.collect(self.step, algorithm.rng, clock)
            with clock("learning"):
                return algorithm.update(rollout), cards

    def has_fitted_network(self) -> bool:
        """Whether the last update gave all of a user's module to `fit`."""
        return any(is_part_of(self.network, module) for module, _ in self.algorithm._fits)

    def _checked_metrics(self, metrics: Any) -> dict[str, float]:
        """What an update returned, under full tags, as means over the ranks that have a number.

        Raises a DivergedError if a loss or a weight is not finite.
        """
        name, group = type(self.algorithm).__name__, self.algorithm.metric_group
        try:
            numbers = {tag: float(value) for tag, value in metrics.items()}
        except (AttributeError, TypeError, ValueError, RuntimeError) as error:
            raise InputError(f"{name}'s update must return a dict of numbers: {error}") from None
        losses = sum(float(loss) for _, loss in self.algorithm._fits) + numbers.get("loss/total", 0)
        rows = self.cluster.all_gather([losses, *numbers.values()])
        weights = torch.cat([weight.flatten() for weight in self.network.parameters()])
        if not (rows[:, 0].isfinite().all() and weights.isfinite().all()):
            raise DivergedError("the loss is not finite")
        tags = [tag if "/" in tag else f"{group}/{tag}" for tag in numbers]
        means = zip(tags, rows[:, 1:].nanmean(dim=0).tolist(), strict=True)
        return {tag: mean for tag, mean in means if math.isfinite(mean)}

    def _note_trained_heads(self, before: Mapping[str, Tensor]) -> None:
        """A head of the first weights goes stale unless this run trains it too."""
        kept, after = (
            self.network.trained_heads if self.updates else (),
            self.network.head_weights(),
        )
        self.network.trained_heads = tuple(
            head for head in after if head in kept or not torch.equal(before[head], after[head])
        )

    def update(self) -> tuple[dict[str, float], Cost]:
        """Play, then learn. Returns metrics by tag, and the cost."""
        config, cluster = self.config, self.cluster
        clock, start = Stopwatch(self.network.device), time.perf_counter()
        cpu_start = time.process_time()
        heads = {head: w.detach().clone() for head, w in self.network.head_weights().items()}
        returned, cards = self.play_and_learn(clock)
        metrics = self._checked_metrics(returned)
        self._note_trained_heads(heads)
        # Each rank's batch norm has seen other games, and a checkpoint holds only the leader's.
        saved = self.network.state_dict(keep_vars=True).values()
        cluster.broadcast_([t for t in saved if not isinstance(t, torch.nn.Parameter)])
        if self.updates.bit_count() <= 1:  # long before the next checkpoint would refuse it
            cluster.on_all(self._state.check)
        metrics |= {f"schedule/{k}": v for k, v in config.schedule(self.step)._asdict().items()}
        work = [int(cards), time.process_time() - cpu_start]
        steps, cpu_seconds = cluster.all_gather(work).sum(0).tolist()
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
        tensors = prefixed("optimizer/", self._optimizer.state())
        tensors |= prefixed("pool/", self._opponents.state())
        for rank, games in enumerate(self.cluster.on_all(self._simulator.state)):
            tensors |= prefixed(f"games/{rank}/", games)
        for rank, memories in enumerate(self.cluster.on_all(self._opponents.memories)):
            tensors |= prefixed(f"opponents/{rank}/", memories)
        for rank, own in enumerate(self.cluster.on_all(self._state.tensors)):
            tensors |= prefixed(f"algorithm/{rank}/", own)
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
        self._optimizer.load_state(under("optimizer/", tensors))
        self._opponents.load_state(under("pool/", tensors))
        self._opponents.load_memories(under(f"opponents/{self.cluster.rank}/", tensors), self.step)
        self._simulator.load_state(under(f"games/{self.cluster.rank}/", tensors))
        self._state.load(under(f"algorithm/{self.cluster.rank}/", tensors))
