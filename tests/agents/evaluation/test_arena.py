import sys
import types

import numpy as np
import pytest

from turnover_agents import evaluate, load_agent
from turnover_agents.evaluation.conditions import Conditions
from turnover_agents.evaluation.lineups import Lineup
from turnover_agents.evaluation.results import GAME, summarize
from turnover_env import LAYOUT, BatchEnv, format_record
from turnover_env.records.record_text import parse_record
from turnover_train.trainer import deal_seed


class Spy:
    """Plays as greedy, and notes the face-up cards of every deal that it sees."""

    def __init__(self, seed=None):
        self.given_seed, self.deals, self.greedy = seed, [], load_agent("greedy")

    def act(self, observations, masks):
        first_trick = observations[:, LAYOUT["cards_played"].start] < 1.5 / 64
        self.deals += face_up(observations[first_trick])
        return self.greedy.act(observations, masks)


def face_up(observations):
    cards = sum(observations[:, LAYOUT[name]] for name in ("row", "opponent_row", "led"))
    led_from_hand = observations[:, LAYOUT["from_hand"]]
    return [row.tobytes() for row in cards - led_from_hand]


@pytest.mark.parametrize("episode", ["round", "match"])
def test_an_agent_draws_exactly_with_itself_and_swapping_mirrors(episode):
    same = evaluate("greedy", "greedy", deals=30, episode=episode, target=30)
    assert (same.share, same.margin) == (0.5, 0)
    assert same.margin_ci[0] == pytest.approx(-same.margin_ci[1]) and same.margin_ci[1] > 0
    ab = evaluate("expert", "greedy", deals=30, episode=episode, target=30)
    ba = evaluate("greedy", "expert", deals=30, episode=episode, target=30)
    assert ab.margin == -ba.margin > 0
    assert ab.share == pytest.approx(1 - ba.share)
    assert ab.margin_ci == pytest.approx([-ba.margin_ci[1], -ba.margin_ci[0]])


@pytest.mark.parametrize("name", ["expert", "quick,deterministic=true"])
def test_batch_size_and_deal_count_change_no_game(name):
    whole = evaluate(name, "greedy", deals=100).games
    assert np.array_equal(evaluate(name, "greedy", deals=100, batch_size=13).games, whole)
    assert np.array_equal(evaluate(name, "greedy", deals=20).games, whole[:40])


@pytest.mark.parametrize("episode", ["round", "match"])
def test_the_summary_follows_from_the_rows(episode):
    result = evaluate("greedy", "random", deals=40, episode=episode)
    games = result.games
    assert games["deal"].tolist() == np.repeat(range(40), 2).tolist()
    assert games["seat"].tolist() == [0, 1] * 40
    assert np.array_equal(games["dealer"][::2], games["dealer"][1::2])
    lead = games["tricks"] - games["opponent_tricks"]
    assert np.array_equal(games["outcome"], np.sign(lead))
    assert result.margin == lead.sum() / games["rounds"].sum()
    assert result.share == (result.wins + result.draws / 2) / 80
    if episode == "round":
        assert result.as_dealer.margin == lead[games["seat"] == games["dealer"]].mean()
        assert result.as_non_dealer.margin == lead[games["seat"] != games["dealer"]].mean()
    else:
        assert np.maximum(games["tricks"], games["opponent_tricks"]).min() >= 100
        assert result.as_dealer is None


@pytest.mark.parametrize("longest", [1, 10])
def test_intervals_cover_the_truth_95_times_in_100(longest, rng):
    """The luck of a deal cancels over its pair, so intervals over games would cover nearly all."""
    covered = []
    for _ in range(1000):
        games = np.zeros((100, 2), GAME)
        games["seat"] = [0, 1]
        games["rounds"] = rounds = rng.integers(1, longest + 1, (100, 2))
        luck = rng.integers(-9, 10, (100, 1)) * [1, -1]
        games["tricks"] = rng.poisson(5 * rounds) + luck
        games["opponent_tricks"] = rng.poisson(3 * rounds)
        games["outcome"] = np.sign(luck + rng.integers(-4, 5, (100, 2)))
        result = summarize(games, Lineup("a"), Lineup("b"), Conditions.of(episode="match"))
        (low, high), (least, most) = result.margin_ci, result.share_ci
        covered.append([low <= 2 <= high, least <= 0.5 <= most])
    # Most pairs split their points, for which the share's interval errs on the wide side.
    assert np.mean(covered, axis=0) == pytest.approx([0.95, 0.96], abs=0.02)


