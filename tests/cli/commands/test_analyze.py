import json

import numpy as np
import pytest

from helpers import position_text, positions, random_record
from turnover_agents import analyze
from turnover_env import format_record, parse_card


@pytest.fixture
def judge(head_network):
    return f"search,network={head_network},budget=8,depth=2"


def test_a_folder_shows_where_each_player_loses(run, tmp_path, judge):
    run("eval", "quick-1", "random", "--deals", 2, "--save-games", "games")
    report = json.loads(run("analyze", "games", "--agent", judge, "--worst", 3, "--json").stdout)
    players, plays = report["players"], report["plays"]
    assert report["records"] == 4
    assert players["random"]["all"]["margin"] > 2 * players["quick-1"]["all"]["margin"]
    for kind, field in ("following", "role"), ("late", "stage"):
        own = [
            p for p in plays if (p["player"], p[field], p["is_forced"]) == ("random", kind, False)
        ]
        average = players["random"][kind]
        assert average["margin"] == pytest.approx(np.mean([p["losses"]["margin"] for p in own]))
        assert average["decisions"] == len(own) and average["margin_ci"][0] < average["margin"]
    mistakes = sorted(p["losses"]["margin"] for p in plays if p["is_mistake"])
    assert [play["losses"]["margin"] for play in report["worst"]] == mistakes[:-4:-1]
    source = report["worst"][0]["source"]
    alone = json.loads(run("analyze", f"games/{source}", "--agent", judge, "--json").stdout)
    assert alone["plays"] == [play for play in plays if play["source"] == source]
    assert source in run("analyze", "games", "--agent", judge).stdout


def test_a_record_is_shown_trick_by_trick(run, tmp_path, judge):
    record = random_record(cards=21, target=20, players=("[b]\x1b", "[b]\x1b"))
    (tmp_path / "game.txt").write_text(format_record(record))
    shown = run("analyze", "game.txt", "--agent", judge).stdout
    assert "Round 1: losses in tricks" in shown and "\n11 " in shown and "[b] (seat 1)" in shown
    (tmp_path / "game.txt").write_text(format_record(record.cut(0, 0)))
    assert "No player has had a choice" in run("analyze", "game.txt", "--agent", judge).stdout


@pytest.mark.parametrize("cards", [10, 41])
def test_a_typed_position_has_the_values_of_the_real_one(run, tmp_path, judge, cards):
    seen = positions(1, cards, episode="match", seed=1)[0][-1]
    (tmp_path / "p.txt").write_text(position_text(seen), "utf-16", newline="\r\n")
    report = json.loads(run("analyze", "p.txt", "--agent", judge, "--json").stdout)
    real = analyze(seen, judge, infer_hand=False)
    assert len(report["cards"]) == real.legal.sum() > 1 and report["is_solved"] == (cards == 41)
    for card in report["cards"]:
        for name in "margin", "pot", "equity", "loss_error", "policy":
            assert card[name] == pytest.approx(getattr(real, name)[0, parse_card(card["card"])])
    assert f"\n{report['best']} " in run("analyze", "p.txt", "--agent", judge).stdout


def test_a_network_without_the_head_says_what_is_missing(run, tmp_path):
    (tmp_path / "p.txt").write_text(position_text(positions(1, 0)[0][0]))
    done = run("analyze", "p.txt", "--agent", "search,network=quick-1,budget=2")
    assert "outcome head" in done.stderr and "tricks" in done.stdout and "pot" not in done.stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["empty"], "has no records"),
        (["."], "bad.txt: line 1"),
        (["missing.txt"], "missing.txt"),
        (["bad.txt"], "bad.txt: line 2: 'ZZ' is not a card"),
        (["game", "--agent", "expert"], "expert cannot analyze"),
    ],
)
def test_bad_input_is_named(run, tmp_path, words, message):
    (tmp_path / "empty").mkdir()
    (tmp_path / "bad.txt").write_text("Turnover Bridge position 1\nHand: ZZ")
    (tmp_path / "game").write_text(format_record(random_record(cards=2)))
    done = run("analyze", *words)
    assert done.exit_code == 2 and message in done.stderr
