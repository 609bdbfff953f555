"""The two ways to run a rank's games and draw its random choices. Both give tensors."""

from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from torch import Tensor

from turnover_agents import Agent
from turnover_agents.core import validation
from turnover_agents.networks.fast_inference import for_inference
from turnover_agents.networks.network import Network, log_policy
from turnover_agents.networks.network_agent import NetworkAgent, sample
from turnover_env import BatchEnv, BatchStep, TorchBatchEnv
from turnover_train.config.keys import Config
from turnover_train.runtime.cuda_graphs import Graphed
from turnover_train.runtime.stopwatch import Stopwatch


class Engine:
    """Games in numpy on the host, with numpy's random numbers."""

    fixed_shapes = False

    def __init__(self, games: Any, device: torch.device) -> None:
        self.games, self.device = games, device

    def tensor(self, array: np.ndarray | Tensor) -> Tensor:
        return torch.as_tensor(array, device=self.device)

    def current(self) -> BatchStep[Tensor]:
        return self._tensors(self.games.current())

    def step(self, cards: Tensor, where: Tensor, clock: Stopwatch) -> BatchStep[Tensor]:
        """Play `cards` (N,) in the games of `where` (N,)."""
        with clock("env"):
            return self._tensors(self.games.step(cards.cpu().numpy(), where=where.cpu().numpy()))

    def sample(self, log_p: Tensor, rng: np.random.Generator) -> Tensor:
        """A card (N,) from each row of log-probabilities (N, 52)."""
        return self.tensor(sample(log_p.softmax(dim=1).cpu().numpy(), rng))

    def permutation(self, count: int, rng: np.random.Generator) -> Tensor:
        return self.tensor(rng.permutation(count))

    def opponent_cards(
        self, agent: Agent, name: str, step: BatchStep[Tensor], games: Tensor, turn: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Indices among an opponent's `games` (K,), and its cards there.

        The indices include every one of those games that is marked in `turn` (N,).
        """
        games = games[turn[games]]
        if not len(games):
            return games, games
        seen = (tensor[games].cpu().numpy() for tensor in (step.observation, step.action_mask))
        return games, self.tensor(validation.checked_act(agent, name, *seen).astype(np.int64))

    def fastest(self, network: Network) -> Network:
        """`network`, or a stand-in that shares its weights and is faster with this engine."""
        return for_inference(network)

    def compiled(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """`function`, through `torch.compile` if the config asks for that."""
        return function

    def graphed(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """`function`, as a `Graphed` one if this engine uses CUDA graphs."""
        return function

    def state(self) -> dict[str, Tensor]:
        """The games in progress."""
        arrays = self.games.snapshot()
        arrays["keys"] = arrays["keys"].view(np.int64)  # torch cannot send uint64 between ranks
        return {name: torch.from_numpy(array) for name, array in arrays.items()}

    def load_state(self, tensors: Mapping[str, Tensor]) -> None:
        self.games.restore({name: t.numpy() for name, t in tensors.items()})

    def _tensors(self, step: BatchStep) -> BatchStep[Tensor]:
        return BatchStep(**{name: self.tensor(array) for name, array in vars(step).items()})


class TorchEngine(Engine):
    """Games and random numbers on the device. Only opponents that are no network use the host."""

    fixed_shapes = True

    def __init__(self, games: TorchBatchEnv, config: Config) -> None:
        super().__init__(games, games.device)
        self._compiles = config.compile
        self._uses_graphs = self.device.type == "cuda" and config.compile
        self._gumbel_argmax = self.compiled(_gumbel_argmax)

    def current(self) -> BatchStep[Tensor]:
        return self.games.current()

    def step(self, cards: Tensor, where: Tensor, clock: Stopwatch) -> BatchStep[Tensor]:
        return self.games.step(cards, where=where)  # not timed, since that would wait for it

    def sample(self, log_p: Tensor, rng: np.random.Generator) -> Tensor:
        return self._gumbel_argmax(log_p, torch.rand_like(log_p))

    def permutation(self, count: int, rng: np.random.Generator) -> Tensor:
        return torch.randperm(count, device=self.device)

    def opponent_cards(
        self, agent: Agent, name: str, step: BatchStep[Tensor], games: Tensor, turn: Tensor
    ) -> tuple[Tensor, Tensor]:
        if type(agent) is not NetworkAgent:
            return super().opponent_cards(agent, name, step, games, turn)
        network, legal = agent.network, step.action_mask[games] != 0
        output = network.predict(
            network.features(step.observation[games]), legal, fixed_shapes=True
        )
        log_p = log_policy(output.logits, legal)
        if agent.deterministic:
            return games, log_p.argmax(dim=1)
        return games, _gumbel_argmax(log_p, torch.rand_like(log_p))

    def fastest(self, network: Network) -> Network:
        return network

    def compiled(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return torch.compile(function, dynamic=False) if self._compiles else function

    def graphed(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return Graphed(function) if self._uses_graphs else function


def _gumbel_argmax(log_p: Tensor, uniform: Tensor) -> Tensor:
    """A sample (N,) from each row of `log_p` (N, 52), given as many numbers in [0, 1)."""
    # The noise is bounded, so it never lifts an illegal card above a legal one.
    return (log_p - (-uniform.clamp(min=1e-20).log()).clamp(min=1e-20).log()).argmax(dim=1)


def make_engine(config: Config, games: int, seed: int, device: torch.device) -> Engine:
    """The config's engine, with `games` games dealt from `seed`."""
    options = asdict(config.game)
    if config.engine == "numpy" or (config.engine == "auto" and device.type == "cpu"):
        engine = Engine(BatchEnv(games, **options), device)
    else:
        # Only legal cards are played, and checking that would wait for the device.
        options |= {"illegal": "forfeit", "compiled": config.compile}
        engine = TorchEngine(TorchBatchEnv(games, device=device, **options), config)
    engine.games.reset(seed=seed)
    return engine
