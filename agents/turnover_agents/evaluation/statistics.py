"""The project's statistics: confidence intervals, a likelihood ratio, and Elo ratings.

The data for an interval or a likelihood are N independent units, such as deal pairs. Each has a
total score over a count of games or rounds, and the estimate is `totals.sum() / counts.sum()`.

scipy is imported inside the functions, because it is slow to load.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

Interval = tuple[float, float]

_UPPER_QUANTILE = 0.975  # of a two-sided 95% interval
_ELO_PER_DECADE = 400  # the difference of two ratings at which the odds are ten to one
_PRIOR_POINTS = 0.5  # each side's share of one added draw, which keeps a perfect score finite
_RESAMPLES = 1000  # for the intervals of ratings
_RESAMPLES_AT_ONCE = 50


def student_half_width(standard_error: ArrayLike, degrees_of_freedom: ArrayLike) -> np.ndarray:
    """Half the width of Student's 95% interval, for numbers or for arrays of one shape."""
    from scipy.special import stdtrit

    return stdtrit(degrees_of_freedom, _UPPER_QUANTILE) * standard_error


def ratio_error(totals: np.ndarray, counts: np.ndarray) -> tuple[float, float]:
    """The estimate from two or more units, and its standard error by the delta method."""
    estimate = float(totals.sum() / counts.sum())
    spread = (totals - estimate * counts).std(ddof=1)
    return estimate, float(spread / counts.mean() / np.sqrt(len(totals)))


def ratio(totals: np.ndarray, counts: np.ndarray, bounds: Interval) -> tuple[float, Interval]:
    """The estimate from `totals` and `counts` (N,), and its 95% interval within `bounds`.

    This is Student's t interval. When most units have the same score, the sample variance
    underestimates the effect of rare other scores, so the interval is widened.
    """
    units = len(totals)
    if units < 2:
        return float(totals[0] / counts[0]), bounds
    estimate, error = ratio_error(totals, counts)
    half_width = float(student_half_width(error, units - 1))
    scores = totals / counts
    lowest, highest = _widened_bounds(bounds, scores)
    _, repeats = np.unique(scores, return_counts=True)
    tied_share = repeats.max() / units
    residuals = (totals - estimate * counts) / counts.mean()
    below = _distance_to_bound(-residuals, estimate - lowest, highest - lowest, tied_share**2)
    above = _distance_to_bound(residuals, highest - estimate, highest - lowest, tied_share**2)
    low = max(lowest, estimate - max(half_width, below))
    high = min(highest, estimate + max(half_width, above))
    return estimate, (low, high)


def _widened_bounds(bounds: Interval, scores: np.ndarray) -> Interval:
    """`bounds`, widened to include `scores`. The formulas here give NaN for a score outside."""
    return min(bounds[0], float(scores.min())), max(bounds[1], float(scores.max()))


def _distance_to_bound(residuals: np.ndarray, room: float, span: float, weight: float) -> float:
    """The distance from the estimate to an upper 97.5% bound of the mean.

    `room` is the distance from the estimate to the highest possible score, and `span` is the range
    of possible scores. One pseudo-observation of the highest score is added, with `weight`, and the
    Bayesian bootstrap of the mean is approximated by a Beta distribution. For wins and losses, a
    weight of 1 gives the Clopper-Pearson bound.
    """
    from scipy.special import betaincinv

    if room <= 0:
        return 0.0
    units = len(residuals) + weight
    shift = weight * room / units  # how far the pseudo-observation moves the mean
    squares = np.square(residuals - shift).sum() + weight * (room - shift) ** 2
    # The Beta distribution has the bootstrap's mean and variance, with scores scaled to 0..1.
    mean = 1 - (room - shift) / span
    variance = squares / (units * (units + 1) * span**2)
    concentration = max(mean * (1 - mean) / variance - 1, 1)
    quantile = betaincinv(mean * concentration, (1 - mean) * concentration, _UPPER_QUANTILE)
    return float(room - span * (1 - quantile))


