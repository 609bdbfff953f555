import numpy as np
import pytest
from scipy import stats

from turnover_agents import evaluate
from turnover_agents.evaluation.statistics import log_likelihood, ratio

SHARE, MARGIN = (0, 1), (-14, 14)
# A pair's total over its two games, the true score per game, and the bounds.
CASES = {
    "lopsided": (lambda rng, n: rng.binomial(2, 0.97, n), 0.97, SHARE),
    "lopsided deals": (lambda rng, n: 2 * rng.binomial(1, 0.9, n), 0.9, SHARE),
    "nearly equal wins": (lambda rng, n: 1 + rng.binomial(1, 0.03, n), 0.515, SHARE),
    "nearly equal tricks": (lambda rng, n: rng.poisson(4 * (rng.random(n) < 0.03)), 0.06, MARGIN),
    "a rare large loss": (lambda rng, n: -14 * rng.binomial(1, 0.01, n), -0.07, MARGIN),
}  # fmt: skip


@pytest.mark.parametrize("pairs", [15, 100, 1000])
@pytest.mark.parametrize("case", CASES)
def test_intervals_cover_the_truth_when_most_pairs_end_alike(case, pairs, rng):
    draw, truth, bounds = CASES[case]
    intervals = [ratio(draw(rng, pairs), np.full(pairs, 2), bounds)[1] for _ in range(600)]
    assert np.mean([low <= truth <= high for low, high in intervals]) >= 0.935


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("sign", [1, -1])
def test_a_score_outside_the_bounds_widens_them(sign):
    totals, counts = sign * np.array([4] * 99 + [-40]), np.full(100, 2)
    # With two distinct scores, 2 and -20, a mean of 0 needs the weights 20/22 and 2/22.
    exact = 99 * np.log(20 / 22 / 0.99) + np.log(2 / 22 / 0.01)
    assert log_likelihood(totals, counts, 0, MARGIN) == pytest.approx(exact)
    estimate, (low, high) = ratio(sign * np.array([30, 32, 34]), counts[:3], MARGIN)
    assert low < estimate == sign * 16 < high


def test_30_wins_of_30_have_clopper_pearsons_interval_for_15_pairs():
    result = evaluate("expert", "random", deals=15, episode="match")
    assert result.wins == 30
    assert result.share_ci == pytest.approx(tuple(stats.binomtest(15, 15).proportion_ci()))


def test_varied_pairs_keep_students_interval(rng):
    totals = rng.normal(3, 4, 1000).round()
    low, high = stats.ttest_1samp(totals / 2, 0).confidence_interval()
    assert ratio(totals, np.full(1000, 2), MARGIN)[1] == pytest.approx((low, high), abs=0.002)
