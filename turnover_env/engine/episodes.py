"""The episodes of a batch env: its games, scores and deck streams, and their snapshots."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from turnover_env import observation
from turnover_env.engine import inputs
from turnover_env.engine.games import Games
from turnover_env.engine.streams import DeckStreams
from turnover_env.errors import InputError, count
from turnover_env.options import GameOptions
from turnover_env.size import LIMITS

MAX_GAMES = 1 << 20
SNAPSHOT_VERSION = 1

Seeds: TypeAlias = ArrayLike | Sequence[int | None] | None


class BatchState:
    """The state of N episodes. `rows` (K,) are the indices of the games to change."""

    def __init__(self, num_games: int, options: GameOptions, *, compiled: bool | None) -> None:
        self.num_games = n = count("num_games", num_games, 1, MAX_GAMES)
        self.options = options
        self.games = Games.empty(n, options.size, compiled=compiled)
        self.games.is_match[:] = options.is_match
        self.streams = DeckStreams(n, options.size)
        self.score = np.zeros((n, 2), np.int64)
        self._started = False

    def require_started(self) -> None:
        if not self._started:
            raise RuntimeError("reset() every game first")

    def reset(
        self, seed: Seeds, options: Mapping[str, Any] | None, where: ArrayLike | None
    ) -> None:
        """Start new episodes, as `BatchEnv.reset` describes."""
        n = self.num_games
        chosen = np.ones(n, bool) if where is None else inputs.per_game("where", where, n, "b")
        if not chosen.all():
            self.require_started()
        start = inputs.start(options, chosen, self.options)
        rows = np.flatnonzero(chosen)
        if seed is not None:
            seeds, given = inputs.game_seeds(seed, n)
            self.streams.seed(np.flatnonzero(chosen & given), seeds[chosen & given])
        self.streams.supply(rows, start.decks)
        self.set_score(rows, start.scores)
        decks, dealers = self.streams.next(rows)
        self.games.deal(rows, decks, dealers if start.dealer is None else start.dealer)
        self.games.live[rows] = 1
        self._started = True

    def set_score(self, rows: np.ndarray, score: np.ndarray) -> None:
        """Set the scores (K, 2), and the points needed that the observation shows."""
        self.score[rows] = score
        if self.options.is_match:
            self.games.points[rows] = observation.encode_points(self.options.points_needed(score))

    def snapshot(self) -> dict[str, np.ndarray]:
        """A copy of every array, by name."""
        self.require_started()
        return {name: array.copy() for name, array in self.arrays().items()}

    def restore(self, snapshot: Mapping[str, np.ndarray], *, autoreset: bool) -> None:
        """Load a snapshot. Raises InputError, and changes nothing, if it does not fit.

        With `autoreset`, its finished games start their next episodes, as they would have done.
        """
        if not np.array_equal(snapshot.get("version", ()), [SNAPSHOT_VERSION]):
            raise InputError(f"this is not a BatchEnv snapshot of version {SNAPSHOT_VERSION}")
        arrays = self.arrays()
        for name, array in arrays.items():
            if name not in snapshot:
                raise InputError(f"the snapshot lacks {name!r}")
            shape = np.shape(snapshot[name])
            # The number of supplied decks is free to differ, and the goal is compared below.
            is_free = name == "goal" or (name == "supplied" and shape[::2] == array.shape[::2])
            if shape != array.shape and not is_free:
                raise InputError(f"the snapshot's {name!r} has shape {shape}, not {array.shape}")
        if not np.array_equal(snapshot["goal"], arrays["goal"]):
            raise InputError(
                "the snapshot was taken with another episode kind, target, size of game or rules"
            )
        self.streams.supplied = arrays["supplied"] = np.empty_like(snapshot["supplied"], np.int8)
        for name, array in arrays.items():
            array[...] = snapshot[name]
        self.set_score(np.arange(self.num_games), self.score)
        self._started = True
        if autoreset and not self.games.live.all():
            self.reset(None, None, self.games.live == 0)

    def arrays(self) -> dict[str, np.ndarray]:
        """The arrays of a snapshot, not copied."""
        size = self.options.size
        variant = [size.variant] if size.variant else []  # as earlier releases wrote it
        return {
            "version": np.array([SNAPSHOT_VERSION]),
            "goal": np.array(
                [self.options.points_needed(0), *map(vars(size).get, LIMITS), *variant]
            ),
            **self.games.position._asdict(),
            **self.streams.arrays(),
            "beneath": self.games.beneath,
            "times": self.games.times,
            "score": self.score,
            "live": self.games.live,
        }