def log_likelihood(totals: np.ndarray, counts: np.ndarray, truth: float, bounds: Interval) -> float:
    """The empirical log-likelihood ratio of the mean score `truth`. It is 0 at the estimate.

    It is maximized over all distributions of units with that mean. These may put weight on the
    `bounds`, so a series of ties is only weak evidence against a rare large result.
    """
    from scipy.optimize import brentq

    gaps = totals - truth * counts
    lowest, highest = _widened_bounds(bounds, totals / counts)
    # Extra weight can go only to the bound on the side of `truth` that is away from the estimate.
    room = truth - lowest if gaps.sum() > 0 else highest - truth
    gaps, repeats = np.unique(gaps * np.sign(gaps.sum()), return_counts=True)

    # The constraint on the mean has a Lagrange multiplier. Its value is the root of this function,
    # unless that is above the limit at which a unit at the bound begins to get weight.
    def slope(multiplier: float) -> float:
        return repeats @ (gaps / (1 + multiplier * gaps))

    if slope(0) <= 0:
        return 0.0
    limit = 1 / (room * counts.max() + 1e-6)
    multiplier = limit if slope(limit) >= 0 else brentq(slope, 0, limit)
    return -float(repeats @ np.log1p(multiplier * gaps))


def elo_difference(points: float, opponent_points: float) -> float:
    """A player's rating minus the opponent's, from the points that each scored.

    One draw is added. This is the closed form of `fit_ratings` for two players.
    """
    odds = (points + _PRIOR_POINTS) / (opponent_points + _PRIOR_POINTS)
    return _ELO_PER_DECADE * math.log10(odds)


def fit_ratings(points: np.ndarray, prior: float = _PRIOR_POINTS) -> np.ndarray:
    """Elo ratings (..., K) that average zero, by maximum likelihood in the Bradley-Terry model.

    `points[..., i, j]` is what player i scored against player j. Each side of a pairing gets
    `prior` more points, so that a perfect score has a finite rating.
    """
    identity = np.eye(points.shape[-1])
    scored = (points + prior) * (1 - identity)
    games = scored + scored.mT
    strength = np.zeros(points.shape[:-1])  # ratings in units of natural log-odds
    for _ in range(200):
        win_chance = 1 / (1 + np.exp(strength[..., None, :] - strength[..., None]))
        gradient = (scored - games * win_chance).sum(axis=-1, keepdims=True)
        variance = games * win_chance * (1 - win_chance)
        information = identity * variance.sum(-1, keepdims=True) - variance
        # Newton's step. Adding 1 to the matrix fixes the mean, which the games do not determine.
        step = np.linalg.solve(information + 1, gradient)
        # A full step can overshoot, so it is scaled down until no strength moves by more than 1.
        strength += step[..., 0] / np.maximum(1, np.abs(step).max(axis=-2))
        if np.abs(step).max() < 1e-9:
            break
    return _ELO_PER_DECADE / np.log(10) * (strength - strength.mean(axis=-1, keepdims=True))


def rate_round_robin(points: np.ndarray, players: int) -> tuple[np.ndarray, np.ndarray]:
    """The Elo ratings (K,) of K `players`, and their 95% intervals (K, 2).

    `points` (pairings, deals) is what the first player of each pairing scored in a deal's two
    games, with pairings in the order of `itertools.combinations`. The Bayesian bootstrap weights
    whole deals, since every pairing plays the same ones. Jeffreys' prior adds half a won deal to
    each side, so that the interval of a perfect score has a nonzero width.
    """
    deals = points.shape[1]
    first, second = np.triu_indices(players, 1)
    rng = np.random.default_rng(0)

    def cross_table(deal_weights: np.ndarray) -> np.ndarray:
        """What each player scored against each other, (K, K)."""
        scored = np.zeros((players, players))
        scored[first, second] = points @ deal_weights
        scored[second, first] = (2 - points) @ deal_weights
        return scored

    def resampled_table() -> np.ndarray:
        scored = cross_table(rng.exponential(size=(deals,)))
        # The 1e-4 keeps the fit finite. It affects only samples outside the 95% interval.
        prior = 1e-4 + rng.gamma(0.5, 2, (players, players))
        return scored + prior

    samples = []
    for _ in range(_RESAMPLES // _RESAMPLES_AT_ONCE):
        tables = np.array([resampled_table() for _ in range(_RESAMPLES_AT_ONCE)])
        samples.append(fit_ratings(tables, prior=0))
    intervals = np.percentile(np.concatenate(samples), [2.5, 97.5], axis=0).T
    return fit_ratings(cross_table(np.ones(deals))), intervals
