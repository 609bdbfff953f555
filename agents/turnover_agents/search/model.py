"""What search needs of a network. `policy_model` and `value_model` each provide it."""

from abc import ABC, abstractmethod

import numpy as np

from turnover_agents.networks.network import Network
from turnover_env import BatchEnv
from turnover_env.engine.games import Games

# A legal card's probability is raised to at least this, so that its logarithm is finite.
PROBABILITY_FLOOR = 1e-30


class Model(ABC):
    """A network as a guide for search.

    `rows` (N, D) are observations of players who are to move. `worlds` are M complete deals that
    were sampled from them, with the observer in seat 0. `roots` (M,) has the index of the
    observation that each world was sampled from.
    """

    network: Network
    explains_leads: bool
    """Whether `play_chances` accepts leads as well as replies."""
    may_repeat_hands: bool
    """Whether hands are cheap enough to value that a sample of them may contain one twice."""

    @abstractmethod
    def seed(self, n: int | None) -> None:
        """Restart any random stream."""

    @abstractmethod
    def priors(self, rows: np.ndarray, legal: np.ndarray) -> np.ndarray:
        """The probability (N, 52) of each of the `legal` cards. Search tries the likeliest."""

    @abstractmethod
    def play_chances(self, worlds: Games, cards: np.ndarray, roots: np.ndarray) -> np.ndarray:
        """The chance (M,) that the mover of `worlds[i]` plays `cards[i]`."""

    @abstractmethod
    def values_after(
        self, worlds: Games, cards: np.ndarray, roots: np.ndarray, *, with_outcomes: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Seat 0's expected final margin (M,) after `cards` (M,), and its distribution (M, 29).

        The distribution is valid only if `with_outcomes` is true. `worlds` may be changed.
        """

    @abstractmethod
    def opening_outcomes(self, openings: BatchEnv) -> np.ndarray:
        """The chance (N, 29) of each final margin for the leader, in rounds just dealt."""

    @abstractmethod
    def expected_margin(self, rows: np.ndarray) -> np.ndarray:
        """The observer's final margin (N,), as estimated without search."""

    @abstractmethod
    def outcome_probabilities(self, rows: np.ndarray) -> np.ndarray:
        """The chance (N, 29) of each final margin, as estimated without search."""
