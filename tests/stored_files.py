"""Checks of a release's stored files, which are in the working directory."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest

from helpers import metrics, slashed
from turnover_agents import load_agent
from turnover_env import BatchEnv, upgrade_observations
from turnover_train import train

# A later release may correct an interval. The tests of coverage judge those.
INTERVALS = "_ci", "_low", "_high", "log_likelihood_ratio"


def assert_answers(label, name, **options):
    """The tolerance allows for the rounding of another CPU or torch build."""
    agent, answers = load_agent(name, **options), np.load("answers.npz")
    policy = agent.probabilities(answers["observations"], answers["masks"])
    assert policy == pytest.approx(answers[f"{label}/policy"], abs=1e-3)
    heads = {"margin": agent.expected_margin, "outcome": agent.outcome_probabilities}
    for head in agent.network.trained_heads:
        if (key := f"{label}/{head}") in answers:
            assert heads[head](answers["observations"]) == pytest.approx(answers[key], abs=5e-3)


def assert_holds(new, old, *, values=True):
    """`new` has every field of the JSON value `old`, with the same type and value."""
    assert type(new) is type(old)
    if isinstance(old, dict):
        for key in old.keys() - {"turnover_version"}:
            assert_holds(new[key], old[key], values=values and not key.endswith(INTERVALS))
    elif isinstance(old, list):
        for pair in zip(new, old, strict=True):
            assert_holds(*pair, values=values)
    elif values and isinstance(old, str):
        assert slashed(new) == old
    elif values:
        assert new == (pytest.approx(old, rel=1e-4, abs=1e-5) if isinstance(old, float) else old)


def output(run, words):
    done = run(*words.split())
    assert done.exit_code == 0, done.stderr
    return json.loads(done.stdout)


def assert_same_training(name, agent, **options):
    if assert_same_metrics_after_resuming(name):
        assert_answers(f"{name}/finished", agent, **options)


def assert_same_metrics_after_resuming(name):
    """Returns whether the whole run was compared.

    A new snapshot used to take over games in mid-episode. So a run with a pool is the same only
    until the next snapshot, which comes after one update at the earliest.
    """
    before = metrics(Path(name))
    config = train(None, name, resume=True)
    rows = metrics(Path(name))
    assert rows[-1]["step"] >= config.steps
    assert rows[: len(before)] == before
    expected = map(json.loads, Path(f"{name}-finished.jsonl").read_text().splitlines())
    if config.pool_share:
        rows = rows[: len(before) + 1]
    for row, old in zip(rows, expected, strict=not config.pool_share):
        assert row.keys() >= old.keys()
        for tag in (tag for tag in old if tag.startswith(("step", "loss/", "ppo/", "schedule/"))):
            assert row[tag] == pytest.approx(old[tag], abs=2e-3), tag
    return not config.pool_share


def assert_same_steps(**rules):
    env = BatchEnv(4, target=20, reward="tricks", **rules)
    steps = dict(np.load("snapshot-steps.npz"))
    steps |= {name: upgrade_observations(steps[name], **rules) for name in ("observation", "state")}
    env.restore(np.load("snapshot.npz"))
    for index, cards in enumerate(steps.pop("cards")):
        found = {**vars(env.step(cards)), "state": env.state()}
        for name, expected in steps.items():
            np.testing.assert_array_equal(found[name], expected[index], name, strict=True)


def assert_same_data(run, words):
    Path("data.h5").rename("old.h5")
    assert run(*words.split()).exit_code == 0
    with h5py.File("old.h5") as old, h5py.File("data.h5") as new:
        for name, value in old.attrs.items():
            assert name == "observation_version" or np.array_equal(new.attrs[name], value), name
        rules = {name: new.attrs[name] for name in ("follow", "trump")}
        for name, column in old.items():
            rows = upgrade_observations(column, **rules) if "observations" in name else column[:]
            np.testing.assert_array_equal(new[name][:], rows, name, strict=True)
