"""The state of N rounds in arrays. `BatchEnv`, search and the exact tree all play on it."""

from dataclasses import dataclass, replace
from types import ModuleType

import numpy as np

from turnover_env import observation, rules
from turnover_env.cards import CARDS
from turnover_env.engine import dealing, numpy_kernels
from turnover_env.engine.work_meter import WorkMeter
from turnover_env.size import Size

FIELDS = len(rules.Position._fields)
COMPILED_FROM = 4096  # games
_WORK = WorkMeter(
    "turnover_env.engine.numba_kernels", calls=3000, rows=COMPILED_FROM
)  # 1,000 steps


@dataclass
class Games:
    """N rounds of one size. The methods do not check their arguments."""

    fields: np.ndarray  # int64 (F, N): a `rules.Position` for each game
    beneath: np.ndarray  # int8 (N, 52): the card dealt under each card, or NO_CARD
    times: np.ndarray  # uint8 (N, 104): `count` when each card was played, then when it was turned
    points: np.ndarray  # float64 (N, 2): the points each seat needs, after `encode_points`
    is_match: np.ndarray  # bool (N,)
    live: np.ndarray  # int64 (N,): 1 until the episode ends, then 0
    size: Size
    compiled: bool | None  # whether the kernels are numba's; None for once that is worthwhile

    @classmethod
    def empty(cls, n: int, size: Size, *, compiled: bool | None = False) -> "Games":
        """Arrays for `n` single rounds, which must be dealt before they are used."""
        # Padded: rows a power of two apart would all compete for the same cache lines.
        fields = np.zeros((FIELDS, n + 8), np.int64)[:, :n]
        cards = np.zeros((n, CARDS), np.int8), np.zeros((n, observation.TIMES), np.uint8)
        episodes = np.zeros((n, 2)), np.zeros(n, bool), np.ones(n, np.int64)
        return cls(fields, *cards, *episodes, size, compiled)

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
        names = "beneath", "times", "points", "is_match", "live"
        arrays = {name: getattr(self, name)[rows] for name in names}
        return replace(self, fields=self.fields.take(rows, axis=1), **arrays)

    def deal(self, rows: np.ndarray, decks: np.ndarray, dealers: np.ndarray) -> None:
        """Start a round in the games at `rows` (K,), from `decks` (K, C) and `dealers` (K,)."""
        self.fields[:, rows], self.beneath[rows] = dealing.lay_out(decks, dealers, self.size)
        self.times[rows] = 0

    def play(self, cards: np.ndarray, playing: np.ndarray | None = None) -> None:
        """Play legal `cards` (N,) where `playing`, int64 (N,), is 1; by default, in live games."""
        playing = self.live if playing is None else playing
        self._kernels.play(self.fields, self.beneath, self.times, cards, playing, self.size.variant)

    def legal(self) -> tuple[np.ndarray, np.ndarray]:
        """The movers' legal cards as sets, int64 (N,), and as masks, int8 (N, 52)."""
        return self._kernels.legal(self.fields, self.live, self.size.variant)

    def observe(self, seat: np.ndarray | None = None, out: np.ndarray | None = None) -> np.ndarray:
        """What `seat` (N,), by default the mover, sees: float32 (N, D), in `out` if it is given."""
        if out is None:
            out = np.empty((len(self), observation.OBSERVATION_SIZE), np.float32)
        seat = self.position.mover if seat is None else seat
        arrays = self.fields, self.times, seat, self.live, self.points, self.is_match
        self._kernels.observe(out, *arrays, self.size.flags, self.size.tricks)
        return out

    def hidden_cards(self) -> np.ndarray:
        """What each mover cannot see, int8 (N, 3, 52), as in `BatchEnv.hidden_cards`."""
        p = self.position
        return observation.hidden_cards(p, p.mover, self.size.deck)

    def round_over(self) -> np.ndarray:
        """Whether each round has ended, bool (N,)."""
        p = self.position
        return rules.round_over(p.tricks0, p.tricks1, self.size.tricks)
