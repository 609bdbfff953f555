"""The interface between a learning algorithm and the trainer. docs/algorithms.md explains it."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import fields
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from pydantic import BaseModel, ConfigDict
from torch import Tensor, nn

from turnover_agents import Agent
from turnover_agents.networks.checkpoint import new_network
from turnover_agents.networks.network import MARGIN_SCALE, Network, Output
from turnover_agents.networks.suit_network import NetworkConfig, SuitNetwork
from turnover_agents.networks.user_network import UserNetworkConfig
from turnover_agents.networks.value_network import ValueConfig, ValueNetwork
from turnover_env.errors import InputError
from turnover_train.algorithms.batches import PartialMinibatch, row_count, select_rows
from turnover_train.algorithms.optimizer import Optimizer
from turnover_train.config.keys import Config, Schedule
from turnover_train.rollout.rollout import Batch, Rollout, Turn
from turnover_train.rollout.simulators import Simulator
from turnover_train.runtime.cluster import Cluster

Metrics = dict[str, Any]
"""Floats or tensors (), by tag."""
Loss = Callable[[Batch], Tensor | tuple[Tensor, Metrics]]


class AlgorithmOptions(BaseModel):
    """The base of an algorithm's `Options`: a pydantic model of its `algorithm_options`."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )

    def agent_names(self) -> list[str]:
        """The agents to load into `Algorithm.agents`. A run records their weights' checksums."""
        return []

    def input_checksums(self) -> dict[str, str]:
        """A checksum for each other input, by its name. Runs that differ in one are not pooled."""
        return {}


class Context(NamedTuple):
    """What the trainer makes an algorithm from."""

    config: Config
    options: AlgorithmOptions
    network: Network
    agents: Mapping[str, Agent]
    optimizer: Optimizer
    simulator: Simulator
    cluster: Cluster


