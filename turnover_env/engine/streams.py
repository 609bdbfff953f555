"""Each game's sequence of decks: first those that the caller supplied, then random ones."""

import numpy as np

from turnover_env.engine import dealing
from turnover_env.size import Size


class DeckStreams:
    """The deck streams of N games. `games` (K,) are the indices of the games to change."""

    def __init__(self, games: int, size: Size) -> None:
        self._size = size
        self.keys = dealing.stream_keys(dealing.spread_seed(dealing.random_seed(), 0, games))
        self.counts = np.zeros(games, np.int64)
        # Supplied decks are stored in reverse order, so the next one is at index `waiting - 1`.
        self.supplied = np.zeros((games, 0, len(size.cards)), np.int8)
        self.waiting = np.zeros(games, np.int64)

    def arrays(self) -> dict[str, np.ndarray]:
        """The streams' arrays by name, not copied."""
        return {name: getattr(self, name) for name in ("keys", "counts", "supplied", "waiting")}

    def seed(self, games: np.ndarray, seeds: np.ndarray) -> None:
        """Restart streams from `seeds`, uint64 (K,)."""
        self.keys[games] = dealing.stream_keys(seeds)
        self.counts[games] = 0

    def replace(self, seeds: np.ndarray) -> None:
        """Restart every stream from `seeds`, uint64 (N,), and forget the supplied decks."""
        self.seed(np.arange(len(seeds)), seeds)
        self.supplied, self.waiting[:] = self.supplied[:, :0].copy(), 0

    def supply(self, games: np.ndarray, decks: np.ndarray) -> None:
        """Make `decks` (K, R, C) the next decks, in place of any supplied earlier."""
        rounds = decks.shape[1]
        missing = rounds - self.supplied.shape[1]
        if missing > 0:
            self.supplied = np.pad(self.supplied, ((0, 0), (0, missing), (0, 0)))
        self.supplied[games, :rounds] = decks[:, ::-1]
        self.waiting[games] = rounds

    def next(self, games: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The next decks (K, C), and random dealers (K,) for those that start an episode."""
        counts = self.counts[games]
        decks, dealers = dealing.draw(self.keys[games], counts, self._size)
        self.counts[games] = counts + 1
        if self.supplied.size:
            has_one = self.waiting[games] > 0
            served = games[has_one]
            self.waiting[served] -= 1
            decks[has_one] = self.supplied[served, self.waiting[served]]
        return decks, dealers
