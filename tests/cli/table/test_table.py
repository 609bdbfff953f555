"""The page's server, through its requests. tests/browser has the page itself."""

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import reference
from helpers import random_record
from turnover_agents import load_agent
from turnover_cli.table import server
from turnover_cli.table.human_game import HumanGame, Opponent
from turnover_cli.table.page_state import PageState
from turnover_env import card_name, load_record


class Page:
    def __init__(self, folder, agent="expert", opened=None, **terms):
        opponent, self.file = Opponent(agent, 0), folder / "game.txt"
        game = (
            None if opened else HumanGame(random_record(1, 0, **terms), 0, opponent, self.file, 1)
        )
        self.app = server.make_app(PageState(opponent, folder, game=game, opened=opened))
        self.client = self.app.test_client()

    @property
    def state(self):
        return self.client.get("/api/state").json

    def get(self, name, **query):
        return self.client.get(f"/api/{name}", query_string=self._with_version(query))

    def post(self, action, **body):
        return self.client.post(f"/api/{action}", json=self._with_version(body))

    def finish_round(self):
        while legal := self.state["frame"]["legal"]:
            self.post("play", card=legal[0])

    def _with_version(self, values):
        return {"version": self.state["version"], **values}


def cards_in(response):
    return set(re.findall(r"\b[2-9TJQKA][CDHS]\b", response.text))


def test_no_hidden_card_is_sent_before_the_round_ends(tmp_path):
    page = Page(tmp_path, "quick")
    answers = []
    while legal := page.state["frame"]["legal"]:
        record = load_record(page.file)
        plain = reference.Round(record.rounds[0].deck, record.dealer)
        for card in record.rounds[0].cards:
            plain.play(card)
        hidden = set(map(card_name, plain.hands[1] + plain.face_down(0) + plain.face_down(1)))
        answers += [page.get("state"), page.get("hint"), page.post("review"), page.post("next")]
        answers += [
            page.get(name, round=0, seat=1, reveal="true") for name in ("frames", "opinions")
        ]
        answers += [page.post("play-on", round=0, count=0, seat=1)]
        assert not hidden & set().union(*map(cards_in, answers))
        # Nor does a refusal tell a card in the other hand from one that lies face down.
        assert (
            len({page.post("play", card=card).json["error"].split(":")[1] for card in hidden}) <= 1
        )
        assert legal == list(map(card_name, plain.legal()))
        answers = [page.post("play", card=legal[-1])]
    assert "??" not in page.get("state").text


def test_a_review_leaves_out_the_round_in_progress(tmp_path):
    page = Page(tmp_path)
    page.finish_round()
    page.post("next")
    assert page.post("review").json["rounds"] == 1
    assert page.get("frames", round=1, seat=0, reveal="true").status_code == 422
    assert page.post("back").json["frame"]["round"] == 1


def test_a_match_for_a_stake_is_played_and_saved(tmp_path):
    page = Page(tmp_path, target=35, stake=5)
    while page.finish_round() or not page.state["frame"]["game_over"]:
        page.post("next")
    record, sides = load_record(page.file), page.state["frame"]["sides"]
    assert record.is_over and tuple(side["score"] for side in sides) == record.scores[-1]
    ahead = np.sign(np.diff(record.scores, axis=0) @ [1, -1]).sum()
    assert ahead and [side["winnings"] for side in sides] == [5 * ahead, -5 * ahead]
    assert page.post("next").status_code == 422
    assert page.post("new").json["stake"] == 5 and load_record(page.file) == record


def test_a_hint_is_the_agents_policy_from_the_persons_seat(tmp_path):
    page = Page(tmp_path, "quick")
    record, hint = load_record(page.file), page.get("hint").json
    seen = record.game_at(0, len(record.rounds[0].cards)).observe(0)[None]
    assert hint["margin"] == pytest.approx(load_agent("quick").expected_margin(seen)[0])
    assert {each["card"] for each in hint["cards"]} == set(page.state["frame"]["legal"])
    assert sum(each["probability"] for each in hint["cards"]) == pytest.approx(1)


def test_of_many_equal_requests_one_is_played(tmp_path):
    page = Page(tmp_path)
    body = {"version": page.state["version"], "card": page.state["frame"]["legal"][0]}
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
        ({"json": {"card": "AS"}}, 409),
        ({"json": {"card": "A" * 5000}}, 413),
    ],
)
def test_a_refused_request_changes_nothing(request_, status, tmp_path):
    page = Page(tmp_path)
    before = page.state
    body = {"version": before["version"], "card": before["frame"]["legal"][0]}
    assert page.client.post("/api/play", **{"json": body, **request_}).status_code == status
    assert page.state == before
    if status == 403:
        assert page.client.get("/api/state", **request_).status_code == 403


@pytest.mark.parametrize("card", [None, 7, "", "ZZ", ["AS"]])
def test_what_is_no_card_is_refused(card, tmp_path):
    assert "not a card" in Page(tmp_path).post("play", card=card).json["error"]


def test_a_move_that_cannot_be_saved_is_not_made(tmp_path):
    page = Page(tmp_path)
    before = page.state
    page.file.write_text("another program's work")
    assert "changed" in page.post("play", card=before["frame"]["legal"][0]).json["error"]
    assert (page.state, page.file.read_text()) == (before, "another program's work")


def test_it_listens_on_loopback_and_names_a_busy_port():
    with server.listen(0) as first:
        host, port = first.getsockname()
        assert host == "127.0.0.1"
        with pytest.raises(ValueError, match=f"cannot listen on port {port}"):
            server.listen(port)


def test_a_replay_shows_either_seat_or_all_and_plays_on(tmp_path):
    record = random_record(2, target=20)
    page, deck = Page(tmp_path, opened=record), record.rounds[1].deck
    for seat in (0, 1):
        frames = page.get("frames", round=1, seat=seat).json["frames"]
        own = deck[48 + (seat == frames[0]["dealer"]) :: 2]
        assert len(frames) == len(record.rounds[1].cards) + 1
        assert set(frames[0]["sides"][seat]["hand"]) == set(map(card_name, own))
        assert frames[0]["sides"][1 - seat]["hand"] == ["??", "??"]
    assert "??" not in page.get("frames", round=1, seat=0, reveal="true").text
    assert len(page.get("opinions", round=1).json["opinions"]) == len(frames) - 1
    state = page.post("play-on", round=1, count=9, seat=1).json
    branch = load_record(state["file"])
    assert branch.cut(1, 9) == replace(record.cut(1, 9), players=("expert", "you"))
    assert state["frame"]["mover"] == 1 and page.post("reopen").json["mode"] == "replay"
