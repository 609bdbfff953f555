"""Agents that look their play up in an exact policy. A subgame is solved when it is first met."""

from copy import copy
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from turnover_agents.core.kinds import round_reward
from turnover_agents.core.shipped_agent import ShippedAgent
from turnover_agents.core.validation import checked, sample
from turnover_agents.exact.cfr import TOLERANCE, Solver, checked_tolerance
from turnover_agents.exact.limits import require_small
from turnover_agents.exact.tree import Rows, Subgame, build_subgame, locate
from turnover_agents.search.sampled_deals import playable_rows
from turnover_env.engine.startup import startup_work
from turnover_env.errors import InputError, one_of
from turnover_env.options import GameOptions
from turnover_env.size import Size
from turnover_env.view import by_size

_KEPT = 2048  # subgames, which is more than a game within the limit has


class Table(NamedTuple):
    """A subgame's policy, by the keys of its infosets in ascending order."""

    keys: np.ndarray  # (I,)
    starts: np.ndarray  # (I,): each infoset's first sequence
    counts: np.ndarray  # (I,): its number of legal cards
    policy: np.ndarray  # (S,)

    @classmethod
    def of(cls, subgame: Subgame, policy: np.ndarray) -> "Table":
        order, starts = subgame.keys.argsort(), subgame.tree.starts
        counts = np.diff(starts).astype(np.int8)
        return cls(subgame.keys[order], starts[order], counts[order], policy.astype(np.float32))

    def look_up(self, keys: np.ndarray, legal: np.ndarray) -> np.ndarray:
        """The probabilities (K, 52) at the infosets `keys` (K,), whose masks are `legal`."""
        at = self.keys.searchsorted(keys).clip(max=len(self.keys) - 1)
        if (
            not len(self.keys)
            or ((self.keys[at] != keys) | (self.counts[at] != legal.sum(1))).any()
        ):
            raise InputError("this position is not in the solved game")
        return self.policy[self.starts[at, None] + legal.cumsum(axis=1) - 1] * legal


class TableAgent(ShippedAgent):
    """Plays by a `table` for each game and pair of rows."""

    def table(self, size: Size, rows: Rows) -> Table:
        raise NotImplementedError

    def seed(self, n: int | None) -> None:
        self._rng = np.random.default_rng(n)

    def check_game(self, size: Size) -> None:
        require_small(size)

    def act(self, observations: np.ndarray, action_masks: np.ndarray) -> np.ndarray:
        return sample(self.probabilities(observations, action_masks), self._rng)

    def probabilities(self, observations: np.ndarray, action_masks: np.ndarray) -> np.ndarray:
        """The policy (N, 52)."""
        seen, legal = checked(observations, action_masks)
        policy, free = legal.astype(np.float64), np.flatnonzero(legal.sum(axis=1) > 1)
        for size, group in by_size(seen := playable_rows(seen[free])):
            require_small(size)
            found = locate(seen[group], size.deck)
            for subgame in np.unique(found[:, 2]):
                is_in = found[:, 2] == subgame
                table = self.table(size, tuple(found[is_in][0, :2].tolist()))
                own = free[group[is_in]]
                policy[own] = table.look_up(found[is_in, 3], legal[own])
        return policy / np.maximum(policy.sum(axis=1, keepdims=True), 1e-30)


class NashAgent(TableAgent):
    """The average policy of CFR+, for each round by itself.

    Args:
        seed: Fixes the cards that it draws.
        reward: "win" or "tricks". By default it is the `round_reward` of the game that is
            started, and "win" before any is.
        tolerance: The most exploitability that is left.
    """

    def __init__(
        self, seed: int | None = None, reward: str | None = None, tolerance: float = TOLERANCE
    ) -> None:
        one_of("reward", reward, (None, "win", "tricks"))
        self._chosen, self._tolerance = reward, checked_tolerance(tolerance)
        self._reward = reward or "win"
        self.seed(seed)

    def for_seat(self) -> Self:
        """A copy for one seat, since an observation does not show what the game pays for."""
        return copy(self)

    def start_games(self, games: np.ndarray, options: GameOptions) -> None:
        """Take the game's reward, unless one was chosen. Refuses a game that is too large."""
        super().start_games(games, options)
        (self._reward,) = self.nash_rewards(options)

    def nash_rewards(self, options: GameOptions) -> list[str]:
        return [self._chosen or round_reward(options)]

    def table(self, size: Size, rows: Rows) -> Table:
        return _equilibrium(size, rows, self._reward, self._tolerance)


@lru_cache(maxsize=_KEPT)
@startup_work()
def _equilibrium(size: Size, rows: Rows, reward: str, tolerance: float) -> Table:
    subgame = build_subgame(size, rows, reward)
    return Table.of(subgame, Solver(subgame.tree).solve(tolerance).policy())
