"""The agent that plays by a policy network."""

from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch

from turnover_agents.core.protocol import ShippedAgent
from turnover_agents.core.validation import checked, observation_rows, sample
from turnover_agents.networks import checkpoint
from turnover_agents.networks.network import Network, Output, joined, log_policy
from turnover_agents.networks.suit_network import SuitNetwork
from turnover_agents.networks.torch_state import default_torch_state, seeded
from turnover_agents.networks.user_network import UserNetwork
from turnover_env.devices import checked_device
from turnover_env.errors import InputError
from turnover_env.options import Setup

# The most rows in one forward pass. This bounds memory, and on a CPU keeps the work in the cache.
_CPU_CHUNK, _GPU_CHUNK = 1024, 16_384
TIE = 1e-4  # logits that are this close count as equal


class NetworkAgent(ShippedAgent):
    """Samples from a network's policy, or with `deterministic` plays its likeliest card."""

    def __init__(
        self, network: Network, *, seed: int | None = None, deterministic: bool = False
    ) -> None:
        if network.kind != "policy":
            name = network.origin.name if network.origin else "this"
            raise InputError(f"{name} is a value network, and a policy network is needed here")
        self.network = network
        self.deterministic = deterministic or network.config.deterministic
        self.seed(seed)

    def __repr__(self) -> str:
        module = getattr(self.network, "module", self.network)  # a user's, if there is one
        name = type(module).__name__
        weights = sum(weight.numel() for weight in self.network.parameters())
        return f"<NetworkAgent: {name}, {weights:,} weights, deterministic={self.deterministic}>"

    @property
    def ignores_history(self) -> bool:
        return type(self.network) is SuitNetwork

    def seed(self, n: int | None) -> None:
        self._rng = np.random.default_rng(n)
        (self._module_seeds,) = self._rng.spawn(1)

    def check_game(self, setup: Setup) -> None:
        self.network.warn_of_other_game(setup)

    def networks(self, setup: Setup) -> list[str]:
        return checkpoint.origin_names(self.network)

    def only_network(self) -> Network:
        return self.network

    def act(self, observations: np.ndarray, action_masks: np.ndarray) -> np.ndarray:
        policy = self.probabilities(observations, action_masks)
        return policy.argmax(axis=1) if self.deterministic else sample(policy, self._rng)

    @default_torch_state()
    def probabilities(self, observations: np.ndarray, action_masks: np.ndarray) -> np.ndarray:
        """The network's policy (N, 52), whether or not the agent samples from it."""
        rows, legal = checked(observations, action_masks)
        logits = self._predict(rows, legal).logits
        policy = log_policy(logits, torch.from_numpy(legal)).exp()
        best = policy.amax(dim=1, keepdim=True)
        # Symmetric cards differ only by rounding, which depends on the batch. Making them equal
        # gives a deterministic agent the same choice in any batch.
        policy = torch.where(policy > best * (1 - TIE), best, policy)
        return (policy / policy.sum(dim=1, keepdim=True)).numpy() * legal

    def expected_margin(self, observations: np.ndarray) -> np.ndarray:
        """The final margin (N,) in this round, for observers who are to move."""
        self.network.require_trained("margin", "expected_margin")
        return self._predict(observation_rows(observations)).margin.numpy()

    def outcome_probabilities(self, observations: np.ndarray) -> np.ndarray:
        """The chance (N, 29) of each final margin from -14 to 14, for observers who are to move."""
        self.network.require_trained("outcome", "outcome_probabilities")
        outcome = self._predict(observation_rows(observations)).outcome
        assert outcome is not None
        return outcome.exp().numpy()

    @default_torch_state()
    @torch.no_grad()
    def _predict(self, rows: np.ndarray, legal: np.ndarray | None = None) -> Output:
        """The network's output, on the CPU, for observations `rows` (N, D) and masks (N, 52)."""
        network = self.network
        device = network.device
        chunk_size = _CPU_CHUNK if device.type == "cpu" else _GPU_CHUNK

        def chunk(array: np.ndarray, start: int) -> torch.Tensor:
            part = array[start : start + chunk_size]
            part = np.require(part, requirements=["C_CONTIGUOUS", "WRITEABLE"])
            return torch.from_numpy(part).to(device)

        # A user's module may draw random numbers even in evaluation mode.
        may_draw = isinstance(network, UserNetwork)
        seed = int(self._module_seeds.integers(2**63))
        outputs = []
        with seeded(seed, device) if may_draw else nullcontext():
            # An empty batch gets one pass too, so that its outputs have the right shapes.
            for start in range(0, max(len(rows), 1), chunk_size):
                features = network.features(chunk(rows, start))
                masks = None if legal is None else chunk(legal, start)
                outputs.append(network.predict(features, masks))
        return joined(outputs, lambda tensors: torch.cat(tensors).cpu())


def policy_agent(
    network: Network | Path,
    *,
    seed: int | None = None,
    deterministic: bool = False,
    module: str | Callable[..., Any] = "",
    device: str | torch.device = "cpu",
) -> NetworkAgent:
    """The agent of a policy network, or of the one in a checkpoint file."""
    loaded = checkpoint.as_network(network, module).to(checked_device(device))
    return NetworkAgent(loaded, seed=seed, deterministic=deterministic)
