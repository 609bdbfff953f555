"""What search needs of a network. `policy_model` and `value_model` each provide it."""

from abc import ABC, abstractmethod

import numpy as np

from turnover_agents.networks.network import Network
from turnover_env import BatchEnv
from turnover_env.engine.games import Games


class Model(ABC):
    """A network as a guide for search.

    `rows` (N, D) are observations of players who are to move. A world is a complete deal that was
    sampled from one of them, with the observer in seat 0, and its root is the number of that row.
    """

    network: Network
    explains_leads: bool
    """Whether `play_chances` takes leads, and not only replies."""
    may_repeat_hands: bool
    """Whether a hand is cheap enough that a sample of the opponent's hands may repeat one."""

    @abstractmethod
    def seed(self, n: int | None) -> None:
        """Restart any random stream."""

    @abstractmethod
    def priors(self, rows: np.ndarray, legal: np.ndarray) -> np.ndarray:
        """The probability (N, 52) of each of the `legal` cards, which decides those to be tried."""

    @abstractmethod
    def play_chances(self, worlds: Games, cards: np.ndarray, roots: np.ndarray) -> np.ndarray:
        """The chance (M,) that the mover of each of `worlds` plays its one of `cards` (M,)."""

    @abstractmethod
    def values_after(
        self, worlds: Games, cards: np.ndarray, roots: np.ndarray, *, with_outcomes: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Seat 0's expected final margin (M,) after `cards` (M,), and its distribution (M, 29).

        The distribution means nothing unless `with_outcomes`. `worlds` may be changed.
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
