"""The trainer, which holds all the state that changes during a run and performs its updates."""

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
    """The steps and the time that one update took."""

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
    """The network that training begins with.

    Its weights are those of `start`, if there is one. A head that `start` lacks gets random
    weights, and a head that the config does not ask for is dropped.
    """
    shape = algorithm_class(config).network_shape(config, algorithm_options(config))
    if start:
        shape = shape.continuing(start.shape)
    with seeded(derive_seed("weights", config.seed), torch.device("cpu")):
        untrained = new_network(shape)
    if not start:
        return untrained
    weights = start.weights
    if not config.module:
        fresh = untrained.state_dict()
        weights = {name: start.weights.get(name, fresh[name]) for name in fresh}
    network = build_network(shape, weights)
    heads = network.head_weights()
    network.trained_heads = tuple(head for head in heads if head in start.trained_heads)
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
        """`agents` has the record of each agent that the config names, if it is already known."""
        if config.games % cluster.size:
            raise InputError(
                f"games = {config.games} must be a multiple of the {cluster.size} ranks"
            )
        agents = agents or {}
        self.config = config
        self.cluster = cluster
        self.step = 0
        self.updates = 0
        self.seconds = 0.0  # the wall time spent in updates
        self.cpu_seconds = 0.0  # the CPU time spent in updates, summed over the ranks
        self._previous_step = 0  # `step` before the latest update
        self._games = config.games // cluster.size  # this rank's share
        self.network = _first_network(config, start).to(device)
        seed = deal_seed(config.seed, cluster.rank)
        self._simulator = make_simulator(config, self._games, seed, device)
        self._opponents = Opponents(config, self._simulator, self.network, agents)
        self._optimizer = Optimizer(config, self.network)
        self.algorithm = self._set_up_algorithm(agents)
        self._state = AlgorithmState(self.algorithm)
        if not self.algorithm.offline:
            self._collector = Collector(
                config, self._simulator, self.network, self._opponents, self.algorithm.act
            )

    def _set_up_algorithm(self, records: Mapping[str, AgentRecord]) -> Algorithm:
        """Load the agents that the algorithm's options name, then build it and call its `setup`."""
        config = self.config
        options = algorithm_options(config)
        agents = {}
        for name in options.agent_names():
            seat = take_seat(records.get(name, name), config.game, 0)
            if not seat.has_memory:
                seat.start(ONE_SLOT, config.game)
            agents[name] = seat.agent
        context = Context(
            config, options, self.network, agents, self._optimizer, self._simulator, self.cluster
        )
        # This seed does not depend on the rank, so that all ranks begin with the same weights.
        seed = derive_seed("algorithm", config.seed)
        with seeded(seed, self.network.device):
            algorithm = algorithm_class(config)(context)
            algorithm._begin_update(0, seed)
            algorithm.setup()
        return algorithm

    def update(self) -> tuple[dict[str, float], Cost]:
        """Play, then learn. Returns metrics by tag, and the cost."""
        clock = Stopwatch(self.network.device)
        wall_start = time.perf_counter()
        cpu_start = time.process_time()
        heads_before = {
            head: weights.detach().clone() for head, weights in self.network.head_weights().items()
        }
        raw_metrics, own_steps = self.play_and_learn(clock)
        metrics = self._checked_metrics(raw_metrics)
        self._note_trained_heads(heads_before)
        self._share_buffers()
        # Check after updates 0, 1, 2, 4, 8 and so on that the algorithm's state can be saved. The
        # next checkpoint would find such a fault too, but perhaps only after hours of training.
        if self.updates.bit_count() <= 1:
            self.cluster.on_all(self._state.check)
        for name, value in self.config.schedule(self.step)._asdict().items():
            metrics[f"schedule/{name}"] = value

        own_work = [int(own_steps), time.process_time() - cpu_start]
        steps, cpu_seconds = self.cluster.all_gather(own_work).sum(0).tolist()
        cost = Cost(int(steps), time.perf_counter() - wall_start, dict(clock.seconds))
        self._previous_step = self.step
        self.step += cost.steps
        self.updates += 1
        self.seconds += cost.seconds
        self.cpu_seconds += cpu_seconds
        if self.just_passed(self.config.pool_every):
            self._opponents.add_snapshot()
        return metrics, cost

    def play_and_learn(self, clock: Stopwatch) -> tuple[dict[str, Any], Any]:
        """The work of an update. With PPO and the torch engine, it reads nothing from the device.

        Returns this rank's metrics by tag and its steps, each a number or a tensor ().
        """
        algorithm = self.algorithm
        seed = derive_seed("update", self.config.seed, self.cluster.rank, self.updates)
        algorithm._begin_update(self.step, seed)
        for name, agent in algorithm.agents.items():
            reseed(agent, seed, name)
        with seeded(seed, self.network.device):
            if algorithm.offline:
                rows = self._games * self.config.horizon
                with clock("learning"):
                    metrics = algorithm.update_offline(rows)
                return metrics, algorithm._own_steps or rows
            with clock("inference"):
                rollout, cards = self._collector.collect(self.step, algorithm.rng, clock)
            with clock("learning"):
                return algorithm.update(rollout), cards

    def has_fitted_network(self) -> bool:
        """Whether the last update called `fit` with an optimizer of the user's whole module."""
        return any(is_part_of(self.network, module) for module, _ in self.algorithm._fits)

    def _checked_metrics(self, metrics: Any) -> dict[str, float]:
        """The metrics that an update returned, averaged over the ranks and given their full tags.

        A rank's NaN is left out of the mean, and a mean that is not finite is left out altogether.

        Raises:
            DivergedError: A loss, a gradient or a weight is not finite.
        """
        algorithm = self.algorithm
        try:
            numbers = {tag: float(value) for tag, value in metrics.items()}
        except (AttributeError, TypeError, ValueError, RuntimeError) as error:
            name = type(algorithm).__name__
            raise InputError(f"{name}'s update must return a dict of numbers: {error}") from None
        # A sum is finite only if all its terms are, so one number per rank covers every loss.
        loss_sum = sum(float(loss) for _, loss in algorithm._fits) + numbers.get("loss/total", 0)
        by_rank = self.cluster.all_gather([loss_sum, *numbers.values()])
        weights = torch.cat([weight.flatten() for weight in self.network.parameters()])
        if not (by_rank[:, 0].isfinite().all() and weights.isfinite().all()):
            raise DivergedError("the loss is not finite")
        tags = [tag if "/" in tag else f"{algorithm.metric_group}/{tag}" for tag in numbers]
        means = by_rank[:, 1:].nanmean(dim=0).tolist()
        return {tag: mean for tag, mean in zip(tags, means, strict=True) if math.isfinite(mean)}

    def _note_trained_heads(self, before: Mapping[str, Tensor]) -> None:
        """Record which heads this run has trained, from their weights `before` the update.

        A head that came trained from `start_from` stops counting as trained at the first update,
        unless that update changes it too. The layers beneath it change, so its output goes wrong.
        """
        is_first_update = self.updates == 0
        already_trained = () if is_first_update else self.network.trained_heads
        self.network.trained_heads = tuple(
            head
            for head, weights in self.network.head_weights().items()
            if head in already_trained or not torch.equal(before[head], weights)
        )

    def _share_buffers(self) -> None:
        """Copy the leader's buffers, such as batch norm statistics, to the other ranks.

        Each rank has seen different games, and a checkpoint holds only the leader's buffers.
        """
        tensors = self.network.state_dict(keep_vars=True).values()
        buffers = [tensor for tensor in tensors if not isinstance(tensor, torch.nn.Parameter)]
        self.cluster.broadcast_(buffers)

    def just_passed(self, every: int) -> bool:
        """Whether the last update reached a multiple of `every` steps. It is False for 0."""
        return every > 0 and self.step // every > self._previous_step // every

    @property
    def finished(self) -> bool:
        """Whether the run has made all its steps."""
        return self.step >= self.config.steps

    def state(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        """What a checkpoint needs besides the weights: counters, and tensors from every rank."""
        tensors = prefixed("optimizer/", self._optimizer.state())
        tensors |= prefixed("pool/", self._opponents.state())
        # These parts differ between the ranks.
        getters = {
            "games": self._simulator.state,
            "opponents": self._opponents.memories,
            "algorithm": self._state.tensors,
        }
        for part, get_state in getters.items():
            for rank, state in enumerate(self.cluster.on_all(get_state)):
                tensors |= prefixed(f"{part}/{rank}/", state)
        counters = {name: getattr(self, name) for name in _COUNTERS}
        return {**counters, "ranks": self.cluster.size}, tensors

    def load_state(self, counters: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> None:
        """Restore the result of `state`."""
        if counters["ranks"] != self.cluster.size:
            raise InputError(
                f"the run has {counters['ranks']} rank(s), so it cannot resume on "
                f"{self.cluster.size}; start a new run with start_from to change that"
            )
        for name in _COUNTERS:
            setattr(self, name, counters[name])
        self._previous_step = self.step
        rank = self.cluster.rank
        self._optimizer.load_state(under("optimizer/", tensors))
        self._opponents.load_state(under("pool/", tensors))
        self._opponents.load_memories(under(f"opponents/{rank}/", tensors), self.step)
        self._simulator.load_state(under(f"games/{rank}/", tensors))
        self._state.load(under(f"algorithm/{rank}/", tensors))
