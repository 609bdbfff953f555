from itertools import tee

import numpy as np
import pytest

from turnover_agents import evaluate, sequential_test
from turnover_agents.evaluation.results import GAME
from turnover_agents.evaluation.sequential import Hypotheses, decide, look_sizes

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
LOOKS = look_sizes(20_000)


@pytest.mark.parametrize(("truth", "wrong"), [(0, "stronger"), (0.4, "not stronger")])
@pytest.mark.slow
def test_the_error_rates_hold_in_simulation(truth, wrong, rng):
    def batches():
        for size in LOOKS:
            games = np.zeros((size, 2), GAME)
            games["rounds"] = 1
            # Skewed, and about as spread as real pairs.
            games["tricks"] = rng.negative_binomial(2, 2 / (2 + 4 + truth), (size, 2))
            games["opponent_tricks"] = rng.poisson(4, (size, 2))
            yield games

    class Cached(Hypotheses):
        """The evidence does not depend on `error`, so both rates share it, and the same games."""

        def evidence(self, games):
            if len(games) not in cache:
                cache[len(games)] = super().evidence(games)
            return cache[len(games)]

    decisions = {0.05: [], 0.2: []}
    for _ in range(2000):
        cache = {}
        for error, games in zip(decisions, tee(batches()), strict=True):
            decisions[error].append(decide(games, Cached(margin=0.4, error=error))[0])
    for error, found in decisions.items():
        assert "undecided" not in found
        # Looking only between batches overshoots the bounds, which makes the test conservative.
        assert error / 4 < found.count(wrong) / 2000 <= error


@pytest.mark.parametrize("is_stronger", [False, True])
@pytest.mark.parametrize("measure", ["margin", "share"])
@pytest.mark.slow
def test_the_error_rates_hold_when_3_pairs_in_100_differ(measure, is_stronger, rng):
    def batches():
        for size in LOOKS:
            games = np.zeros((size, 2), GAME)
            games["rounds"], games["outcome"] = 1, [-1, 1]
            differs = rng.random(size) < 0.03
            gain = differs * (1 if is_stronger else rng.choice([-1, 1], size))
            games["tricks"][:, 0] = gain * rng.integers(1, 14, size)
            games["outcome"][differs] = gain[differs, None]
            yield games

    hypotheses = Hypotheses(margin=0.03 * 7 / 2, share=0.515 if measure == "share" else None)
    decisions = [decide(batches(), hypotheses)[0] for _ in range(400)]
    assert decisions.count("stronger" if is_stronger else "not stronger") >= 0.95 * 400


def test_it_can_test_the_share_of_matches():
    for agent, decision in (("greedy", "stronger"), ("random", "not stronger")):
        verdict = sequential_test(agent, "random", share=0.6, episode="match", target=20)
        test = verdict.to_dict()["sprt"]
        assert (test["decision"], test["measure"], test["share"]) == (decision, "share", 0.6)


def test_it_stops_as_soon_as_it_knows():
    for agent, opponent, decision, deals in [
        ("expert", "greedy", "stronger", 100),
        ("greedy", "expert", "not stronger", 100),
        # 200 ties do not yet rule out a rare large win that gives this margin.
        ("greedy", "greedy", "not stronger", 300),
    ]:
        verdict = sequential_test(agent, opponent)
        assert (verdict.decision, verdict.result.deals) == (decision, deals)
        assert np.array_equal(verdict.result.games, evaluate(agent, opponent, deals=deals).games)


def test_it_is_undecided_when_the_deals_run_out():
    verdict = sequential_test("random", "random", margin=0.01, deals=250)
    assert (verdict.decision, verdict.result.deals) == ("undecided", 250)
