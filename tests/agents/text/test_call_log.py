"""Stopped work goes on without paying twice, and a log answers only for its own model."""

import json
import random
import re
from pathlib import Path

import numpy as np
import pytest

from helpers import SIX, shell_words
from turnover_agents import TextAgent, evaluate

NAME = {"model": "mine"}


class Model:
    """Samples its cards, and fails once it has answered `limit` calls."""

    def __init__(self, limit=None):
        self.limit = limit
        self.calls = 0
        self.rng = random.Random(0)

    def __call__(self, prompt):
        if self.calls == self.limit:
            raise ConnectionError("down")
        self.calls += 1
        return self.rng.choice(re.findall(r"legal cards are (.*)", prompt)[0].split())


@pytest.fixture
def log(tmp_path):
    return tmp_path / "calls.jsonl"


def played(model, opponent="greedy", **logging):
    return evaluate(TextAgent(model, **logging), opponent, deals=20, **SIX)


def test_an_evaluation_goes_on_after_a_failure(log):
    counted = Model()
    whole = played(counted)
    model = Model(limit=25)
    with pytest.raises(OSError, match=r"ConnectionError: down.*resume=True, settings="):
        played(model, log=log, settings=NAME, resume=True)  # with no log yet
    model.limit = None
    resumed = played(model, log=log, settings=NAME, resume=True)
    assert model.calls == counted.calls and resumed == whole
    assert np.array_equal(played(Model(0), log=log, settings=NAME, resume=True).games, whole.games)


def test_each_opponent_gets_its_own_replies_back(log):
    model = Model()
    opponents = ["greedy", "random"]
    first = [played(model, name, log=log, settings=NAME) for name in opponents]
    again = [played(Model(0), name, log=log, settings=NAME, resume=True) for name in opponents]
    assert again == first


def test_a_log_answers_only_for_the_model_that_wrote_it(log):
    first = played(Model(), log=log)
    with pytest.raises(ValueError, match="settings that name the model") as refusal:
        TextAgent(Model(), log=log, resume=True)
    with pytest.raises(OSError, match="down"):
        played(Model(0), log=log, settings=NAME, resume=True)
    given = json.loads(str(refusal.value).split(" are ")[-1].replace("'", '"'))
    assert played(Model(0), log=log, settings=given, resume=True) == first


@pytest.mark.parametrize(
    "damage", [b'{"format_ver', b"\xff\x00", b"[]", b'{"format_version": 2}', b"7"]
)
def test_only_a_damaged_line_is_paid_for_again(log, damage):
    played(Model(), log=log, settings={"stop": ("a", "b")})
    lines = log.read_bytes().splitlines()
    log.write_bytes(b"\xef\xbb\xbf" + b"\r\n".join([*lines[:-1], damage]))
    model = Model()
    with pytest.warns(UserWarning, match=f"1 in all, from line {len(lines)}"):
        played(model, log=log, settings={"stop": ("a", "b")}, resume=True)
    assert model.calls == 1


@pytest.mark.parametrize("resume", [False, True])
def test_another_file_is_left_alone(log, resume):
    log.write_text("my notes\n")
    with pytest.raises(ValueError, match="not a log of calls"):
        TextAgent(Model(), log=log, settings=NAME, resume=resume)


def test_a_later_format_is_refused(log):
    log.write_text('{"format_version": 99}\n')
    with pytest.raises(ValueError, match="upgrade"):
        TextAgent(Model(), log=log, settings=NAME, resume=True)


SHARED = Model()


def entrant(seed):
    return TextAgent(SHARED)


def test_a_stopped_tournament_goes_on_by_its_advice(run, monkeypatch):
    flags = [word for key, value in SIX.items() for word in (f"--{key.replace('_', '-')}", value)]
    words = ["tournament", f"{__name__}:entrant", "greedy", "random", "--deals", 8, *flags]
    counted = Model()
    monkeypatch.setitem(globals(), "SHARED", counted)
    assert "Replies to version 2" in run(*words, "--out", "whole").stdout
    model = Model(limit=counted.calls - 5)
    monkeypatch.setitem(globals(), "SHARED", model)
    stopped = run(*words, "--out", "stopped")
    assert stopped.exit_code == 1
    model.limit = None
    advice = re.search("Continue with: turnover (.*)", stopped.stderr)[1]
    assert run(*shell_words(advice)).exit_code == 0
    whole = json.loads(Path("whole/results.json").read_text())
    resumed = json.loads(Path("stopped/results.json").read_text())
    assert resumed == whole and model.calls == counted.calls
    totals = [result["agent_replies"] for result in whole["results"] if "agent_replies" in result]
    assert sum(each["calls"] for each in totals) == model.calls
