"""The page, the replay and `turnover analyze` show the same figures, and they are true."""

import json
import re
from dataclasses import asdict, replace
from itertools import product
from pathlib import Path

import pytest

from helpers import QUICK_JUDGE, SIX, random_record
from table_page import Page
from turnover_cli.table.opponents import movers_view
from turnover_env import Setup, describe_rules, format_record, load_record, parse_card
from turnover_env.cards import card_label
from turnover_env.records.record import seeded_record

pytestmark = pytest.mark.usefixtures("run")
SMALL_SEARCH = "search,budget=4"
OFFERED = [
    Setup(piles=13 - hand // 2, hand_cards=hand, follow=follow, trump=trump)
    for hand, follow, trump in product(range(0, 13, 2), ("playable", "hand"), ("spades", "none"))
]
SMALL = [Setup(**SIX), Setup(2, 2, 0, 2), Setup(2, 2, 1, 0), Setup(1, 2, 0, 1), Setup(4, 5, 4, 2)]


def analyzed(run, path, judge=QUICK_JUDGE):
    return json.loads(run("analyze", path, "--agent", judge, "--json").stdout)


def test_the_page_the_replay_and_analyze_agree(tmp_path, run):
    page, shown = Page(tmp_path, stake=5, starting_scores=(40, 40)), {}
    while legal := (frame := page.state["frame"])["legal"]:
        shown[frame["count"]] = page.get("chances").json
        last = page.get("hint").json["options"][-1]
        page.post("play", card=last["card"] if len(legal) > 1 else legal[0])
    summary, plays = page.awaited("summary"), analyzed(run, page.file)["plays"]
    page.open(file=page.file)
    opinions = page.awaited("opinions", round=0)["opinions"]
    for count, found in shown.items():
        assert found["margin"] == opinions[count]["margin"] == plays[count]["margin"]
        chances = [each["chance"] for each in found["chances"]]
        assert chances == [plays[count]["pot"], plays[count]["equity"]]
    assert summary["plays"] and all(
        p["text"] == opinions[p["count"]]["text"] for p in summary["plays"]
    )
    phrases = {"pot": "round", "equity": "match"}
    seen = set()
    for opinion, play in zip(opinions, plays, strict=True):
        for measure, what in phrases.items():
            pattern = rf"([\d.]+)% in the chance of winning the {what}"
            if found := re.search(pattern, opinion["text"] or ""):
                assert found[1] == f"{100 * play['losses'][measure]:.1f}"
                seen.add(measure)
    assert seen == set(phrases)


@pytest.mark.slow
def test_the_matchs_worst_plays_are_those_of_analyze(tmp_path, run):
    page = Page(tmp_path, opened=random_record(2, target=18))
    listed, worst = page.awaited("worst")["plays"], analyzed(run, "opened.txt")["worst"]
    assert any(play["round"] > 0 for play in listed)
    for row, play in zip(listed, worst, strict=True):
        assert row["text"].startswith(f"Round {play['round']}. Trick {play['trick']}: ")
        assert f"played {card_label(parse_card(play['card']))}" in row["text"]


def test_a_certain_win_is_shown_as_one(tmp_path):
    record = seeded_record(14, [()], Setup(**SIX), episode="round", players=("you", "greedy"))
    page = Page(tmp_path, judge="search")
    Path("six.txt").write_text(format_record(record))
    frame = page.open(game="six.txt").json["frame"]
    own = frame["sides"][0]
    assert {*own["hand"], own["piles"][0]["up"]} == {"AS", "KS"}
    found = page.get("chances").json
    assert found["chances"][0]["text"] == "100%" and 1 <= found["margin"] <= 2


@pytest.mark.slow
def test_advice_works_under_every_rule_that_the_form_offers(tmp_path):
    page = Page(tmp_path, judge=SMALL_SEARCH)
    for setup in OFFERED + SMALL:
        whole = random_record(1, setup=setup, stake=1, players=("you", "greedy")).cut(0)
        for count in 0, max(len(whole.rounds[0].cards) - 4, 0):
            Path("g.txt").write_text(format_record(whole.cut(0, count)))
            if not page.open(game="g.txt").json["frame"]["legal"]:
                continue
            found, hint = page.get("chances").json, page.get("hint").json
            assert found["result"] in hint["options"][0]["text"], setup
            assert abs(found["margin"]) <= setup.tricks // 2 + 1 + 1e-6
            assert movers_view(load_record("g.txt"))[1][0, parse_card(hint["options"][0]["card"])]
        page.finish_round()
        assert page.awaited("summary")["text"].startswith("You "), setup


def test_the_form_offers_only_opponents_that_are_made_for_its_rules(tmp_path):
    page = Page(tmp_path, "champion")

    def offered(setup):
        return page.client.get("/api/opponents", query_string=asdict(setup)).json["names"]

    standard = offered(Setup())
    assert page.state["agent"] == "champion-2" and standard.count("champion-2") == 1
    assert not {"champion", "nash"} & set(standard)
    small = offered(Setup(**SIX))
    assert {"nash", "search", "expectimax-2"} <= set(small) and "champion-2" not in small
    assert offered(Setup(trump="none")) == [name for name in small if name != "nash"]
    for name in small:
        state = page.post("new", opponent=name, setup=SIX).json
        assert state["agent"] == state["frame"]["names"][1] == name


@pytest.mark.slow
def test_a_side_game_counts_only_from_where_it_branches(tmp_path, run):
    record = replace(random_record(2, episode="round"), players=("ann", "bob"))
    page = Page(tmp_path, opened=record)
    side = Path(page.post("play-on", round=0, count=31).json["file"])
    page.finish_round()
    Path("games/main.txt").write_text(format_record(record))
    alone, both = analyzed(run, "games/main.txt"), analyzed(run, "games")
    for name in "ann", "bob":
        assert both["players"][name] == alone["players"][name]
    own = [play for play in both["plays"] if play["source"] == side.name]
    assert len(own) == len(load_record(side).rounds[0].cards) - 31 and own[0]["player"] == "you"
    assert re.search(r"\n16 +\??\w\w ", run("analyze", side, "--agent", QUICK_JUDGE).stdout)
    Path("games/again.txt").write_text(format_record(record))
    assert analyzed(run, "games")["players"]["ann"]["all"]["margin_ci"] is None  # still one deal


def test_ways_back_and_commands_belong_to_the_tab(tmp_path):
    (folder := tmp_path / "elsewhere").mkdir()
    (folder / "beside.txt").write_text(format_record(random_record(3)))
    page = Page(folder, opened=random_record(2))
    first = page.post("play-on", round=0, count=5).json
    assert f"play --out {first['file']} --resume" in first["command"]
    assert (
        f"replay {folder / 'beside.txt'}" in page.open(file=folder / "beside.txt").json["command"]
    )
    second = page.post("play-on", round=0, count=7, left=first["file"]).json
    assert first["branch"]["game"] is second["branch"]["game"] is None

    other = Page(tmp_path)  # another server, which was not given that folder
    back = other.open(game=second["file"]).json["branch"]["position"]["file"]
    assert other.open(file=back).json["mode"] == "replay"
    other.open(game=other.file)
    other.finish_round()
    other.post("next")
    assert "turnover play" in other.open(file=other.file).json["command"]


def test_other_games_and_hidden_cards_are_described_in_words(tmp_path):
    page = Page(tmp_path, setup=Setup(piles=10, hand_cards=6, follow="hand"))
    assert page.get("games").json["games"][0]["setup"] == "hands of 6, only the hand follows suit"
    page.file.write_text(page.file.read_text().replace("AS", "KS"))
    assert "??" not in page.state["error"] and "may be hidden from you" in page.state["error"]
    for setup in SMALL:
        assert not re.search(r"\b(1 (face-up )?cards|of 0)", describe_rules(**asdict(setup)))
