"""The state of many games in numpy arrays: starting episodes, dealing, and snapshots."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from turnover_env import observation, rules
from turnover_env.cards import CARDS
from turnover_env.engine import dealing, inputs
from turnover_env.engine.streams import DeckStreams
from turnover_env.errors import InputError, count
from turnover_env.options import GameOptions

MAX_GAMES = 1 << 20
SNAPSHOT_VERSION = 1

Seeds: TypeAlias = ArrayLike | Sequence[int | None] | None


class BatchState:
    """N games. Methods take the indices `games` (K,) of those concerned."""

    def __init__(self, num_games: int, options: GameOptions) -> None:
        self.num_games = n = count("num_games", num_games, 1, MAX_GAMES)
        self.options = options
        self.streams = DeckStreams(n, options.size)
        # Padded: rows a power of two apart would all compete for the same cache lines.
        self.fields = np.zeros((len(rules.Position._fields), n + 8), np.int64)[:, :n]
        self.times = np.zeros((n, observation.TIMES), np.uint8)
        self.beneath = np.zeros((n, CARDS), np.int8)
        self.score = np.zeros((n, 2), np.int64)
        self.points = np.zeros((n, 2))  # the score, as the observation shows it
        self.live = np.zeros(n, np.int64)  # 0 once an episode has ended
        self._started = False

    # A property, since stored views would not survive a copy or a pickle.
    @property
    def position(self) -> rules.Position:
        return rules.Position(*self.fields)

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
        games = np.flatnonzero(chosen)
        if seed is not None:
            seeds, given = inputs.game_seeds(seed, n)
            self.streams.seed(np.flatnonzero(chosen & given), seeds[chosen & given])
        self.streams.supply(games, start.decks)
        self.set_score(games, start.scores)
        decks, dealers = self.streams.next(games)
        self.deal(games, decks, dealers if start.dealer is None else start.dealer)
        self.live[games] = 1
        self._started = True

    def set_score(self, games: np.ndarray, score: np.ndarray) -> None:
        self.score[games] = score
        if self.options.is_match:
            self.points[games] = observation.points_gauge(self.options.points_needed(score))

    def deal(self, games: np.ndarray, decks: np.ndarray, dealers: np.ndarray) -> None:
        opening, self.beneath[games] = dealing.lay_out(decks, dealers, self.options.size)
        self.fields[:, games] = opening
        self.times[games] = 0

    def snapshot(self) -> dict[str, np.ndarray]:
        self.require_started()
        return {name: array.copy() for name, array in self._arrays().items()}

    def restore(self, snapshot: Mapping[str, np.ndarray]) -> None:
        if not np.array_equal(snapshot.get("version", ()), [SNAPSHOT_VERSION]):
            raise InputError(f"this is not a BatchEnv snapshot of version {SNAPSHOT_VERSION}")
        arrays = self._arrays()
        for name, array in arrays.items():
            if name not in snapshot:
                raise InputError(f"the snapshot lacks {name!r}")
            shape = np.shape(snapshot[name])
            # Only the number of supplied decks is free to differ.
            if shape != array.shape and not (name == "supplied" and shape[::2] == array.shape[::2]):
                raise InputError(f"the snapshot's {name!r} has shape {shape}, not {array.shape}")
        if not np.array_equal(snapshot["goal"], arrays["goal"]):
            raise InputError(
                "the snapshot was taken with another episode kind, target or size of game"
            )
        self.streams.supplied = arrays["supplied"] = np.empty_like(snapshot["supplied"], np.int8)
        for name, array in arrays.items():
            array[...] = snapshot[name]
        self.set_score(np.arange(self.num_games), self.score)
        self._started = True

    def _arrays(self) -> dict[str, np.ndarray]:
        return {
            "version": np.array([SNAPSHOT_VERSION]),
            "goal": np.array([self.options.points_needed(0), *astuple(self.options.size)]),
            **self.position._asdict(),
            **self.streams.arrays(),
            "beneath": self.beneath,
            "times": self.times,
            "score": self.score,
            "live": self.live,
        }
