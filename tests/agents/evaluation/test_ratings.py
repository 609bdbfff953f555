import numpy as np
import pytest
from scipy import stats

from turnover_agents.evaluation import statistics
from turnover_agents.evaluation.statistics import elo_difference, fit_ratings, rate_round_robin

TRUTH = np.array([-150.0, 0, 150])


def chances(elo):
    return 1 / (1 + 10 ** ((elo - elo[:, None]) / 400))


def test_expected_scores_give_back_the_ratings():
    assert fit_ratings(1e6 * chances(TRUTH)) == pytest.approx(TRUTH, abs=0.01)


def test_a_perfect_score_has_a_finite_rating():
    # With the added draw it is 100.5 points to 0.5.
    low, high = fit_ratings(np.array([[0, 0], [100, 0]]))
    assert high - low == pytest.approx(400 * np.log10(201))


@pytest.mark.parametrize(("points", "opponent_points"), [(30.5, 9.5), (0, 40), (20, 20)])
def test_the_formula_for_two_players_agrees_with_the_fit(points, opponent_points):
    first, second = fit_ratings(np.array([[0, points], [opponent_points, 0]]))
    assert elo_difference(points, opponent_points) == pytest.approx(first - second)


def test_intervals_cover_the_truth(rng, monkeypatch):
    monkeypatch.setattr(statistics, "_RESAMPLES", 100)
    share, covered = chances(TRUTH)[np.triu_indices(3, 1)][:, None], []
    for _ in range(150):
        # One draw decides a deal in every pairing, so that pairings are far from independent.
        points = 2.0 * (rng.random(200) < share)
        low, high = rate_round_robin(points, 3)[1].T
        covered.append((low <= TRUTH) & (high >= TRUTH))
    assert 0.88 < np.mean(covered) < 0.985


def test_intervals_cover_a_lopsided_truth_even_after_a_perfect_score():
    """Over 15 pairs with 0 to 7 games lost, each weighted by its exact probability."""
    results = (np.array([[1.0] * lost + [2.0] * (15 - lost)]) for lost in range(8))
    low, high = np.array([rate_round_robin(points, 2)[1][0] for points in results]).T
    for chance in (0.01, 0.02, 0.05):
        truth = 200 * np.log10((1 - chance) / chance)
        assert stats.binom.pmf(range(8), 30, chance) @ ((low <= truth) & (truth <= high)) > 0.93