def test_a_match_can_have_another_target_and_an_unknown_argument_is_named():
    records = []
    result = evaluate(
        "greedy", "random", deals=1e1, episode="match", target=40,
        on_game=lambda deal, seat, record: records.append(record),
    )  # fmt: skip
    best = np.maximum(result.games["tricks"], result.games["opponent_tricks"])
    assert len(best) == 20 and 40 <= best.min() <= best.max() < 70
    assert all(record.target == 40 and record.is_over for record in records)
    with pytest.raises(ValueError, match=r"unknown argument 'suit' \(did you mean 'suits'"):
        evaluate("greedy", "random", suit=2)


def test_one_deal_gives_the_widest_interval():
    result = evaluate("greedy", "random", deals=1)
    assert (result.share_ci, result.margin_ci) == ((0, 1), (-14, 14))


def test_a_named_agent_never_sees_a_deal_twice_nor_learns_it_from_its_seed(monkeypatch):
    spies = []
    module = types.ModuleType("spies")
    module.make = lambda seed: spies.append(Spy(seed)) or spies[-1]
    monkeypatch.setitem(sys.modules, "spies", module)
    evaluate("spies:make", "greedy", deals=50, seed=7, batch_size=32)
    first, second = spies
    assert len(first.deals) == len(set(first.deals)) == 50
    assert set(first.deals) == set(second.deals)
    for spy in spies:
        guess = Spy()
        evaluate(guess, "greedy", deals=50, seed=spy.given_seed)
        guesses = guess.deals + face_up(BatchEnv(50).reset(seed=spy.given_seed).observation)
        assert not set(guesses) & set(spy.deals)


def test_opponents_share_deals_and_seeds_and_training_do_not():
    def dealt(opponent, seed):
        evaluate(spy := Spy(), opponent, deals=100, seed=seed)
        return set(spy.deals)

    assert dealt("random", 0) == dealt("greedy", 0)
    groups = [dealt("greedy", seed) for seed in (0, 1, deal_seed(0, 0))]
    for seed in (0, 1, deal_seed(0, 0), deal_seed(0, 1), deal_seed(1, 0)):
        groups.append(set(face_up(BatchEnv(100).reset(seed=seed).observation)))
    assert len(set.union(*groups)) == 800


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda _, masks: masks.argmin(axis=1), "its action mask forbids"),
        (lambda _, masks: masks.argmax(axis=1) - 52, "no card in 0..51"),
        (lambda _, masks: masks.argmax(axis=1) * 1.0, "must return integers"),
        (lambda _, masks: None, "must return integers"),
        (None, "no act"),
    ],
)
def test_a_faulty_agent_is_named(act, message):
    with pytest.raises(ValueError, match=f"SimpleNamespace.*{message}"):
        evaluate("greedy", types.SimpleNamespace(act=act), deals=4)


@pytest.mark.parametrize("game", [{}, {"episode": "match", "target": 60, "scores": (40, 25)}])
def test_winnings_and_starting_scores_agree_with_the_records(game):
    pots, leads, wins = [], [], 0

    def count(deal, seat, record):
        nonlocal wins
        record = parse_record(format_record(record))
        assert record.is_over and record.stake == 2.5
        assert record.scores[0] == game.get("scores", (0, 0))
        gaps = [(1 - 2 * seat) * (first - second) for first, second in record.scores]
        leads.extend(np.diff(gaps))
        pots.extend(np.sign(np.diff(gaps)))
        wins += gaps[-1] > 0

    result = evaluate("expert", "greedy", deals=30, stake=2.5, on_game=count, **game)
    assert result.winnings == pytest.approx(2.5 * np.mean(pots))
    assert result.winnings_ci[0] < result.winnings < result.winnings_ci[1] <= 2.5
    assert result.margin == pytest.approx(np.mean(leads)) and result.wins == wins
    assert "winnings" not in evaluate("expert", "greedy", deals=2, **game).to_dict()


@pytest.mark.parametrize(
    ("game", "message"),
    [
        ({"scores": (5, 0)}, "starting scores need a match"),
        ({"episode": "match", "scores": (100, 3)}, "already decide a match"),
        ({"episode": "match", "scores": (1, 2, 3)}, "scores must have shape"),
        ({"stake": 0}, "stake must be above 0"),
    ],
)
def test_impossible_conditions_are_refused(game, message):
    with pytest.raises(ValueError, match=message):
        evaluate("greedy", "greedy", **game)
