"""Checks an agent's inputs and its policy, seeds an agent, and samples cards from a policy."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from turnover_agents.core.protocol import Agent
from turnover_agents.core.seat import ONE_SLOT, Seat
from turnover_env import OBSERVATION_SIZE
from turnover_env.cards import CARDS
from turnover_env.engine.dealing import derive_seed
from turnover_env.errors import InputError
from turnover_env.options import GameOptions


def observation_rows(observations: ArrayLike) -> np.ndarray:
    """`observations` as float32 (N, D)."""
    rows = np.asarray(observations, np.float32)
    if rows.ndim != 2 or rows.shape[1] != OBSERVATION_SIZE:
        raise InputError(
            f"observations must have shape (N, {OBSERVATION_SIZE}), not {rows.shape}; "
            "for one game, pass observation[None]"
        )
    return rows


def checked(observations: ArrayLike, action_masks: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Observations as float32 (N, D), and masks as bool (N, 52)."""
    rows = observation_rows(observations)
    legal = np.asarray(action_masks) != 0
    if legal.shape != (len(rows), CARDS):
        raise InputError(f"action_masks must have shape ({len(rows)}, {CARDS}), not {legal.shape}")
    return rows, legal


def sample(probabilities: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One card (N,) from each row of `probabilities` (N, 52), never one of probability 0."""
    cumulative = probabilities.cumsum(axis=1)
    thresholds = rng.random((len(cumulative), 1)) * cumulative[:, -1:]
    return (cumulative > thresholds).argmax(axis=1)


def reseed(agent: Agent, *labels: int | str) -> None:
    """Call `agent.seed`, if it exists, with a 32-bit seed derived from `labels`."""
    seed = getattr(agent, "seed", None)
    if callable(seed):
        seed(derive_seed(*labels) % 2**32)


def policy_of(seat: Seat, options: GameOptions, samples: int = 1) -> Callable[..., np.ndarray]:
    """A function from observations and masks to the agent's checked probabilities (N, 52).

    For an agent that does not state them, they are the frequencies of its cards in `samples` calls.
    """
    if seat.has_memory:
        raise InputError(
            f"agent {seat.name!r} has a memory, so one position does not determine its policy. "
            "Use an agent that plays from the observation alone, which shows every card played in "
            "the round"
        )
    seat.start(ONE_SLOT, options)

    def sampled(observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
        counts = np.zeros(masks.shape)
        rows = np.arange(len(masks))
        for _ in range(samples):
            counts[rows, seat.act(observations, masks, rows)] += 1
        return counts / samples

    def stated(observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
        policy = np.asarray(seat.agent.probabilities(observations, masks.copy()), np.float64)
        if policy.shape == masks.shape and (policy >= 0).all():
            totals = (policy * masks).sum(axis=1, keepdims=True)
            if np.allclose(totals, 1, atol=1e-3):
                return policy / totals
        raise InputError(
            f"agent {seat.name!r} must give probabilities (N, 52) over its legal cards"
        )

    return stated if states_policy(seat.agent) else sampled


def states_policy(agent: Any) -> bool:
    """Whether `agent` plays by its `probabilities`. A deterministic network does not."""
    return hasattr(agent, "probabilities") and not getattr(agent, "deterministic", False)
