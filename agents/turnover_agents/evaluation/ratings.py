"""Elo ratings from a round robin, by the Bradley-Terry model."""

import numpy as np

_ELO = 400 / np.log(10)
_RESAMPLES = 1000
_CHUNK = 50  # bootstrap samples that are fitted at once


def fit(points: np.ndarray, prior: np.ndarray | float = 0.5) -> np.ndarray:
    """Ratings (..., K) that average zero, from `points[..., i, j]`, what i scored against j.

    Each side of a pairing gets `prior` more points, so that a perfect score has a finite rating.
    """
    identity = np.eye(points.shape[-1])
    scored = (points + prior) * (1 - identity)
    games, strength = scored + scored.mT, np.zeros(points.shape[:-1])
    for _ in range(200):
        chance = 1 / (1 + np.exp(strength[..., None, :] - strength[..., None]))
        gradient = (scored - games * chance).sum(axis=-1, keepdims=True)
        weight = games * chance * (1 - chance)
        # Newton's step. Adding 1 to the matrix fixes the mean, which the games do not determine.
        step = np.linalg.solve(identity * weight.sum(-1, keepdims=True) - weight + 1, gradient)
        strength += step[..., 0] / np.maximum(1, np.abs(step).max(axis=-2))
        if np.abs(step).max() < 1e-9:
            break
    return _ELO * (strength - strength.mean(axis=-1, keepdims=True))


def rate(points: np.ndarray, agents: int) -> tuple[np.ndarray, np.ndarray]:
    """Ratings (K,) and their 95% intervals (K, 2).

    `points` (pairings, deals) is what the first agent of each pairing scored in a deal's two
    games, with pairings in the order of `itertools.combinations`. The Bayesian bootstrap weights
    whole deals, since every pairing plays the same ones. Jeffreys' prior adds half a won deal to
    each side, so that the interval of a perfect score has a nonzero width.
    """
    deals, (first, second) = points.shape[1], np.triu_indices(agents, 1)

    def table(weights: np.ndarray) -> np.ndarray:
        scored = np.zeros((agents, agents))
        scored[first, second], scored[second, first] = points @ weights, (2 - points) @ weights
        return scored

    def resample() -> np.ndarray:
        # The 1e-4 keeps the fit finite. It affects only samples outside the 95% interval.
        return table(rng.exponential(size=(deals,))) + (1e-4 + rng.gamma(0.5, 2, (agents, agents)))

    rng, chunks = np.random.default_rng(0), range(_RESAMPLES // _CHUNK)
    draws = np.concatenate([fit(np.array([resample() for _ in range(_CHUNK)]), 0) for _ in chunks])
    return fit(table(np.ones(deals))), np.percentile(draws, [2.5, 97.5], axis=0).T
