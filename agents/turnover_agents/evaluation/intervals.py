"""Intervals and likelihoods for a bounded score per game or per round.

The data are independent units, such as deal pairs. Each has a total score over a count of games or
rounds, and the estimate is `totals.sum() / counts.sum()`.
"""

import numpy as np

Interval = tuple[float, float]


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
    from scipy.special import stdtrit

    if (units := len(totals)) < 2:
        return float(totals[0] / counts[0]), bounds
    estimate, error = ratio_error(totals, counts)
    half = float(stdtrit(units - 1, 0.975) * error)
    residuals = (totals - estimate * counts) / counts.mean()
    tied_share = np.unique(totals / counts, return_counts=True)[1].max() / units
    low, high = _covering(bounds, totals / counts)
    below = _bound_distance(-residuals, estimate - low, high - low, tied_share**2)
    above = _bound_distance(residuals, high - estimate, high - low, tied_share**2)
    return estimate, (max(low, estimate - max(half, below)), min(high, estimate + max(half, above)))


def _covering(bounds: Interval, scores: np.ndarray) -> Interval:
    """`bounds`, widened to include `scores`. The formulas here give NaN for a score outside."""
    return min(bounds[0], float(scores.min())), max(bounds[1], float(scores.max()))


def _bound_distance(residuals: np.ndarray, room: float, span: float, weight: float) -> float:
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
    shift = weight * room / units
    squares = np.square(residuals - shift).sum() + weight * (room - shift) ** 2
    mean, variance = 1 - (room - shift) / span, squares / (units * (units + 1) * span**2)
    size = max(mean * (1 - mean) / variance - 1, 1)
    return float(room - span * (1 - betaincinv(mean * size, (1 - mean) * size, 0.975)))


def log_likelihood(totals: np.ndarray, counts: np.ndarray, truth: float, bounds: Interval) -> float:
    """The empirical log-likelihood ratio of the mean score `truth`. It is 0 at the estimate.

    It is maximized over all distributions of units with that mean. These may put weight on the
    `bounds`, so a series of ties is only weak evidence against a rare large result.
    """
    from scipy.optimize import brentq

    gaps, (low, high) = totals - truth * counts, _covering(bounds, totals / counts)
    # Extra weight can go only to the bound on the side of `truth` that is away from the estimate.
    room = truth - low if gaps.sum() > 0 else high - truth
    gaps, repeats = np.unique(gaps * np.sign(gaps.sum()), return_counts=True)
    limit = 1 / (room * counts.max() + 1e-6)

    def slope(multiplier: float) -> float:
        return repeats @ (gaps / (1 + multiplier * gaps))

    if slope(0) <= 0:
        return 0.0
    multiplier = limit if slope(limit) >= 0 else brentq(slope, 0, limit)
    return -float(repeats @ np.log1p(multiplier * gaps))
