import json
import os
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from helpers import QUICK_JUDGE, random_record
from turnover_agents import evaluate
from turnover_cli.app import app
from turnover_env import card_name, format_record, load_record

EVERY_CARD = "".join(f"{card_name(card)}\n" for card in range(52))


@pytest.fixture
def play(run):
    def play(typed, *words):
        words = ["play", "--terminal", *map(str, words)]
        return CliRunner().invoke(app, words, input=typed, catch_exceptions=False)

    return play


def test_a_round_is_played_by_typing(play):
    typed, words = "hint\nwhat\n" + EVERY_CARD * 26, "--episode round --stake 2 --out g.txt"
    done = play(typed, QUICK_JUDGE, "--seed", 1, *words.split())  # the first card is a choice
    record = load_record("g.txt")
    assert done.exit_code == 0 and record.is_over
    assert "the round, {}-{}.".format(*record.scores[-1]) in done.stdout
    for words in ("is best. On average", "would play", "is not a card", "You cannot", "pot of 4"):
        assert words in done.stdout


def test_a_finished_round_is_reviewed_by_typing(play, tmp_path):
    record = replace(random_record(1).cut(0), players=("you", QUICK_JUDGE))
    (tmp_path / "g.txt").write_text(format_record(record))
    assert "Your costliest plays:\nTrick" in play("review\n", "--out", "g.txt", "--resume").stdout
    assert load_record("g.txt") == record


@pytest.mark.parametrize("typed", ["TS", "ts", "10s", " 10 S ", "T♠", "10♠\ufe0f"])
def test_cards_are_typed_as_people_type_them(play, typed, tmp_path):
    record = replace(random_record(0, 0), dealer=1, players=("you", "greedy"))
    deck = [*range(46), 47, 46, *range(48, 52)]  # the ten of spades lies face up in seat 0's row
    record = replace(record, rounds=(replace(record.rounds[0], deck=tuple(deck)),))
    (tmp_path / "g.txt").write_text(format_record(record))
    play(f"{typed}\n", "--out", "g.txt", "--resume")
    assert card_name(load_record("g.txt").rounds[0].cards[0]) == "TS"


def test_a_game_is_saved_as_it_goes_and_continues(play, tmp_path):
    assert "--resume" in play(EVERY_CARD + "quit\n", "greedy", "--target", 20, "--stake", 2).stdout
    (file,) = (tmp_path / "games").iterdir()
    begun = load_record(file)
    assert "pot 4" in play(EVERY_CARD * 80, "--resume").stdout
    ended = load_record(file)
    assert ended.is_over and not begun.is_over
    assert ended.cut(0, len(begun.rounds[0].cards)) == begun


def test_resuming_a_game_that_does_not_exist_is_an_error(play, tmp_path):
    play("", "greedy", "--out", "match.txt")
    done = play("", "--resume", "--out", "mtach.txt")
    assert done.exit_code == 2 and not (tmp_path / "mtach.txt").exists()
    assert "there is no game mtach.txt to resume (did you mean 'match.txt'?)" in done.stderr


def test_resume_opens_the_last_game_in_which_a_card_was_played(play, tmp_path):
    mine = replace(random_record(0, 9), players=("you", "greedy"))
    games = {
        "older": mine,
        "played": mine,
        "empty": mine.cut(0, 0),
        "side": mine.cut(0, 5).taken_over(mine.players),
        "agents": random_record(0, 9),
    }
    (tmp_path / "games").mkdir()
    for time, (name, record) in enumerate(games.items()):
        (file := tmp_path / f"games/{name}.txt").write_text(format_record(record))
        os.utime(file, (time, time))
    for agent in ("greedy", "expert", "expert"):
        assert "played.txt --resume --terminal" in play("", agent, "--resume").stdout
    assert load_record("games/played.txt").players_at(0, 8) == ("you", "greedy")
    (tmp_path / "games/damaged.txt").write_text("Turnover")
    os.utime(tmp_path / "games/played.txt", (9, 9))
    assert "damaged.txt: line 1" in play("", "--resume").stderr


def test_a_resumed_game_keeps_its_seed(play):
    words = "greedy", "--seed", 7, "--target", 40
    play(EVERY_CARD * 120, *words, "--out", "whole.txt")
    play(EVERY_CARD, *words, "--out", "stopped.txt")
    assert len(load_record("stopped.txt").rounds) == 1
    play(EVERY_CARD * 120, "--out", "stopped.txt", "--resume")
    whole, stopped = load_record("whole.txt").rounds, load_record("stopped.txt").rounds
    assert [played.deck for played in whole[:3]] == [played.deck for played in stopped[:3]]


@pytest.mark.parametrize(
    ("players", "words", "message"),
    [
        (("you", "greedy"), "", "already exists"),
        (("you", "greedy"), "--resume --target 5", "cannot be changed"),
        (("quick", "greedy"), "--resume", "turnover replay"),
        (("you", "this:s"), "--resume", "imports nothing"),
        (("you", "search,network=x,module=this:s"), "--resume", "imports nothing"),
    ],
)
def test_a_refusal_leaves_the_record_as_it_was(play, tmp_path, players, words, message):
    text = format_record(replace(random_record(0, 5), players=players))
    (tmp_path / "g.txt").write_text(text)
    done = play("", "--out", "g.txt", *words.split())
    assert done.exit_code == 2 and message in done.stderr
    assert (tmp_path / "g.txt").read_text() == text


@pytest.mark.parametrize("episode", ["round", "match"])
def test_eval_saves_the_games_that_it_scores(run, tmp_path, episode):
    words = ["eval", "greedy", "random", "--deals", 3, "--episode", episode, "--save-games", "g"]
    margin = json.loads(run(*words, "--json").stdout)["results"][0]["margin"]
    records = [load_record(file) for file in (tmp_path / "g").iterdir()]
    assert len(records) == 6 and all(record.is_over for record in records)
    leads = [
        (r.scores[-1][0] - r.scores[-1][1]) * (1 - 2 * r.players.index("greedy")) for r in records
    ]
    assert sum(leads) / sum(len(record.rounds) for record in records) == pytest.approx(margin)
    assert margin == evaluate("greedy", "random", deals=3, episode=episode).margin
    assert "not empty" in run(*words).stderr


def test_replay_refuses_a_bad_record_before_it_serves(run, tmp_path):
    (tmp_path / "g.txt").write_text("notes")
    for file, message in (("g.txt", "line 1"), ("absent.txt", "absent.txt")):
        done = run("replay", file)
        assert done.exit_code == 2 and message in done.stderr
