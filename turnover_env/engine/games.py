"""The one record of a batch's state. Both batch envs, search and the exact tree play on it."""

from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any

import numpy as np

from turnover_env import observation, rules
from turnover_env.cards import CARDS
from turnover_env.engine import dealing, numpy_kernels
from turnover_env.engine.startup import WorkMeter
from turnover_env.options import Setup
from turnover_env.step import StepOptions

FIELDS = len(rules.Position._fields)
COMPILED_FROM = 4096  # a batch of this many games is compiled from its first step
# A step makes three calls, so numba takes over after 1,000 steps.
_WORK = WorkMeter("turnover_env.engine.numba_kernels", calls=3000, rows=COMPILED_FROM)

# The arrays besides `fields`. Their first axis counts the games.
PER_GAME = "beneath", "times", "live", "score", "target", "keys", "counts", "supplied", "waiting"


@dataclass
class Games:
    """N games of one setup, with decks of C cards. The methods do not check their arguments.

    The arrays are numpy's. In a `TorchBatchEnv` they are tensors, on which `torch_kernels` takes
    the place of the methods.
    """

    setup: Setup
    compiled: bool | None  # whether to use numba; with None, the amount of work decides

    # The round in progress.
    fields: Any  # int64 (F, N): a `rules.Position` for each game
    beneath: Any  # int8 (N, 52): the card dealt under each card, or NO_CARD
    times: Any  # uint8 (N, 104): `count` when each card was played, then when it was turned

    # The episode.
    live: Any  # int64 (N,): 1 until the episode ends, then 0
    score: Any  # int64 (N, 2): each seat's points from finished rounds
    target: Any  # int64 (N,): the points that end the match, or 0 in a single round

    # The decks to come: first those that the caller supplied, then those of a random stream.
    keys: Any  # uint64 (N,): the stream's key; see `dealing`
    counts: Any  # int64 (N,): the decks that the game has had since it was seeded
    supplied: Any  # int8 (N, R, C): in reverse order, so the next deck is at `waiting - 1`
    waiting: Any  # int64 (N,): the supplied decks that are left

    @classmethod
    def empty(cls, n: int, setup: Setup, *, compiled: bool | None = False) -> "Games":
        """Arrays for `n` single rounds, which must be dealt before they are used."""
        return cls(
            setup,
            compiled,
            # The rows are padded, since rows a power of two apart compete for the same cache lines.
            fields=np.zeros((FIELDS, n + 8), np.int64)[:, :n],
            beneath=np.zeros((n, CARDS), np.int8),
            times=np.zeros((n, observation.TIMES), np.uint8),
            live=np.ones(n, np.int64),
            score=np.zeros((n, 2), np.int64),
            target=np.zeros(n, np.int64),
            keys=np.zeros(n, np.uint64),
            counts=np.zeros(n, np.int64),
            supplied=np.zeros((n, 0, len(setup.cards)), np.int8),
            waiting=np.zeros(n, np.int64),
        )

    def __len__(self) -> int:
        return len(self.live)

    # These two are properties, since stored views and modules would not survive a copy or a pickle.
    @property
    def position(self) -> rules.Position:
        """The rows of `fields` by name, as views (N,)."""
        return rules.Position(*self.fields)

    @property
    def _kernels(self) -> ModuleType:
        is_compiled = _WORK.wants_numba(len(self)) if self.compiled is None else self.compiled
        return _WORK.kernels() if is_compiled else numpy_kernels

    def take(self, rows: np.ndarray) -> "Games":
        """Copies of the games at the indices `rows` (K,), which may repeat."""
        arrays = {name: getattr(self, name).take(rows, axis=0) for name in PER_GAME}
        return replace(self, fields=self.fields.take(rows, axis=1), **arrays)

    def deal(self, rows: np.ndarray, decks: np.ndarray, dealers: np.ndarray) -> None:
        """Start a round in the games at `rows` (K,), from `decks` (K, C) and `dealers` (K,)."""
        self.fields[:, rows], self.beneath[rows] = dealing.lay_out(decks, dealers, self.setup)
        self.times[rows] = 0

    def play(self, cards: np.ndarray, playing: np.ndarray | None = None) -> None:
        """Play legal `cards` (N,) without keeping score, as search does within one round.

        `playing`, int64 (N,), is 1 in the games that play. By default, the live games do.
        """
        playing = self.live if playing is None else playing
        self._kernels.play(
            self.fields, self.beneath, self.times, cards, playing, self.setup.variant
        )

    def step(self, cards: np.ndarray, playing: np.ndarray, options: StepOptions) -> np.ndarray:
        """Play legal `cards` (N,) where `playing`, int64 (N,), is 1, and keep score.

        Returns:
            int64 (3, N): the `reward`, `round_done` and `done` of each game's `step.Outcome`.
        """
        arrays = self.fields, self.beneath, self.times, self.score
        return self._kernels.step_all(*arrays, cards, playing, *options)

    def legal(self) -> tuple[np.ndarray, np.ndarray]:
        """The movers' legal cards as sets, int64 (N,), and as masks, int8 (N, 52)."""
        return self._kernels.legal(self.fields, self.live, self.setup.variant)

    def observe(self, seat: np.ndarray | None = None, out: np.ndarray | None = None) -> np.ndarray:
        """What `seat` (N,), by default the mover, sees: float32 (N, D), in `out` if it is given."""
        if out is None:
            out = np.empty((len(self), observation.OBSERVATION_SIZE), np.float32)
        seat = self.position.mover if seat is None else seat
        arrays = self.fields, self.times, seat, self.live, self.score, self.target
        self._kernels.observe(out, *arrays, self.setup.flags, self.setup.tricks)
        return out

    def hidden_cards(self) -> np.ndarray:
        """What each mover cannot see, int8 (N, 3, 52), as in `BatchEnv.hidden_cards`."""
        p = self.position
        return observation.hidden_cards(p, p.mover, self.setup.deck)

    def round_over(self) -> np.ndarray:
        """Whether each round has ended, bool (N,)."""
        p = self.position
        return rules.round_over(p.tricks0, p.tricks1, self.setup.tricks)
