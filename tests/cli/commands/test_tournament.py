import csv
import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import filelock
import pytest

from helpers import contents
from turnover_agents import evaluate
from turnover_agents.evaluation import isolation, tournament, tournament_games

CLASS = """
import filelock, os, time
from turnover_agents import load_agent
from turnover_env import LAYOUT

def hang():
    with filelock.FileLock("hanging"):
        time.sleep(600)

class Student:
    '''Plays as greedy, but misbehaves when it holds its first lead.'''

    def __init__(self, seed, vice):
        self.vice, self.greedy = vice, load_agent("greedy")

    def act(self, observations, masks):
        print("thinking")
        cards = self.greedy.act(observations, masks)
        opening = observations[:, LAYOUT["cards_played"].start] == 0
        if self.vice == "revoke":
            cards[opening] = masks[opening].argmin(axis=1)
        elif opening.any():
            return {
                "raise": lambda: 1 / 0, "die": lambda: os._exit(3), "quit": lambda: exit(3),
                "hang": hang, "mute": lambda: None,
            }[self.vice]()
        return cards
"""


@pytest.fixture
def report(run, tmp_path):
    (tmp_path / "class1.py").write_text(CLASS)
    (tmp_path / "typo.py").write_text("def make(:")
    return lambda *words: json.loads(run("tournament", *words, "--json").stdout)


@pytest.fixture
def clock(monkeypatch, tmp_path):
    """A clock that runs only while a student hangs, so that a slow machine causes no timeout."""

    def monotonic():
        try:
            filelock.FileLock(tmp_path / "hanging").acquire(blocking=False).lock.release()
        except filelock.Timeout:
            clock.seconds += 1
        return clock.seconds

    clock = SimpleNamespace(monotonic=monotonic, seconds=0)
    monkeypatch.setattr(isolation, "time", clock)
    return clock


def faults(report):
    return {r["agent"]: {k: n for k, n in r["faults"].items() if n} for r in report["ratings"]}


def test_the_cross_table_is_what_eval_gives(run, tmp_path):
    done = run("tournament", "random", "expert", "greedy", "--deals", 40, "--seed", 2, "--out", "t")
    saved = json.loads((tmp_path / "t/results.json").read_text())
    assert [r["agent"] for r in saved["ratings"]] == ["expert", "greedy", "random"]
    assert all(r["rating_ci"][0] < r["rating"] < r["rating_ci"][1] for r in saved["ratings"])
    rows = list(csv.DictReader((tmp_path / "t/results.csv").read_text().splitlines()))
    assert len(rows) == 6
    for agent, opponent in [("expert", "greedy"), ("greedy", "expert")]:
        expected = evaluate(agent, opponent, deals=40, seed=2)
        assert {"agent": agent, **expected.to_dict()} in saved["results"]
        assert f"{expected.margin:+.2f}" in done.stdout
        (row,) = (r for r in rows if (r["agent"], r["opponent"]) == (agent, opponent))
        assert float(row["margin_low"]) == expected.margin_ci[0]
    assert (tmp_path / "t/ratings.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("vice", "cause"),
    [("raise", "crash"), ("quit", "crash"), ("revoke", "illegal"), ("mute", "illegal")],
)
def test_a_fault_loses_only_its_own_episode(report, vice, cause):
    name = f"class1:Student,vice={vice}"
    found = report(name, "greedy", "--deals", 10)
    assert faults(found) == {name: {cause: 10}, "greedy": {}}
    result, honest = found["results"][0], evaluate("greedy", "greedy", deals=10)
    assert (result["as_non_dealer"]["margin"], result["as_non_dealer"]["share"]) == (-14, 0)
    assert result["as_dealer"] == honest.as_dealer.to_dict()


def test_a_fault_in_a_match_loses_the_match(report):
    found = report("class1:Student,vice=raise", "greedy", "--deals", 4, "--episode", "match")
    assert found["results"][0]["losses"] == 8 and -14 <= found["results"][0]["margin"] < -10


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("class1:Student,vice=hang", {"timeout": 2}),
        ("class1:Student,vice=die", {"crash": 2}),
        ("class1:Student,vice=revoke", {"illegal": 2}),
        ("typo:make", {"load": 4}),
    ],
)
@pytest.mark.slow
def test_isolated_agents_may_hang_die_or_fail_to_load(report, clock, name, expected):
    found = report("greedy", name, "--deals", 2, "--time-limit", 1)
    assert clock.seconds <= 2 * expected.get("timeout", 0)
    assert faults(found) == {name: expected, "greedy": {}}
    if "load" not in expected:
        honest = evaluate("greedy", "greedy", deals=2)
        assert found["results"][1]["as_dealer"] == honest.as_dealer.to_dict()


