"""Elo ratings from a round robin, by the Bradley-Terry model."""

import numpy as np

_ELO = 400 / np.log(10)
_RESAMPLES = 1000


def fit(points: np.ndarray, games: int) -> np.ndarray:
    """Ratings (K,) that average zero, from `points[i, j]`, what i took from j in `games` games.

    Every pairing is given one more game, drawn, so that a perfect score has a finite rating.
    """
    others = 1 - np.eye(len(points))
    taken = (points + 0.5) * others
    strength = np.zeros(len(points))
    for _ in range(200):
        chance = 1 / (1 + np.exp(strength - strength[:, None]))
        slope = (taken - (games + 1) * chance * others).sum(axis=1)
        weight = (games + 1) * chance * (1 - chance) * others
        # Newton's step. The added ones pin the mean, which the games leave free.
        step = np.linalg.solve(np.diag(weight.sum(axis=1)) - weight + 1, slope)
        strength += step / max(1, np.abs(step).max())
        if np.abs(step).max() < 1e-9:
            break
    return _ELO * (strength - strength.mean())


def rate(points: np.ndarray, agents: int) -> tuple[np.ndarray, np.ndarray]:
    """Ratings (K,) and their 95% intervals (K, 2).

    `points` (pairings, deals) is what the first agent of each pairing took from a deal's two
    games, with pairings in the order of `itertools.combinations`. The bootstrap resamples whole
    deals, since every pairing plays the same ones.
    """
    deals, (first, second) = points.shape[1], np.triu_indices(agents, 1)

    def ratings(counts: np.ndarray) -> np.ndarray:
        table = np.zeros((agents, agents))
        table[first, second] = points @ counts
        table[second, first] = 2 * deals - table[first, second]
        return fit(table, 2 * deals)

    rng = np.random.default_rng(0)
    draws = (
        np.bincount(rng.integers(deals, size=deals), minlength=deals) for _ in range(_RESAMPLES)
    )
    intervals = np.percentile([ratings(counts) for counts in draws], [2.5, 97.5], axis=0)
    return ratings(np.ones(deals)), intervals.T
