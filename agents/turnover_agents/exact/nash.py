"""Agents that play from a table of probabilities. Each subgame is solved when first met."""

from copy import copy
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from turnover_agents.core.kinds import round_reward
from turnover_agents.core.protocol import ShippedAgent
from turnover_agents.core.validation import checked, sample
from turnover_agents.exact.cfr import TOLERANCE, Solver, checked_tolerance
from turnover_agents.exact.limits import require_small
from turnover_agents.exact.tree import Rows, Subgame, build_subgame, locate
from turnover_agents.search.sampled_deals import playable_rows
from turnover_env.engine.startup import startup_work
from turnover_env.errors import InputError, one_of
from turnover_env.options import GameOptions, Setup
from turnover_env.view import by_setup

_CACHED_SUBGAMES = 2048  # No game within the size limits has this many.


class Table(NamedTuple):
    """A subgame's policy. Its I infosets are sorted by their keys."""

    keys: np.ndarray  # (I,)
    starts: np.ndarray  # (I,): each infoset's first sequence
    counts: np.ndarray  # (I,): its number of legal cards
    policy: np.ndarray  # (S,)

    @classmethod
    def of(cls, subgame: Subgame, policy: np.ndarray) -> "Table":
        """The table of a `policy` (S,) for `subgame`."""
        order = subgame.keys.argsort()
        starts = subgame.tree.starts
        counts = np.diff(starts).astype(np.int8)
        return cls(subgame.keys[order], starts[order], counts[order], policy.astype(np.float32))

    def look_up(self, keys: np.ndarray, legal: np.ndarray) -> np.ndarray:
        """The probabilities (K, 52) at the infosets `keys` (K,), whose masks are `legal`."""
        infosets = self.keys.searchsorted(keys).clip(max=len(self.keys) - 1)
        is_known = (
            len(self.keys) > 0
            and (self.keys[infosets] == keys).all()
            and (self.counts[infosets] == legal.sum(axis=1)).all()
        )
        if not is_known:
            raise InputError("this position is not in the solved game")
        # An infoset's sequences are its legal cards in ascending order.
        sequences = self.starts[infosets, None] + legal.cumsum(axis=1) - 1
        return self.policy[sequences] * legal


class TableAgent(ShippedAgent):
    """The base class of agents that have a `Table` for each subgame."""

    def table(self, setup: Setup, rows: Rows) -> Table:
        """The policy for the subgame in which these `rows` were dealt face up."""
        raise NotImplementedError

    def seed(self, n: int | None) -> None:
        self._rng = np.random.default_rng(n)

    def check_game(self, setup: Setup) -> None:
        require_small(setup)

    def act(self, observations: np.ndarray, action_masks: np.ndarray) -> np.ndarray:
        return sample(self.probabilities(observations, action_masks), self._rng)

    def probabilities(self, observations: np.ndarray, action_masks: np.ndarray) -> np.ndarray:
        """The policy (N, 52)."""
        seen, legal = checked(observations, action_masks)
        policy = legal.astype(np.float64)  # This is already right where a card is forced.
        with_choice = np.flatnonzero(legal.sum(axis=1) > 1)
        seen = playable_rows(seen[with_choice])
        for setup, group in by_setup(seen):
            require_small(setup)
            leader_rows, dealer_rows, subgame_keys, infoset_keys = locate(seen[group], setup.deck).T
            for subgame_key in np.unique(subgame_keys):
                in_subgame = np.flatnonzero(subgame_keys == subgame_key)
                first = in_subgame[0]
                table = self.table(setup, (int(leader_rows[first]), int(dealer_rows[first])))
                games = with_choice[group[in_subgame]]
                policy[games] = table.look_up(infoset_keys[in_subgame], legal[games])
        return policy / np.maximum(policy.sum(axis=1, keepdims=True), 1e-30)


class NashAgent(TableAgent):
    """Plays the average policy of CFR+. It treats each round as a game of its own.

    Args:
        seed: Fixes the cards that it draws.
        reward: "win" or "tricks". By default it is the `round_reward` of the game that it was
            last started in, or "win" if it has not been started.
        tolerance: CFR+ stops once the exploitability is no more than this.
    """

    def __init__(
        self, seed: int | None = None, reward: str | None = None, tolerance: float = TOLERANCE
    ) -> None:
        one_of("reward", reward, (None, "win", "tricks"))
        self._tolerance = checked_tolerance(tolerance)
        self._chosen_reward = reward
        self._reward = reward or "win"
        self.seed(seed)

    def for_seat(self) -> Self:
        """A copy for one seat, since an observation does not show the game's reward."""
        return copy(self)

    def start_games(self, games: np.ndarray, options: GameOptions) -> None:
        """Take the game's reward, unless one was chosen. Refuse a game that is too large."""
        super().start_games(games, options)
        (self._reward,) = self.nash_rewards(options)

    def nash_rewards(self, options: GameOptions) -> list[str]:
        return [self._chosen_reward or round_reward(options)]

    def table(self, setup: Setup, rows: Rows) -> Table:
        return _equilibrium(setup, rows, self._reward, self._tolerance)


@lru_cache(maxsize=_CACHED_SUBGAMES)
@startup_work()
def _equilibrium(setup: Setup, rows: Rows, reward: str, tolerance: float) -> Table:
    subgame = build_subgame(setup, rows, reward)
    return Table.of(subgame, Solver(subgame.tree).solve(tolerance).policy())
