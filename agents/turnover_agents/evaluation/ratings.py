"""Elo ratings from a round robin, by the Bradley-Terry model."""

import numpy as np

_ELO = 400 / np.log(10)
_RESAMPLES = 1000


def fit(points: np.ndarray, prior: np.ndarray | float = 0.5) -> np.ndarray:
    """Ratings (K,) that average zero, from `points[i, j]`, what i took from j.

    Each side of a pairing gets `prior` more points, so that a perfect score has a finite rating.
    """
    taken = (points + prior) * (1 - np.eye(len(points)))
    games = taken + taken.T
    strength = np.zeros(len(points))
    for _ in range(200):
        chance = 1 / (1 + np.exp(strength - strength[:, None]))
        slope = (taken - games * chance).sum(axis=1)
        weight = games * chance * (1 - chance)
        # Newton's step. The added ones pin the mean, which the games leave free.
        step = np.linalg.solve(np.diag(weight.sum(axis=1)) - weight + 1, slope)
        strength += step / max(1, np.abs(step).max())
        if np.abs(step).max() < 1e-9:
            break
    return _ELO * (strength - strength.mean())


def rate(points: np.ndarray, agents: int) -> tuple[np.ndarray, np.ndarray]:
    """Ratings (K,) and their 95% intervals (K, 2).

    `points` (pairings, deals) is what the first agent of each pairing took from a deal's two
    games, with pairings in the order of `itertools.combinations`. The Bayesian bootstrap
    weights whole deals, since every pairing plays the same ones. It also gives each side Jeffreys'
    half of a deal won, so that a perfect score has an interval of some width.
    """
    deals, (first, second) = points.shape[1], np.triu_indices(agents, 1)

    def table(weights: np.ndarray) -> np.ndarray:
        taken = np.zeros((agents, agents))
        taken[first, second], taken[second, first] = points @ weights, (2 - points) @ weights
        return taken

    rng = np.random.default_rng(0)
    draws = [
        # The floor keeps the fit finite, and lies beyond the percentiles that are read.
        fit(table(rng.exponential(size=(deals,))), 1e-4 + rng.gamma(0.5, 2, (agents, agents)))
        for _ in range(_RESAMPLES)
    ]
    return fit(table(np.ones(deals))), np.percentile(draws, [2.5, 97.5], axis=0).T
