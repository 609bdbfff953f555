from dataclasses import replace

import numpy as np
import pytest

from helpers import SIX, positions, random_record
from turnover_agents import analyze, evaluate, load_agent
from turnover_agents.analysis.review import mistaken_measure, review
from turnover_agents.search.objectives import EQUITY, MARGIN
from turnover_agents.search.policy_model import PolicyModel
from turnover_env import LAYOUT, BatchEnv, decode_observation


@pytest.fixture(scope="module")
def judge(head_network):
    return load_agent("search", network=head_network, budget=16, depth=2)


def test_every_legal_card_gets_every_value_that_applies(judge):
    kinds = positions(1, 48), positions(1, 48, episode="match"), positions(1, 3, **SIX)
    observations, masks = (np.concatenate(parts)[::3] for parts in zip(*kinds, strict=True))
    found = analyze(observations, judge)
    legal = masks != 0
    is_match = observations[:, LAYOUT["match"]] != 0
    assert np.array_equal(found.legal, legal)
    for name in "margin", "pot", "winnings", "loss", "equity":
        applies = legal & is_match if name == "equity" else legal
        assert np.array_equal(np.isfinite(getattr(found, name)), applies)
        assert np.array_equal(np.isfinite(getattr(found, f"{name}_error")), applies)
    assert found.measure.tolist() == np.where(is_match[:, 0], "equity", "margin").tolist()
    values = np.where(is_match, found.equity, found.margin)
    assert found.loss[legal] == pytest.approx(
        (np.nanmax(values, 1)[:, None] - values)[legal], abs=1e-4
    )
    assert (found.winnings[legal] >= 2 * found.pot[legal] - 1 - 1e-6).all()
    assert found.is_solved.any()
    assert not found.margin_error[found.is_solved[:, None] & legal].any()
    assert found.policy.sum(axis=1) == pytest.approx(1)
    hand_sizes = observations[:, LAYOUT["opponent_hand_size"]].argmax(axis=1)
    assert found.opponent_holds.sum(axis=1) == pytest.approx(hand_sizes)
    planes = "hand", "row", "opponent_row", "played", "opponent_played"
    is_seen = sum(observations[:, LAYOUT[plane]] for plane in planes) > 0
    assert not found.opponent_holds[is_seen].any()
    assert np.array_equal(analyze(observations, judge).margin, found.margin, equal_nan=True)


@pytest.mark.parametrize("estimate", [-99, 99])
def test_no_margin_is_beyond_the_tricks_that_are_left(judge, monkeypatch, estimate):
    def wild(self, worlds, cards, roots, with_outcomes):
        return np.full(len(cards), estimate), np.zeros((len(cards), 29))

    monkeypatch.setattr(PolicyModel, "values_after", wild)
    seen = positions(1, 20)[0][-1]
    view = decode_observation(seen)
    found = analyze(seen, judge)
    limit = 14 - view.opponent_tricks if estimate > 0 else view.tricks - 14
    assert abs(limit) < 14
    assert (found.margin[found.legal] == limit).all()


def test_standard_errors_match_the_spread_over_repeats(judge):
    found = analyze(positions(1, 20)[0][[10] * 60], judge, infer_hand=False)
    cards = found.legal[0]
    for name in "margin", "pot":
        spread = getattr(found, name)[:, cards].std(axis=0).mean()
        assert spread == pytest.approx(getattr(found, f"{name}_error")[:, cards].mean(), rel=0.3)
    assert np.ptp(found.opponent_holds[found.opponent_holds > 0]) < 1e-9


def test_a_network_without_the_head_gives_what_it_can():
    found = analyze(positions(1, 0, episode="match")[0][0], "quick-1")
    assert np.isfinite(found.margin[found.legal]).all() and found.measure.tolist() == ["margin"]
    assert np.isnan(found.pot).all() and np.isnan(found.equity).all()


def test_what_cannot_be_analyzed_is_refused(judge):
    env = BatchEnv(1)
    step = env.reset(seed=0)
    with pytest.raises(ValueError, match="observation 0 is not of the player who is to move"):
        analyze(env.observe(1 - step.player), judge)
    with pytest.raises(ValueError, match="at least one observation"):
        analyze(step.observation[:0], judge)
    with pytest.raises(ValueError, match="expert cannot analyze"):
        analyze(step.observation, "expert")


def test_a_review_finds_fault_with_the_weaker_player(judge):
    losses = {"quick": 0.0, "random": 0.0}
    records = []
    evaluate("quick", "random", deals=2, on_game=lambda deal, seat, game: records.append(game))
    for record in records:
        plays = review(judge, record, 0)
        for play in plays:
            player = "random" if record.players[play.seat] == "random" else "quick"
            losses[player] += play.loss
            assert (play.best != play.card) == (play.loss > 0)
            assert play.equity is None
        mistakes = [p for p in plays if record.players[p.seat] == "random" and p.is_mistake]
        assert max(mistakes, key=lambda play: play.loss).is_marked
    assert losses["random"] > 2 * losses["quick"]


def test_a_review_counts_tricks_even_when_the_match_is_decided(judge):
    alone = random_record(cards=30, episode="round")
    decided = replace(alone, episode="match", starting_scores=(20, 90))
    done = []
    in_round = review(judge, alone, 0)
    in_match = review(judge, decided, 0, progress=done.append)
    assert tuple(play.card for play in in_match) == alone.rounds[0].cards
    assert len(done) > 1 and sum(done) == 30
    lost = [np.mean([play.loss for play in plays]) for plays in (in_round, in_match)]
    assert lost[0] > 0.3 and lost[1] == pytest.approx(lost[0], rel=0.2)
    assert sum(play.is_mistake and play.measure == "margin" for play in in_match) >= 3
    assert all(min(play.losses.values()) >= 0 and play.equity is not None for play in in_match)
    assert review(judge, alone.cut(0, 0), 0) == []


@pytest.mark.parametrize(
    ("tricks", "equity", "measure"),
    [
        ((1, 0), (0, 0), "margin"),
        ((1, -0.1), (0, 0), None),  # the card with more tricks is worse for the match
        ((0.1, 0), (-2, 0.1), "equity"),
        ((0.1, 0), (0, 0.001), None),
    ],
)
def test_a_loss_of_tricks_is_a_mistake_unless_it_gains_in_the_match(tricks, equity, measure):
    gaps = np.zeros((4, 4))
    # Each pair is what the better card in that measure gains in the margin and in the equity.
    gaps[MARGIN, [MARGIN, EQUITY]] = tricks
    gaps[EQUITY, [MARGIN, EQUITY]] = equity
    assert mistaken_measure(gaps, np.zeros((4, 4)), [EQUITY]) == measure
