"""Validates the inputs of an agent, and its policy, and draws from a policy."""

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
    rows, legal = observation_rows(observations), np.asarray(action_masks) != 0
    if legal.shape != (len(rows), CARDS):
        raise InputError(f"action_masks must have shape ({len(rows)}, {CARDS}), not {legal.shape}")
    return rows, legal


def sample(probabilities: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One card (N,) from each row of `probabilities` (N, 52), never one of probability 0."""
    so_far = probabilities.cumsum(axis=1)
    return (so_far > rng.random((len(so_far), 1)) * so_far[:, -1:]).argmax(axis=1)


def reseed(agent: Agent, *labels: int | str) -> None:
    """Call `agent.seed`, if it exists, with a 32-bit seed derived from `labels`."""
    if callable(seed := getattr(agent, "seed", None)):
        seed(derive_seed(*labels) % 2**32)


def policy_of(seat: Seat, options: GameOptions, samples: int = 1) -> Callable[..., np.ndarray]:
    """A function from observations and masks to the agent's checked probabilities (N, 52).

    For an agent that states none, they are the frequencies of its cards in `samples` calls.
    """
    agent, name = seat.agent, seat.name
    if seat.has_memory:
        raise InputError(
            f"agent {name!r} has a memory, so its play in one position is no policy. Use an agent "
            "that plays from the observation alone, which has every card played in the round"
        )
    seat.start(ONE_SLOT, options)

    def sampled(seen: np.ndarray, masks: np.ndarray) -> np.ndarray:
        counts = np.zeros(masks.shape)
        for _ in range(samples):
            counts[np.arange(len(masks)), seat.act(seen, masks, np.arange(len(masks)))] += 1
        return counts / samples

    def stated(seen: np.ndarray, masks: np.ndarray) -> np.ndarray:
        chances = np.asarray(agent.probabilities(seen, masks.copy()), np.float64)
        if chances.shape == masks.shape and (chances >= 0).all():
            totals = (chances * masks).sum(axis=1, keepdims=True)
            if np.allclose(totals, 1, atol=1e-3):
                return chances / totals
        raise InputError(f"agent {name!r} must give probabilities (N, 52) over its legal cards")

    return stated if states_policy(agent) else sampled


def states_policy(agent: Any) -> bool:
    """A deterministic network has `probabilities` too, but it does not play by them."""
    return hasattr(agent, "probabilities") and not getattr(agent, "deterministic", False)
