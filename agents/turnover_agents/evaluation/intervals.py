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

    This is Student's interval. When most units end alike, their variance says little about the rare
    others, and the interval is widened to allow for them.
    """
    from scipy.special import stdtrit

    if (units := len(totals)) < 2:
        return float(totals[0] / counts[0]), bounds
    estimate, error = ratio_error(totals, counts)
    half = float(stdtrit(units - 1, 0.975) * error)
    residuals = (totals - estimate * counts) / counts.mean()
    alike = np.unique(totals / counts, return_counts=True)[1].max() / units
    low, high = bounds
    below = _allowance(-residuals, estimate - low, high - low, alike**2)
    above = _allowance(residuals, high - estimate, high - low, alike**2)
    return estimate, (max(low, estimate - max(half, below)), min(high, estimate + max(half, above)))


def _allowance(residuals: np.ndarray, room: float, span: float, weight: float) -> float:
    """How far the mean may lie above the estimate, which is `room` below the top of its `span`.

    One more unit of some `weight` is imagined at the top, and the Bayesian bootstrap of the mean is
    taken as a Beta distribution. For wins and losses, a weight of 1 gives Clopper-Pearson's bound.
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
    """The empirical log-likelihood that the score is `truth`, which is 0 at the estimate.

    It belongs to the likeliest distribution of units with that score. That one may give weight to
    the `bounds`, so a run of ties is only weak evidence against a rare large result.
    """
    from scipy.optimize import brentq

    gaps = totals - truth * counts
    # The unit that has not been seen lies on the side away from the estimate.
    room = truth - bounds[0] if gaps.sum() > 0 else bounds[1] - truth
    gaps, repeats = np.unique(gaps * np.sign(gaps.sum()), return_counts=True)
    limit = 1 / (room * counts.max() + 1e-6)

    def slope(multiplier: float) -> float:
        return repeats @ (gaps / (1 + multiplier * gaps))

    if slope(0) <= 0:
        return 0.0
    multiplier = limit if slope(limit) >= 0 else brentq(slope, 0, limit)
    return -float(repeats @ np.log1p(multiplier * gaps))
