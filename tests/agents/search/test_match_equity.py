import numpy as np
import pytest

from turnover_agents import match_equity
from turnover_agents.search.match_equity import MatchEquityTable
from turnover_env import rules


def outcomes(chances):
    return np.array([chances.get(margin, 0.0) for margin in range(-14, 15)])


def test_equal_scores_at_the_target_play_on():
    table = MatchEquityTable(outcomes({2: 0.5, 0: 0.2, -2: 0.3}), 26)
    tied = (0.5 + 0.2) / 1.2  # the solution of x = 0.5 + 0.2 * (1 - x)
    needed = np.array([0, -5, -1, 0, 1, 14])
    other = np.array([0, -5, 0, -1, 1, 12])
    # From 14 and 12, only a win by 14-12 is not a loss, and then the opponent leads at a tie.
    expected = [tied, tied, 1, 0, tied, 0.5 * (1 - tied)]
    assert table(needed, other, np.False_) == pytest.approx(expected)
    assert table(other, needed, np.True_) == pytest.approx(1 - np.array(expected))


@pytest.mark.parametrize(
    ("rounds", "length", "target", "scores"),
    [
        ({(14, 5): 0.2, (14, 12): 0.3, (13, 13): 0.2, (10, 14): 0.3}, 26, 100, (70, 76)),
        ({(14, 5): 0.2, (14, 12): 0.3, (13, 13): 0.2, (0, 14): 0.3}, 26, 1500, (60, 0)),
        ({(2, 0): 0.5, (2, 1): 0.2, (1, 2): 0.3}, 3, 7, (0, 1)),
    ],
)
def test_the_table_agrees_with_simulated_matches(rounds, length, target, scores, rng):
    by_margin = {won - lost: chance for (won, lost), chance in rounds.items()}
    table = MatchEquityTable(outcomes(by_margin), length)
    results = np.array(list(rounds))  # the tricks of the leader, then those of the dealer
    score = np.tile(scores, (20_000, 1))
    live = ~rules.match_over(*score.T, target)
    while live.any():
        score[live] += results[rng.choice(len(results), live.sum(), p=list(rounds.values()))]
        results = results[:, ::-1]  # The other player leads the next round.
        live = ~rules.match_over(*score.T, target)
    share = np.mean(score[:, 0] > score[:, 1])
    needed, other = target - np.array([scores]).T
    assert 0.1 < share < 0.9
    assert table(needed, other, np.False_) == pytest.approx(share, abs=0.012)


def test_match_equity_needs_the_head_and_valid_scores(head_network):
    assert match_equity((90, 20), deals_next=True, agent=head_network) > 0.95
    with pytest.raises(ValueError, match="a score must be an integer"):
        match_equity((-1, 0), deals_next=True, agent=head_network)
    with pytest.raises(ValueError, match="needs an outcome head, and quick-1 has none"):
        match_equity((0, 0), deals_next=True, agent="quick-1")
