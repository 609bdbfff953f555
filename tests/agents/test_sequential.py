import numpy as np
import pytest

from turnover_agents import evaluate, sequential_test
from turnover_agents.results import GAME
from turnover_agents.sequential import Hypotheses, decide, looks


@pytest.mark.parametrize(("truth", "wrong"), [(0, "stronger"), (0.4, "not stronger")])
@pytest.mark.parametrize("error", [0.05, 0.2])
def test_the_error_rates_hold_in_simulation(truth, wrong, error, rng):
    def batches():
        for size in looks(20_000):
            games = np.zeros((size, 2), GAME)
            games["rounds"] = 1
            # Skewed, and about as spread as real pairs.
            games["tricks"] = rng.negative_binomial(2, 2 / (2 + 4 + truth), (size, 2))
            games["opponent_tricks"] = rng.poisson(4, (size, 2))
            yield games

    hypotheses = Hypotheses(margin=0.4, error=error)
    decisions = [decide(batches(), hypotheses)[0] for _ in range(2000)]
    assert "undecided" not in decisions
    # Looking only between batches overshoots the bounds, which makes the test cautious.
    assert error / 4 < decisions.count(wrong) / 2000 <= error


def test_it_stops_as_soon_as_it_knows():
    for agent, opponent, decision in [
        ("expert", "greedy", "stronger"),
        ("greedy", "expert", "not stronger"),
        ("greedy", "greedy", "not stronger"),
    ]:
        verdict = sequential_test(agent, opponent)
        assert (verdict.decision, verdict.result.deals) == (decision, 100)
        assert np.array_equal(verdict.result.games, evaluate(agent, opponent, deals=100).games)


def test_it_is_undecided_when_the_deals_run_out():
    verdict = sequential_test("random", "random", margin=0.01, deals=250)
    assert (verdict.decision, verdict.result.deals) == ("undecided", 250)
