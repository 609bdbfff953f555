"""Without a flag for the game, a command uses the one that the named runs were trained on."""

import json
from pathlib import Path

import h5py
import pytest

from helpers import SIX, TINY, settings
from turnover_env import Setup, load_record
from turnover_train import Config, train

GAME = {**SIX, "trump": "none"}


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "small"
    train(Config(**TINY | {"steps": 1}, **GAME), folder)
    return folder


def game_of(done):
    assert done.exit_code == 0, done.stderr
    report = json.loads(done.stdout)
    return Setup(**{name: report[name] for name in [*SIX, "follow", "trump"]})


@pytest.mark.parametrize(
    "words",
    [
        "eval RUN --deals 2",
        "eval greedy 0.5*RUN+0.5*expert --deals 2 --episode match --target 5",
        "eval search,network=RUN,budget=1 expectimax --deals 2",
        "tournament RUN greedy --deals 2",
        "tournament --snapshots RUN greedy --deals 2",
        "exploitability RUN",
        f"exploit RUN --deals 2 {' '.join(settings(steps=1))}",
    ],
    ids=lambda words: words[:30],
)
def test_a_report_is_of_the_runs_game(words, small, run):
    done = run(*words.replace("RUN", str(small)).split(), "--json")
    assert game_of(done) == Setup(**GAME)
    assert "The game has 6 cards" in done.stderr and "warning" not in done.stderr


def test_files_are_of_the_runs_game(small, run):
    assert run("data", small, "greedy", "--games", 1, "--out", "d.h5").exit_code == 0
    with h5py.File("d.h5") as data:
        assert {name: data.attrs[name] for name in GAME} == GAME
    assert run("play", small, "--terminal", "--out", "game.txt").exit_code == 0
    assert load_record("game.txt").setup == Setup(**GAME)


def test_runs_that_disagree_need_flags(small, tiny_run, run):
    done = run("tournament", small, tiny_run, "--deals", 2)
    assert done.exit_code == 2 and "different games" in done.stderr and "--suits" in done.stderr
    assert not Path("runs").exists()
    done = run("eval", small, tiny_run, "--deals", 2, "--hand-cards", 12, "--json")
    assert game_of(done) == Setup(piles=7, hand_cards=12) and "was trained on" in done.stderr


def test_exploit_takes_the_flags_of_the_game(run):
    words = (
        "exploit",
        "greedy",
        "--deals",
        2,
        *settings(steps=1),
        "--json",
        "--out",
        "e",
        "--resume",
    )
    expected = Setup(piles=7, hand_cards=12, follow="hand")
    assert game_of(run(*words, "--follow", "hand", "--piles", 7)) == expected
    assert game_of(run(*words)) == expected
