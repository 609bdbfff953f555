"""The numpy and torch engines, which run a rank's games and draw its random choices.

Both take and return tensors on the training device.
"""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from torch import Tensor

from turnover_agents.core.validation import sample
from turnover_env import BatchEnv, BatchStep, TorchBatchEnv
from turnover_train.config.keys import Config
from turnover_train.runtime.cuda_graphs import Compiler
from turnover_train.runtime.stopwatch import Stopwatch


class Simulator:
    """Runs the games in numpy on the CPU, with numpy's random numbers."""

    # Whether no tensor's shape may depend on the games. That lets work be queued on a GPU without
    # waiting for it, and be compiled.
    fixed_shapes = False

    def __init__(self, games: Any, device: torch.device) -> None:
        self.games = games  # a BatchEnv, or a TorchBatchEnv in the subclass
        self.device = device
        self.compiler = Compiler(is_on=False, device=device)

    def tensor(self, array: np.ndarray | Tensor) -> Tensor:
        """`array` on the training device."""
        return torch.as_tensor(array, device=self.device)

    def current(self) -> BatchStep[Tensor]:
        """The games as they stand."""
        return self._tensors(self.games.current())

    def step(self, cards: Tensor, where: Tensor, clock: Stopwatch) -> BatchStep[Tensor]:
        """Play `cards` (N,) in the games of `where` (N,)."""
        with clock("env"):
            return self._tensors(self.games.step(cards.cpu().numpy(), where=where.cpu().numpy()))

    def sample(self, log_probs: Tensor, rng: np.random.Generator) -> Tensor:
        """A card (N,) from each row of log-probabilities (N, 52)."""
        return self.tensor(sample(log_probs.softmax(dim=1).cpu().numpy(), rng))

    def permutation(self, count: int, rng: np.random.Generator) -> Tensor:
        """The numbers from 0 to `count` - 1, in a random order."""
        return self.tensor(rng.permutation(count))

    def state(self) -> dict[str, Tensor]:
        """The games in progress."""
        arrays = self.games.snapshot()
        arrays["keys"] = arrays["keys"].view(np.int64)  # torch cannot send uint64 between ranks
        return {name: torch.from_numpy(array) for name, array in arrays.items()}

    def load_state(self, tensors: Mapping[str, Tensor]) -> None:
        """Restore the result of `state`."""
        self.games.restore({name: tensor.numpy() for name, tensor in tensors.items()})

    def _tensors(self, step: BatchStep) -> BatchStep[Tensor]:
        return BatchStep(**{name: self.tensor(array) for name, array in vars(step).items()})


class TorchSimulator(Simulator):
    """Runs the games in torch on the training device, with torch's random numbers."""

    fixed_shapes = True

    def __init__(self, games: TorchBatchEnv, config: Config) -> None:
        super().__init__(games, games.device)
        self.compiler = Compiler(is_on=config.compile, device=self.device)
        self._gumbel_argmax = self.compiler.compiled(gumbel_argmax)

    def current(self) -> BatchStep[Tensor]:
        return self.games.current()

    def step(self, cards: Tensor, where: Tensor, clock: Stopwatch) -> BatchStep[Tensor]:
        # This is not timed, since the clock would wait for the device.
        return self.games.step(cards, where=where)

    def sample(self, log_probs: Tensor, rng: np.random.Generator) -> Tensor:
        return self._gumbel_argmax(log_probs, torch.rand_like(log_probs))

    def permutation(self, count: int, rng: np.random.Generator) -> Tensor:
        return torch.randperm(count, device=self.device)


def gumbel_argmax(log_probs: Tensor, uniform: Tensor) -> Tensor:
    """A sample (N,) from each row of `log_probs` (N, 52), by the Gumbel-max trick.

    `uniform` (N, 52) holds random numbers in [0, 1).
    """
    # The clamps bound the noise, so that it never lifts an illegal card above a legal one.
    exponential = -uniform.clamp(min=1e-20).log()
    return (log_probs - exponential.clamp(min=1e-20).log()).argmax(dim=1)


def make_simulator(config: Config, games: int, seed: int, device: torch.device) -> Simulator:
    """The config's engine, with `games` games dealt from `seed`."""
    options = asdict(config.game)
    if config.engine == "numpy" or (config.engine == "auto" and device.type == "cpu"):
        simulator = Simulator(BatchEnv(games, **options), device)
    else:
        # Only legal cards are played, so no game is forfeited. The other choice, to raise an error
        # for an illegal card, would wait for the device in every step.
        options |= {"illegal": "forfeit", "compiled": config.compile}
        simulator = TorchSimulator(TorchBatchEnv(games, device=device, **options), config)
    simulator.games.reset(seed=seed)
    return simulator
