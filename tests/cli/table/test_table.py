"""The page's server, through its requests. tests/browser has the page itself."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import reference
from helpers import QUICK_JUDGE, SIX, random_record, wait_until
from table_page import Page
from turnover_agents import analyze, load_agent
from turnover_agents.analysis.review import review
from turnover_cli.table import background, server
from turnover_cli.table.wording import display_names, result_text
from turnover_env import Setup, card_name, format_record, load_record, parse_card
from turnover_env.cards import card_label

pytestmark = pytest.mark.usefixtures("run")  # an empty working directory, without saved games


def cards_in(response):
    """The cards that a response names, as AS or as A♠."""
    text = str(response.json).translate(str.maketrans("♣♦♥♠", "CDHS")).replace("10", "T")
    return set(re.findall(r"\b[2-9TJQKA][CDHS]\b", text))


def test_no_hidden_card_is_sent_before_the_round_ends(tmp_path):
    page = Page(tmp_path, QUICK_JUDGE)
    answers = []
    while legal := page.state["frame"]["legal"]:
        record = load_record(page.file)
        plain = reference.Round(record.rounds[0].deck, record.dealer)
        for card in record.rounds[0].cards:
            plain.play(card)
        hidden = set(map(card_name, plain.hands[1] + plain.face_down(0) + plain.face_down(1)))
        answers += [
            page.open(),
            page.get("hint"),
            page.open(file=page.file),
            page.post("next"),
        ]
        answers += [
            page.get(name, file=str(page.file), round=0, seat=1, reveal="true")
            for name in ("frames", "opinions")
        ]
        answers += [page.get(name) for name in ("chances", "summary", "games")]
        answers += [page.post("play-on", file=str(page.file), round=0, count=0, seat=1)]
        assert not hidden & set().union(*map(cards_in, answers))
        # Nor does a refusal tell a card in the other hand from one that lies face down.
        assert (
            len({page.post("play", card=card).json["error"].split(":")[1] for card in hidden}) <= 1
        )
        assert legal == list(map(card_name, plain.legal()))
        answers = [page.post("play", card=legal[-1])]
    assert "??" not in page.open().text


def test_a_review_leaves_out_the_round_in_progress(tmp_path):
    page = Page(tmp_path)
    page.finish_round()
    page.post("next")
    assert page.open(file=page.file).json["rounds"] == 1
    assert page.get("frames", round=1, seat=0, reveal="true").status_code == 422
    assert page.open(game=page.file).json["frame"]["round"] == 1


def test_a_match_for_a_stake_is_played_and_saved(tmp_path):
    page = Page(tmp_path, target=35, stake=5)
    while page.finish_round() or not page.state["frame"]["game_over"]:
        page.post("next")
    record, sides = load_record(page.file), page.state["frame"]["sides"]
    assert record.is_over and tuple(side["score"] for side in sides) == record.scores[-1]
    ahead = np.sign(np.diff(record.scores, axis=0) @ [1, -1]).sum()
    assert ahead and [side["winnings"] for side in sides] == [5 * ahead, -5 * ahead]
    assert page.post("next").status_code == 422
    assert page.post("new", stake=5).json["stake"] == 5 and load_record(page.file) == record


def test_a_hint_is_the_agents_policy_from_the_persons_seat(tmp_path):
    page = Page(tmp_path, "quick", judge="quick")
    record, hint = load_record(page.file), page.get("hint").json
    seen = record.game_at(0, len(record.rounds[0].cards)).observe(0)[None]
    found = analyze(seen, "quick")
    assert f"quick-2 would play {card_label(int(found.policy.argmax()))}" in hint["notes"][-1]
    best = np.argsort(np.nan_to_num(found.losses["margin"][0], nan=99), kind="stable")[:3]
    assert [found.margin[0, parse_card(o["card"])] for o in hint["options"]] == [
        *found.margin[0, best]
    ]
    assert f"{abs(found.margin[0, best[0]]):.1f} tricks" in hint["options"][0]["text"]


@pytest.mark.parametrize("episode", ["match", "round"])
def test_the_chances_are_those_of_the_hints_best_card(tmp_path, episode):
    page = Page(tmp_path, episode=episode, target=1)
    found, best = page.get("chances").json, page.get("hint").json["options"][0]["text"]
    assert [each["what"] for each in found["chances"]] == ["round", "match"][
        : 1 + (episode == "match")
    ]
    assert found["result"] in best and all(each["text"] in best for each in found["chances"])


def test_without_an_outcome_head_there_is_only_the_expected_margin(tmp_path):
    found = Page(tmp_path, judge="search,network=quick-1,budget=2", stake=1).get("chances").json
    assert found["chances"] == [] and abs(found["margin"]) <= 14


def test_a_summary_counts_only_the_humans_own_plays(tmp_path):
    page = Page(tmp_path, QUICK_JUDGE, opened=random_record(2, episode="round"))
    state = page.post("play-on", round=0, count=20).json
    file, seat = state["file"], state["frame"]["seat"]
    page.finish_round()
    while "progress" in (summary := page.get("summary").json):
        pass
    record = load_record(file)
    plays = list(enumerate(review(load_agent(QUICK_JUDGE), record, 0)))[20:]
    own = {count: play for count, play in plays if play.seat == seat and not play.is_forced}
    average = np.mean([play.loss for play in own.values()])
    assert f"lost {average:.2f} tricks per choice on average, in {len(own)} " in summary["text"]
    worst = sorted((n for n in own if own[n].is_mistake), key=lambda n: -own[n].loss)[:3]
    assert worst and [play["count"] for play in summary["plays"]] == worst


def test_background_work_reports_progress_and_is_dropped_when_nobody_waits(monkeypatch):
    jobs, go_on, steps = background.Background(), threading.Event(), []

    def work(report):
        report(0.5)
        go_on.wait()
        report(0.9)
        steps.append("finished")
        return "result"

    while jobs.poll("slow", work) != (None, 0.5):
        pass
    with monkeypatch.context() as patch:
        patch.setattr(background, "_PATIENCE", -1)
        go_on.set()
        while jobs.poll("slow", work) != (None, 0):
            pass
    assert steps == []
    assert jobs.result("slow", work) == jobs.result("slow", work) == "result"
    assert steps == ["finished"]
    with pytest.raises(ZeroDivisionError):
        jobs.result("broken", lambda report: 1 / 0)


def test_saved_games_are_listed_and_only_those_can_be_opened(tmp_path):
    folder, mine = tmp_path / "mine", replace(random_record(3, 60), players=("expert", "You"))
    folder.mkdir()
    files = {
        "mine/old.txt": mine,
        "mine/empty.txt": mine.cut(0, 0),
        "mine/code.txt": replace(mine, players=("this:s", "you")),
        "elsewhere.txt": mine,
    }
    for name, record in files.items():
        (tmp_path / name).write_text(format_record(record))
    (folder / "damaged.txt").write_text(format_record(mine).replace("AS", "KS"))
    page, old = Page(folder), str(folder / "old.txt")
    rows = {row["file"]: row for row in page.get("games").json["games"]}
    assert set(rows) == {
        str(folder / name) for name in ("game.txt", "old.txt", "code.txt", "damaged.txt")
    }
    assert not cards_in(page.get("games"))
    assert (rows[old]["players"], rows[old]["scores"]) == (
        ["You", "expert"],
        [*mine.scores[1][::-1]],
    )
    refusals = {
        "code.txt": "imports nothing",
        "damaged.txt": "damaged.txt: line ",
        "../elsewhere.txt": "no saved game",
    }
    for name, message in refusals.items():
        answer = page.open(game=folder / name)
        assert message in answer.json["error"] and not cards_in(answer)
    assert page.open(file=old).json["rounds"] == 1
    state = page.open(game=old).json
    assert (state["agent"], state["frame"]["seat"], state["frame"]["round"]) == ("expert", 1, 1)


@pytest.mark.parametrize(
    "choices",
    [
        {"opponent": "this:s"},
        {"opponent": []},
        {"target": 0},
        {"stake": "5"},
        {"stake": 0},
        {"setup": 3},
        {"setup": {"piles": 1}},
        {"opponent": "search", "setup": {"trump": "hearts"}},
    ],
)
def test_a_new_game_with_bad_choices_is_refused(choices, tmp_path):
    page = Page(tmp_path)
    before = page.state
    assert page.post("new", **choices).status_code == 422
    assert page.state == before and list(tmp_path.iterdir()) == [page.file]


def test_a_side_game_does_not_deal_the_main_games_decks(tmp_path):
    page = Page(tmp_path, opened=replace(random_record(1), seed=1))
    assert load_record(page.post("play-on", round=0, count=9, seat=0).json["file"]).seed is None


@pytest.mark.parametrize(
    ("players", "names"),
    [
        (("you", "quick"), ["You", "quick"]),
        (("quick", "quick"), ["quick (seat 0)", "quick (seat 1)"]),
        (("search,network=quick,budget=16", "you"), ["search,netw…,budget=16", "You"]),
        (
            ("runs/sweep/rate=0.01/agent.safetensors", "runs/sweep/rate=0.03/agent.safetensors"),
            ["…p/rate=0.01/agent.saf…", "…p/rate=0.03/agent.saf…"],
        ),
    ],
)
def test_the_two_names_are_short_and_differ(players, names):
    assert display_names(players) == names


def test_a_result_explains_the_money_and_a_tie_at_the_target():
    records = (random_record(seed, setup=Setup(**SIX), target=3, stake=2.5) for seed in range(99))
    record = next(record for record in records if (3, 3) in record.scores)
    own, other = record.scores[-1]
    names = ["You", "bob"] if own > other else ["bob", "You"]
    assert result_text(record, 1, names).endswith(
        "3 points. A match cannot end in a tie, so it goes on."
    )
    assert re.fullmatch(
        r"You win the round, 2.[01]\. You take the pot of 5\. "
        r"You win the match, 5.[34]\. You gain 2\.5 in all\.",
        result_text(record, 2, names),
    )
    assert result_text(record, 2, names[::-1]).endswith("You pay 2.5 in all.")


def test_of_many_equal_requests_one_is_played(tmp_path):
    page = Page(tmp_path)
    body = {**page.shown(), "card": page.state["frame"]["legal"][0]}
    with ThreadPoolExecutor(8) as pool:
        answers = pool.map(lambda _: page.app.test_client().post("/api/play", json=body), range(8))
    assert sorted(answer.status_code for answer in answers) == [200] + [409] * 7
    assert len(load_record(page.file).rounds[0].cards) == page.state["frame"]["count"]


@pytest.mark.parametrize(
    ("request_", "status"),
    [
        ({"headers": {"Host": "table.example"}}, 403),
        ({"headers": {"Host": "localhost.table.example"}}, 403),
        ({"headers": {"Origin": "http://table.example"}}, 403),
        ({"headers": {"Origin": "http://localhost:81"}}, 403),
        ({"headers": {"Origin": "null"}}, 403),
        ({"headers": {"Sec-Fetch-Site": "cross-site"}}, 403),
        ({"content_type": "text/plain"}, 415),
        ({"json": []}, 400),
        ({"json": {"card": "AS"}}, 422),
        ({"json": {"game": "game.txt", "card": "AS"}}, 409),
        ({"json": {"card": "A" * 5000}}, 413),
    ],
)
def test_a_refused_request_changes_nothing(request_, status, tmp_path):
    page = Page(tmp_path)
    before = page.state
    body = {**page.shown(), "card": before["frame"]["legal"][0]}
    assert page.client.post("/api/play", **{"json": body, **request_}).status_code == status
    assert page.state == before
    if status == 403:
        assert page.client.get("/api/games", **request_).status_code == 403


@pytest.mark.parametrize("card", [None, 7, "", "ZZ", ["AS"]])
def test_what_is_no_card_is_refused(card, tmp_path):
    assert "not a card" in Page(tmp_path).post("play", card=card).json["error"]


def test_a_move_is_not_made_once_the_file_has_changed(tmp_path):
    page = Page(tmp_path)
    body = {**page.shown(), "card": page.state["frame"]["legal"][0]}
    other = format_record(replace(random_record(1, 8), players=("you", "greedy")))
    for text in "another program's work", other:
        page.file.write_text(text)
        assert page.client.post("/api/play", json=body).status_code == 409
        assert (
            "line 1" in page.state["error"] if text != other else page.state["frame"]["count"] >= 8
        )
    assert load_record(page.file).cut(0, 8).rounds == random_record(1, 8).rounds


@pytest.mark.parametrize("name", [None, 3, [], "", "a\0.txt", "x" * 3000, "../opened.txt", "."])
def test_what_is_no_saved_game_cannot_be_opened(name, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "opened.txt").write_text(format_record(random_record(0)))
    answer = Page(tmp_path / "mine").client.post("/api/open", json={"file": name})
    assert answer.json["error"].startswith("There is no saved game")


def test_one_agent_plays_each_tabs_game_by_its_own_rules(tmp_path):
    page = Page(tmp_path)
    games = [page.post("new", setup={"trump": trump}).json["file"] for trump in ("none", "spades")]
    for _ in range(13):
        for game in games:
            page.post("play", card=page.open(game=game).json["frame"]["legal"][0])
    for game, trump in zip(games, (None, reference.SPADES), strict=True):
        record = load_record(game)
        plain = reference.Round(record.rounds[0].deck, record.dealer, trump=record.setup.trump)
        for card in record.rounds[0].cards:
            assert plain.mover == 0 or card == reference.greedy(plain.legal(), plain.led, trump)
            plain.play(card)


def test_a_draw_is_nobodys():
    records = (random_record(seed, episode="round") for seed in range(99))
    record = next(record for record in records if record.scores[-1] == (13, 13))
    assert result_text(record, 0, ["quick", "bob"]) == "The round is drawn, 13\N{EN DASH}13."


def test_it_listens_on_loopback_and_names_a_busy_port():
    with server.listen(0) as first:
        host, port = first.getsockname()
        assert host == "127.0.0.1"
        with pytest.raises(ValueError, match=f"cannot listen on port {port}"):
            server.listen(port)


def test_a_replay_shows_either_seat_or_all_and_plays_on(tmp_path):
    record = random_record(2, target=20)
    page, deck = Page(tmp_path, QUICK_JUDGE, opened=record), record.rounds[1].deck
    for seat in (0, 1):
        frames = page.get("frames", round=1, seat=seat).json["frames"]
        own = deck[48 + (seat == frames[0]["dealer"]) :: 2]
        assert len(frames) == len(record.rounds[1].cards) + 1
        assert set(frames[0]["sides"][seat]["hand"]) == set(map(card_name, own))
        assert frames[0]["sides"][1 - seat]["hand"] == ["??", "??"]
    assert "??" not in page.get("frames", round=1, seat=0, reveal="true").text
    wait_until(lambda: "opinions" in page.get("opinions", round=1).json)
    assert len(page.get("opinions", round=1).json["opinions"]) == len(frames) - 1
    count = next(n for n in range(9, 20) if frames[n]["mover"] == 1)
    state = page.post("play-on", round=1, count=count, seat=0).json
    branch = load_record(state["file"])
    assert replace(branch.cut(1, count), notes=()) == record.cut(1, count).taken_over(
        (QUICK_JUDGE, "you")
    )
    assert (state["frame"]["seat"], state["frame"]["count"]) == (1, count)
    assert page.open(file=state["branch"]["position"]["file"]).json["mode"] == "replay"
