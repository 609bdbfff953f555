"""The base class of the agents that search."""

from collections.abc import Iterable

import numpy as np

from turnover_agents.core.protocol import ShippedAgent
from turnover_agents.core.validation import checked
from turnover_agents.search.sampled_deals import playable_rows


class Searcher(ShippedAgent):
    """Plays the legal card that its search scores highest. A forced card is not searched."""

    def seed(self, n: int | None) -> None:
        """Restart the random stream."""
        self._rng = np.random.default_rng(n)

    def act(self, observations: np.ndarray, action_masks: np.ndarray) -> np.ndarray:
        """A legal card (N,) for each of `observations` (N, D) and `action_masks` (N, 52)."""
        rows, legal = checked(observations, action_masks)
        cards = legal.argmax(axis=1)
        unforced = np.flatnonzero(legal.sum(axis=1) > 1)
        scores_by_row = self._search(playable_rows(rows[unforced]), legal[unforced])
        for row, scores in zip(unforced, scores_by_row, strict=True):
            cards[row] = np.where(legal[row], scores, -np.inf).argmax()
        return cards

    def _search(self, rows: np.ndarray, legal: np.ndarray) -> Iterable[np.ndarray]:
        """Scores (52,) for each of the observations `rows` (N, D), whose masks are `legal`."""
        raise NotImplementedError