def test_a_stopped_tournament_resumes_without_replaying(run, report, monkeypatch):
    words, played = ["random", "greedy", "expert", "--deals", 10], []
    real = tournament_games.GuardedSeat

    def counted(name, seed):
        played.append(name)
        if len(played) == 5:
            raise KeyboardInterrupt
        return real(name, seed)

    monkeypatch.setattr(tournament_games, "GuardedSeat", counted)
    assert run("tournament", *words, "--out", "t").exit_code == 130
    resumed = report("--out", "t", "--resume")
    assert len(played) == 5 + 2 * 4
    assert resumed == report(*words)


def test_resuming_with_fewer_or_reordered_agents_loses_nothing(report, tmp_path):
    whole = report("random", "greedy", "expert", "--deals", 4, "--out", "t")
    before = contents(tmp_path)
    assert report("greedy", "random", "--out", "t", "--resume") == whole
    assert contents(tmp_path) == before


def test_an_entrant_is_found_from_elsewhere_and_must_keep_its_weights(
    run, report, tiny_run, tmp_path, monkeypatch
):
    shutil.copytree(tiny_run, tmp_path / "mine")
    report("mine", "greedy", "--deals", 2, "--out", "t")
    monkeypatch.chdir(tmp_path / "t")
    assert len(report("random", "--out", ".", "--resume")["ratings"]) == 3
    shutil.copy(min(tiny_run.glob("checkpoints/*")), tmp_path / "mine/agent.safetensors")
    before, done = contents(tmp_path), run("tournament", "--out", ".", "--resume")
    assert done.exit_code == 2 and "weights of agent 'mine' have changed" in done.stderr
    assert contents(tmp_path) == before


def test_a_pairing_that_ends_in_zeros_is_named(run, report, tmp_path):
    report("random", "greedy", "--deals", 10, "--out", "t")
    (file,) = tmp_path.glob("t/pairings/*")
    file.write_bytes(file.read_bytes()[:-50] + bytes(50))
    assert f"{file.name} is damaged" in run("tournament", "--out", "t", "--resume").stderr


def test_snapshots_enter_and_names_stay_text(run, tmp_path, tiny_run):
    shutil.copytree(tiny_run, tmp_path / "=$^$")
    done = run("tournament", "greedy", "--snapshots", "=$^$", "--deals", 2, "--csv")
    names = {row["agent"] for row in csv.DictReader(done.stdout.splitlines())}
    steps = (0, 256, 512)
    files = [Path(f"=$^$/checkpoints/step-{step:012d}.safetensors") for step in steps]
    assert names == {"greedy", *(f"'{file}" for file in files)}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("greedy", "number of agents"),
        ("greedy greedy", "named twice"),
        ("greedy gredy --isolate", "unknown agent"),
        ("greedy random --time-limit 0", "time limit"),
        ("greedy random expert --deals 9000000", "at most"),
        ("greedy --snapshots t", "not a run folder"),
        ("greedy random --out t", "already holds a tournament"),
        ("greedy random --out .", "holds other files"),
        ("--out t --resume --deals 3", "has deals 2, not 3"),
    ],
)
def test_bad_input_changes_nothing(run, tmp_path, words, message):
    tournament.run_tournament(["greedy", "random"], tournament.Terms(deals=2), tmp_path / "t")
    before = contents(tmp_path)
    done = run("tournament", *words.split())
    assert done.exit_code == 2 and message in done.stderr
    assert contents(tmp_path) == before


def test_a_stake_and_scores_are_as_in_eval_and_are_kept(run, report):
    game = "--deals", 6, "--target", 40, "--scores", 20, 10, "--stake", 5
    found = report("expert", "greedy", *game, "--out", "t")
    for result in found["results"]:
        names = result.pop("agent"), result["opponent"]
        alone = json.loads(run("eval", *names, *game, "--json").stdout)
        assert alone["results"] == [result] and result["winnings"]
    assert (alone["episode"], alone["target"], alone["scores"]) == ("match", 40, [20, 10])
    shown = run("tournament", "--out", "t", "--resume").stdout
    assert "winnings against the column: matches to 40 from 20-10" in shown
    assert "stake 5.0, not 2.0" in run("tournament", "--out", "t", "--resume", "--stake", 2).stderr
    assert "for matches" in run("eval", "greedy", "--episode", "round", "--target", 9).stderr


def test_a_fault_loses_the_stake(report):
    found = report("class1:Student,vice=raise", "greedy", "--deals", 4, "--stake", 3)
    assert found["results"][0]["as_non_dealer"]["winnings"] == -3
