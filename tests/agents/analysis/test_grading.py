import hashlib
import json

import numpy as np
import pytest
from scipy import stats

from turnover_agents import FORFEIT, TextAgent, grade
from turnover_agents.analysis.exam import format_exam, last_observations, load_exam, shipped_exams
from turnover_agents.search.legal_cards import legal_masks
from with_memory import Counter

EXAM = load_exam(positions=60)


class Cheat:
    """Looks up the values of each position in the exam, and plays the card `pick(values)`."""

    def __init__(self, pick):
        seen = last_observations(EXAM.records)
        self.cards = {row.tobytes(): pick(v) for row, v in zip(seen, EXAM.values, strict=True)}

    def act(self, observations, action_masks):
        return np.array([self.cards[row.tobytes()] for row in observations])


def test_a_numbered_exam_never_changes():
    digests = {n: hashlib.sha256(f.read_bytes()).hexdigest() for n, f in shipped_exams().items()}
    assert digests == {"exam-1": "4856ebd0cca2f9c91d976255a8c5d6d1409e9fa2135fb9cd07c64587738da5c3"}


def test_the_file_is_written_as_it_is_read():
    lines = shipped_exams()["exam-1"].read_text().splitlines()
    assert format_exam(EXAM.records, EXAM.values).splitlines()[1:] == lines[1:61]


def test_exactly_the_legal_cards_have_values_and_none_is_forced():
    exam = load_exam()
    legal = legal_masks(last_observations(exam.records))
    assert (np.isfinite(exam.values) == legal).all()
    assert legal.sum(axis=1).min() > 1
    assert len({record.rounds[0].deck for record in exam.records}) == len(legal) == 2000


def test_the_best_card_loses_nothing_and_the_worst_loses_the_range():
    assert grade(Cheat(np.nanargmax), positions=60).kinds["all"].loss == 0
    found = grade(Cheat(np.nanargmin), positions=60)
    ranges = np.nanmax(EXAM.values, axis=1) - np.nanmin(EXAM.values, axis=1)
    assert found.losses == pytest.approx(ranges)
    assert found.kinds["all"].loss_ci == pytest.approx(
        tuple(stats.ttest_1samp(ranges, 0).confidence_interval())
    )
    counts = np.array([len(record.rounds[0].cards) for record in EXAM.records])
    assert found.kinds["following"].loss == pytest.approx(ranges[counts % 2 == 1].mean())
    assert found.kinds["early"].loss == pytest.approx(ranges[counts < 18].mean())


@pytest.mark.slow
def test_stronger_players_lose_less():
    names = "champion", "expert", "greedy", "random"
    losses = [grade(name, positions=600).kinds["all"].loss for name in names]
    assert losses == sorted(losses)


def test_a_forfeit_counts_as_the_worst_card_and_is_reported_apart():
    found = grade(Cheat(lambda v: FORFEIT if np.nanmax(v) > 0 else np.nanargmax(v)), positions=60)
    forfeited = np.nanmax(EXAM.values, axis=1) > 0
    assert found.forfeits == forfeited.sum() > 0
    assert found.losses == pytest.approx(np.nanmax(EXAM.losses, axis=1) * forfeited)
    assert found.kinds["without_forfeits"][:2] == (60 - found.forfeits, 0)


def test_a_text_agent_is_told_the_objective_and_asked_only_where_the_choice_matters():
    prompts = []

    def model(prompt):
        prompts.append(prompt)
        return "Answer: " + prompt.split("legal cards are ")[1][:2]

    found = grade(TextAgent(model), positions=60)
    highest = grade(Cheat(lambda v: np.flatnonzero(np.isfinite(v))[-1]), positions=60)
    assert found.kinds == highest.kinds and found.forfeits == 0
    assert len(prompts) == found.replies.calls == np.count_nonzero(EXAM.worst_losses) < 60
    assert all("your tricks minus the opponent's" in p and "13-13" in p for p in prompts)
    assert (load_exam().worst_losses == 0).sum() == 139


def test_a_model_that_always_forfeits_gets_no_credit_for_the_positions_it_was_not_asked():
    found = grade(TextAgent(lambda prompt: ""), positions=60)
    assert "without_forfeits" not in found.kinds
    assert found.kinds["all"].loss == pytest.approx(EXAM.worst_losses.mean())
    assert found.to_dict()["replies"]["forfeits"]["unreadable"] == found.forfeits


def test_an_agent_with_a_memory_is_shown_its_earlier_turns():
    agent = Counter()  # which asserts that it has seen each of them
    grade(agent, positions=30)
    assert max(agent.turns.values()) > 15


def test_the_command_prints_a_table_or_json(run):
    report = json.loads(run("grade", "quick", "--positions", 40, "--json").stdout)
    assert (report["exam"], report["agent_network"]) == ("exam-1", "quick-2")
    assert report["kinds"]["all"]["loss"] == pytest.approx(np.mean(report["losses"]))
    table = run("grade", "quick", "--positions", 40).stdout
    assert "quick (quick-2) on exam-1" in table
    assert f"{report['kinds']['late']['loss']:.3f} ±" in table


@pytest.mark.parametrize("flag", [("--positions", 0), ("--positions", 2001), ("--exam", "exam-9")])
def test_bad_flags_are_named(run, flag):
    result = run("grade", "greedy", *flag)
    assert result.exit_code == 2
    assert flag[0][2:] in result.stderr