class Algorithm:
    """How cards are chosen in training, and how a network learns from them.

    A subclass defines `targets` and `loss`, or else `update`. It may define `setup` and `act`.

    Each attribute is saved in checkpoints, for each rank, unless its name starts with an
    underscore. It may be a tensor, an array, a number, a string, None, a module, an optimizer from
    `new_optimizer`, or a list, tuple, dict or deque of those.
    """

    Options: ClassVar[type[AlgorithmOptions]] = AlgorithmOptions
    """The model of the config's `algorithm_options`."""
    deterministic: ClassVar[bool] = False
    """Whether the trained agent plays its highest logit, as it should if they are action values."""
    network_class: ClassVar[type[Network]] = SuitNetwork
    """What the agent's network is. An algorithm for a `ValueNetwork` must be `offline`."""
    agent_class: ClassVar[Callable[..., Agent] | None] = None
    """What plays with the network, as `agent_class(network, seed=seed)`: for example, a search.
    The run is measured and saved as that agent. By default the network plays by itself."""
    unread_keys: ClassVar[Collection[str]] = ()
    """The config's keys that have no effect on it. A run or a sweep that sets one is refused."""
    metric_group: ClassVar[str] = "algorithm"
    """A metric whose tag has no slash is logged under this group."""

    config: Config
    """The run's config."""
    options: Any
    """The checked `algorithm_options`."""
    network: Network
    """The network that is saved as the agent."""
    agents: Mapping[str, Agent]
    """The agents that the options name."""
    device: torch.device
    """Where the network and the rollouts are."""
    schedule: Schedule
    """This update's `learning_rate`, `entropy` and `kl`."""
    progress: Any
    """The share of the run's steps made so far."""
    rng: np.random.Generator
    """Seeded for each update and rank, as torch is."""

    def __init__(self, context: Context) -> None:
        self.config, self.options, self.network, self.agents = context[:4]
        self._optimizer, self._simulator, self._cluster = context[4:]
        self.device = self._simulator.device
        # Tensors () with the torch engine, since compiled code would keep a float's first value.
        self.schedule = Schedule(*(torch.zeros((), device=self.device) for _ in Schedule._fields))
        self.progress = torch.zeros((), device=self.device)
        # For each call of `fit` in this update: its module, and its loss plus its gradient's norm.
        self._fits: list[tuple[nn.Module, Tensor]] = []
        self._own_steps = 0
        self._compiled: dict[tuple[Loss, Optimizer], tuple[Any, Any]] = {}

    @classmethod
    def network_shape(cls, config: Config, options: Any) -> Any:
        """The description of the agent's network, from which the trainer builds it."""
        sizes: dict[str, Any] = {
            "width": config.width,
            "context": config.context,
            "blocks": config.blocks,
        }
        predicts_outcome = config.outcome_weight > 0
        if cls.network_class is ValueNetwork:
            if config.module or config.module_options:
                raise InputError(f"{config.algorithm} trains a ValueNetwork, so it takes no module")
            return ValueConfig(**sizes, predicts_outcome=predicts_outcome)
        if config.module:
            given = config.given(config.module)
            return UserNetworkConfig(
                module=config.module,
                options=config.module_options,
                deterministic=cls.deterministic,
                factory=given if callable(given) else None,
            )
        own: dict[str, Any] = sizes | {
            "sees_score": config.episode == "match",
            "predicts_outcome": predicts_outcome,
            "deterministic": cls.deterministic,
        }
        free = {field.name for field in fields(NetworkConfig)} - own.keys()
        if unknown := sorted(config.module_options.keys() - free):
            raise InputError(
                f"module_options needs a module: the built-in network has no option {unknown[0]}"
            )
        own |= config.module_options
        return NetworkConfig(**own)

    def setup(self) -> None:
        """Make the algorithm's state. Random numbers are the same on every rank here."""

    def act(self, turn: Turn) -> Output:
        """The logits that cards are drawn from, and the values, for the games of `turn`.

        The trainer masks the illegal cards. By default, this is the network's own output.
        """
        return self.predict(turn.features, turn.action_masks)

    def targets(self, rollout: Rollout) -> Batch:
        """All that `loss` needs of `rollout`, as `rollout.batch` arranges it."""
        raise NotImplementedError(f"{type(self).__name__} must define targets() or update()")

    def loss(self, batch: Batch) -> Tensor | tuple[Tensor, Metrics]:
        """The loss () on some rows of what `targets` gave, alone or with tensors () to log."""
        raise NotImplementedError(f"{type(self).__name__} must define loss() or update()")

    def update(self, rollout: Rollout) -> Metrics:
        """Learn from `rollout`. Returns metrics to log, with the same tags on every rank."""
        return self.fit(self.targets(rollout))

    @property
    def offline(self) -> bool:
        """Whether the trainer plays no games, and calls `update_offline` in place of `update`."""
        return False

    def update_offline(self, rows: int) -> Metrics:
        """Learn from stored decisions, or from games of its own. Returns metrics.

        `rows` is this rank's `games` times `horizon`. It is the number of steps that the update
        counts for, unless that calls `count_steps`.
        """
        raise NotImplementedError(f"{type(self).__name__} must define update_offline()")

    def count_steps(self, cards: int) -> None:
        """Count `cards` that this rank has played in games of its own, in this update."""
        self._own_steps += cards

    def new_network(self) -> Network:
        """Another network like `network`, with random weights."""
        return new_network(self.network.config).to(self.device)

    def new_optimizer(self, module: nn.Module, learning_rate: float | None = None) -> Optimizer:
        """An optimizer for `fit`: the config's for a network, and Adam for any other module.

        Its rate starts at `learning_rate`, by default the config's, and falls in proportion to it.
        """
        rate = self.config.learning_rate if learning_rate is None else learning_rate
        if not 0 < rate < math.inf:
            raise InputError(f"an optimizer's learning_rate must be above 0, not {rate}")
        return Optimizer(self.config, module, rate / self.config.learning_rate)

    def autocast(self) -> torch.autocast:
        """A context in which layers work at the config's precision."""
        return torch.autocast(self.device.type, torch.bfloat16, self.config.precision == "bfloat16")

    def features(self, observations: Tensor) -> Any:
        """The network's input for `observations` (B, D), without hidden cards."""
        return self.network.features(observations)

    def predict(
        self, features: Any, action_masks: Tensor, network: Network | None = None
    ) -> Output:
        """The output of `network`, by default the agent's, at the config's precision.

        Args:
            features: From a turn, a rollout's batch or `features`, with B rows.
            action_masks: bool (B, 52). Only the logits of these legal cards have a meaning.
            network: One from `new_network`.
        """
        network, fixed = self.network if network is None else network, self._simulator.fixed_shapes
        with self.autocast():
            return network.predict(features, action_masks, fixed_shapes=fixed)

    def critic_loss(self, output: Output, batch: Batch) -> tuple[Tensor, Metrics]:
        """The weighted loss () of the value heads, and its parts.

        It covers those of the targets from `Rollout.critic_targets` that are in `batch`.
        """
        parts = {}
        if "returns" in batch:
            parts["value"] = (output.value - batch["returns"]).square().mean()
        if "margins" in batch:
            parts["margin"] = ((output.margin - batch["margins"]) / MARGIN_SCALE).square().mean()
        if "outcomes" in batch:
            parts["outcome"] = -(output.outcome * batch["outcomes"]).sum(1).mean()
        terms = (getattr(self.config, f"{name}_weight") * part for name, part in parts.items())
        return sum(terms, output.value.new_zeros(())), {f"loss/{k}": v for k, v in parts.items()}

    def fit(
        self, batch: Batch, loss: Loss | None = None, optimizer: Optimizer | None = None
    ) -> Metrics:
        """Take gradient steps on `epochs` passes over `batch`, in shuffled minibatches.

        Gradients are averaged over the ranks, so every rank must make the same calls. When the
        agent's network is fitted, its module's `extra_loss` is added to the loss.

        Args:
            batch: Tensors or numpy arrays (B, ...), or tuples of them, by name. B may differ
                between ranks. A single number is passed on as it is.
            loss: A method like `loss`, which is the default.
            optimizer: One from `new_optimizer`. By default, that of the agent's network.

        Returns:
            The means of the loss's metrics, `loss/total` and `gradient_norm`, as tensors ().
        """
        optimizer, history = optimizer or self._optimizer, []
        rows = row_count(batch, is_compiled=self._simulator.compiler.is_on)
        if optimizer.prepare():  # so compiled steps refer to gradients that are gone
            self._compiled = {k: v for k, v in self._compiled.items() if k[1] is not optimizer}
        gradient, step = self._steps(loss or self.loss, optimizer)
        sizes = self._minibatch_sizes(rows)
        optimizer.module.train()
        for _ in range(self.config.epochs):
            for part in self._simulator.permutation(rows, self.rng).split(sizes):
                metrics = gradient(select_rows(batch, part))
                self._cluster.average_(optimizer.gradient)
                metrics = {**metrics, "gradient_norm": step(self.schedule.learning_rate)}
                history.append(torch.stack(list(metrics.values())))
        optimizer.module.eval()
        means = dict(zip(metrics, torch.stack(history).mean(dim=0), strict=True))
        self._fits.append((optimizer.module, means["loss/total"] + means["gradient_norm"]))
        return means

    def moments(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and the variance, float64 (), of `values` over all ranks."""
        wide = values.double()
        moments = torch.stack([wide.mean(), wide.square().mean()])
        self._cluster.average_(moments)
        mean, square = moments
        return mean, (square - mean * mean).clamp(min=0)

    def _begin_update(self, step: int, seed: int) -> None:
        """The trainer calls this before `setup`, and before each update."""
        self.rng, self._fits, self._own_steps = np.random.default_rng(seed), [], 0
        schedule, progress = self.config.schedule(step), min(step / self.config.steps, 1.0)
        if self._simulator.fixed_shapes:
            for tensor, value in zip(
                (*self.schedule, self.progress), (*schedule, progress), strict=True
            ):
                tensor.fill_(value)
        else:
            self.schedule, self.progress = schedule, progress

    def _steps(self, loss: Loss, optimizer: Optimizer) -> tuple[Any, Any]:
        """The functions that compute a gradient and apply it."""
        simulator, whole = self._simulator, loss
        if self.network.has_extra_loss and is_part_of(self.network, optimizer.module):
            whole = partial(self._with_extra_loss, loss)
        if not self.config.compile:
            return optimizer.gradient_of(whole), optimizer.step
        if (loss, optimizer) not in self._compiled:
            steps = optimizer.gradient_of(simulator.compiler.compiled(whole)), optimizer.step
            self._compiled[loss, optimizer] = (
                simulator.compiler.graphed(steps[0]),
                simulator.compiler.graphed(steps[1]),
            )
        return self._compiled[loss, optimizer]

    def _with_extra_loss(self, loss: Loss, batch: Batch) -> tuple[Tensor, Metrics]:
        answer = loss(batch)
        total, metrics = (answer, {}) if isinstance(answer, Tensor) else answer
        inputs = dict(zip(("observations", "states"), batch.get("features", ()), strict=False))
        network: Any = self.network
        with self.autocast():
            extra = network.extra_loss(batch | inputs, PartialMinibatch)
        if not (isinstance(extra, Tensor) and extra.ndim == 0):
            raise InputError(f"{self.config.module}'s extra_loss must return a tensor of shape ()")
        return total + extra.float(), {**metrics, "loss/extra": extra}

    def _minibatch_sizes(self, rows: int) -> list[int]:
        """Sizes that add up to `rows`. Every rank gets the same number of them."""
        cluster = self._cluster
        counts, size = cluster.gather_count(rows), math.ceil(self.config.minibatch / cluster.size)
        if not min(counts):
            raise InputError(f"{type(self).__name__} called fit() with a batch of no rows")
        if min(counts) == max(counts):
            return [min(size, rows - start) for start in range(0, rows, size)]
        parts = min(math.ceil(max(counts) / size), *counts)
        return [(rows + index) // parts for index in range(parts)]


def is_part_of(network: Network, module: nn.Module) -> bool:
    """Whether an optimizer of `module` trains all of a user's `network`."""
    return any(part is network.module for part in module.modules())
