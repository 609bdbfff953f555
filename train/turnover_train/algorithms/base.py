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
from turnover_train.algorithms.optimizer import Optimizer, loss_and_metrics
from turnover_train.config.keys import Config, Schedule
from turnover_train.rollout.rollout import Batch, Rollout, Turn
from turnover_train.rollout.simulators import Simulator
from turnover_train.runtime.cluster import Cluster

Metrics = dict[str, Any]
"""Floats or tensors (), by tag."""
Loss = Callable[[Batch], Tensor | tuple[Tensor, Metrics]]


class AlgorithmOptions(BaseModel):
    """The base class of an algorithm's `Options`, which checks its `algorithm_options`."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )

    def agent_names(self) -> list[str]:
        """The agents to load into `Algorithm.agents`. A run records their weights' checksums."""
        return []

    def input_checksums(self) -> dict[str, str]:
        """A checksum for every other input, such as a data file, by name.

        Runs whose checksums differ are not pooled in a comparison.
        """
        return {}


class Context(NamedTuple):
    """Everything that the trainer passes to a new algorithm."""

    config: Config
    options: AlgorithmOptions
    network: Network
    agents: Mapping[str, Agent]
    optimizer: Optimizer
    simulator: Simulator
    cluster: Cluster


class _GradientStep(NamedTuple):
    """The two halves of a gradient step. The ranks average their gradients in between."""

    backward: Callable[[Batch], dict[str, Tensor]]  # takes a minibatch and returns its metrics
    apply: Callable[[Any], Tensor]  # takes the learning rate and returns the gradient's norm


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
    """Whether the trained agent always plays its highest logit. Set it for action values."""
    network_class: ClassVar[type[Network]] = SuitNetwork
    """The class of the agent's network. An algorithm for a `ValueNetwork` must be `offline`."""
    agent_class: ClassVar[Callable[..., Agent] | None] = None
    """The agent that plays with the network, such as a search. It is built by calling
    `agent_class(network, seed=seed)`, and the run is measured and saved as that agent. By default
    the network plays by itself."""
    unread_keys: ClassVar[Collection[str]] = ()
    """The config keys that this algorithm ignores. A run or a sweep that sets one is refused."""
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
    """The device that holds the network and the rollouts."""
    schedule: Schedule
    """This update's `learning_rate`, `entropy` and `kl`."""
    progress: Any
    """The share of the run's steps made so far."""
    rng: np.random.Generator
    """A generator that is seeded anew for each update and rank, as torch's own is."""

    def __init__(self, context: Context) -> None:
        self.config = context.config
        self.options = context.options
        self.network = context.network
        self.agents = context.agents
        self.device = context.simulator.device
        self._optimizer = context.optimizer
        self._simulator = context.simulator
        self._cluster = context.cluster
        # With the torch engine these stay tensors () and are filled in place, because compiled code
        # would treat a float as a constant.
        self.schedule = Schedule(*(torch.zeros((), device=self.device) for _ in Schedule._fields))
        self.progress = torch.zeros((), device=self.device)
        # Each call of `fit` in this update adds its module, and the sum of its loss and gradient
        # norm. The trainer checks that these sums are finite.
        self._fits: list[tuple[nn.Module, Tensor]] = []
        self._own_steps = 0  # the cards passed to `count_steps` in this update
        self._compiled: dict[tuple[Loss, Optimizer], _GradientStep] = {}

    @classmethod
    def network_shape(cls, config: Config, options: Any) -> Any:
        """The description of the agent's network, from which the trainer builds it."""
        from_keys: dict[str, Any] = {
            "width": config.width,
            "context": config.context,
            "blocks": config.blocks,
            "predicts_outcome": config.outcome_weight > 0,
        }
        if cls.network_class is ValueNetwork:
            if config.module or config.module_options:
                raise InputError(f"{config.algorithm} trains a ValueNetwork, so it takes no module")
            return ValueConfig(**from_keys)
        if config.module:
            module = config.given(config.module)
            return UserNetworkConfig(
                module=config.module,
                options=config.module_options,
                deterministic=cls.deterministic,
                factory=module if callable(module) else None,
            )
        from_keys |= {"sees_score": config.episode == "match", "deterministic": cls.deterministic}
        other_fields = {field.name for field in fields(NetworkConfig)} - from_keys.keys()
        if unknown := sorted(config.module_options.keys() - other_fields):
            raise InputError(
                f"module_options needs a module: the built-in network has no option {unknown[0]}"
            )
        arguments: dict[str, Any] = from_keys | config.module_options
        return NetworkConfig(**arguments)

    def setup(self) -> None:
        """Make the algorithm's state. Random numbers are the same on every rank here."""

    def act(self, turn: Turn) -> Output:
        """The logits that cards are drawn from, and the values, for the games of `turn`.

        The trainer masks the illegal cards. By default, this is the network's own output.
        """
        return self.predict(turn.features, turn.action_masks)

    def targets(self, rollout: Rollout) -> Batch:
        """Everything that `loss` needs from `rollout`, arranged in rows by `rollout.batch`."""
        raise NotImplementedError(f"{type(self).__name__} must define targets() or update()")

    def loss(self, batch: Batch) -> Tensor | tuple[Tensor, Metrics]:
        """The loss () on a minibatch of `targets`, either alone or with tensors () to log."""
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

        `rows` is this rank's share of `games`, times `horizon`. The update counts as that many
        steps, unless it calls `count_steps`.
        """
        raise NotImplementedError(f"{type(self).__name__} must define update_offline()")

    def count_steps(self, cards: int) -> None:
        """Count `cards` that this rank has played in games of its own, in this update."""
        self._own_steps += cards

    def new_network(self) -> Network:
        """Another network like `network`, with random weights."""
        return new_network(self.network.config).to(self.device)

    def new_optimizer(self, module: nn.Module, learning_rate: float | None = None) -> Optimizer:
        """An optimizer for `fit`: the config's kind for a network, and Adam for any other module.

        Its rate starts at `learning_rate`, which by default is the config's. It then changes in
        proportion to the config's schedule.
        """
        rate = self.config.learning_rate if learning_rate is None else learning_rate
        if not 0 < rate < math.inf:
            raise InputError(f"an optimizer's learning_rate must be above 0, not {rate}")
        return Optimizer(self.config, module, rate / self.config.learning_rate)

    def autocast(self) -> torch.autocast:
        """A context in which layers work at the config's precision."""
        is_enabled = self.config.precision == "bfloat16"
        return torch.autocast(self.device.type, torch.bfloat16, enabled=is_enabled)

    def features(self, observations: Tensor) -> Any:
        """The network's input for `observations` (B, D), without hidden cards."""
        return self.network.features(observations)

    def predict(
        self, features: Any, action_masks: Tensor, network: Network | None = None
    ) -> Output:
        """The output of `network`, by default the agent's, at the config's precision.

        Args:
            features: B rows of the network's input, from a turn, a batch or `features`.
            action_masks: bool (B, 52). Only the logits of these legal cards have a meaning.
            network: A network from `new_network`.
        """
        if network is None:
            network = self.network
        fixed_shapes = self._simulator.fixed_shapes
        with self.autocast():
            return network.predict(features, action_masks, fixed_shapes=fixed_shapes)

    def critic_loss(self, output: Output, batch: Batch) -> tuple[Tensor, Metrics]:
        """The weighted loss () of the value heads, and each head's own loss as a metric.

        A head counts only if `batch` has its target from `Rollout.critic_targets`.
        """
        config = self.config
        loss = output.value.new_zeros(())
        metrics = {}
        if "returns" in batch:
            metrics["loss/value"] = (output.value - batch["returns"]).square().mean()
            loss = loss + config.value_weight * metrics["loss/value"]
        if "margins" in batch:
            error = (output.margin - batch["margins"]) / MARGIN_SCALE
            metrics["loss/margin"] = error.square().mean()
            loss = loss + config.margin_weight * metrics["loss/margin"]
        if "outcomes" in batch:
            metrics["loss/outcome"] = -(output.outcome * batch["outcomes"]).sum(1).mean()
            loss = loss + config.outcome_weight * metrics["loss/outcome"]
        return loss, metrics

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
            optimizer: An optimizer from `new_optimizer`. The default trains the agent's network.

        Returns:
            The means of the loss's metrics, `loss/total` and `gradient_norm`, as tensors ().
        """
        optimizer = optimizer or self._optimizer
        rows = row_count(batch, is_compiled=self._simulator.compiler.is_on)
        was_rebuilt = optimizer.prepare()
        if was_rebuilt:
            self._drop_compiled_steps(optimizer)
        step = self._step_functions(loss or self.loss, optimizer)
        sizes = self._minibatch_sizes(rows)
        history = []
        optimizer.module.train()
        for _ in range(self.config.epochs):
            for indices in self._simulator.permutation(rows, self.rng).split(sizes):
                metrics = step.backward(select_rows(batch, indices))
                self._cluster.average_(optimizer.gradient)
                metrics = {**metrics, "gradient_norm": step.apply(self.schedule.learning_rate)}
                history.append(torch.stack(list(metrics.values())))
        optimizer.module.eval()
        means = dict(zip(metrics, torch.stack(history).mean(dim=0), strict=True))
        self._fits.append((optimizer.module, means["loss/total"] + means["gradient_norm"]))
        return means

    def moments(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and the variance, float64 (), of `values` over all ranks."""
        values = values.double()
        moments = torch.stack([values.mean(), values.square().mean()])
        self._cluster.average_(moments)
        mean, mean_square = moments
        return mean, (mean_square - mean * mean).clamp(min=0)

    def _begin_update(self, step: int, seed: int) -> None:
        """Set the generator and the schedule. The trainer calls this before `setup` too."""
        self.rng = np.random.default_rng(seed)
        self._fits = []
        self._own_steps = 0
        schedule = self.config.schedule(step)
        progress = min(step / self.config.steps, 1.0)
        if self._simulator.fixed_shapes:
            for tensor, value in zip(self.schedule, schedule, strict=True):
                tensor.fill_(value)
            self.progress.fill_(progress)
        else:
            self.schedule = schedule
            self.progress = progress

    def _step_functions(self, loss: Loss, optimizer: Optimizer) -> _GradientStep:
        """The step that minimizes `loss`. It is compiled once, if the config asks for that."""
        total_loss = loss
        if self.network.has_extra_loss and is_part_of(self.network, optimizer.module):
            total_loss = partial(self._with_extra_loss, loss)
        if not self.config.compile:
            return _GradientStep(optimizer.gradient_of(total_loss), optimizer.step)
        if (loss, optimizer) not in self._compiled:
            compiler = self._simulator.compiler
            backward = optimizer.gradient_of(compiler.compiled(total_loss))
            self._compiled[loss, optimizer] = _GradientStep(
                compiler.graphed(backward), compiler.graphed(optimizer.step)
            )
        return self._compiled[loss, optimizer]

    def _drop_compiled_steps(self, optimizer: Optimizer) -> None:
        """Forget the steps of a rebuilt optimizer, since they write to its old gradients."""
        self._compiled = {
            (loss, other): step
            for (loss, other), step in self._compiled.items()
            if other is not optimizer
        }

    def _with_extra_loss(self, loss: Loss, batch: Batch) -> tuple[Tensor, Metrics]:
        """`loss` on `batch`, plus the `extra_loss` of the user's module."""
        total, metrics = loss_and_metrics(loss(batch))
        # The features of a user's module begin with the observations and the states themselves.
        inputs = dict(zip(("observations", "states"), batch.get("features", ()), strict=False))
        network: Any = self.network
        with self.autocast():
            extra = network.extra_loss(batch | inputs, PartialMinibatch)
        if not (isinstance(extra, Tensor) and extra.ndim == 0):
            raise InputError(f"{self.config.module}'s extra_loss must return a tensor of shape ()")
        return total + extra.float(), {**metrics, "loss/extra": extra}

    def _minibatch_sizes(self, rows: int) -> list[int]:
        """Minibatch sizes that add up to `rows`. Every rank gets the same number of minibatches."""
        rows_by_rank = self._cluster.gather_count(rows)
        fewest, most = min(rows_by_rank), max(rows_by_rank)
        if fewest == 0:
            raise InputError(f"{type(self).__name__} called fit() with a batch of no rows")
        size = math.ceil(self.config.minibatch / self._cluster.size)
        if fewest == most:
            return [min(size, rows - start) for start in range(0, rows, size)]
        # The ranks differ, so each splits its rows evenly, into minibatches that are never empty.
        minibatches = min(math.ceil(most / size), fewest)
        return [(rows + index) // minibatches for index in range(minibatches)]


def is_part_of(network: Network, module: nn.Module) -> bool:
    """Whether `module` contains the user's module that `network` wraps."""
    return any(part is network.module for part in module.modules())
