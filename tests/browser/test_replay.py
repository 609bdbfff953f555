"""Stepping through a record."""

import re
import threading
from contextlib import nullcontext
from dataclasses import replace

from playwright.sync_api import expect

from browser.pages import has, in_both_browsers, press, settle, shown
from helpers import random_record
from turnover_agents.analysis import review
from turnover_env import card_name, load_record


@in_both_browsers
def test_a_replay_is_stepped_through_and_keeps_its_position(serve, visit):
    record = replace(random_record(4, target=20), players=("<img src=x>", "<img src=x>"))
    page = visit(serve(record, replay=True))
    has(page, "#place", "g.txt")
    has(page, "#near .player-info", "<img src=x> (seat 0)")
    has(page, "#far .player-info", "<img src=x> (seat 1)")
    has(press(page, "#mistakes button"), "#status", "was better by")
    assert page.locator("#chart .mistake").count() == page.locator("#mistakes button").count()
    expect(page.locator(".badge", has_text="played")).to_be_visible()
    mistake = page.inner_text("#status")
    page.select_option("#round", index=1)
    page.select_option("#seat", index=1)
    page.check("#reveal")
    for _ in range(3):
        page.click("#following")
    page.reload()
    assert shown(settle(page), "#trick .card") == [card_name(record.rounds[1].cards[2])]
    expect(page.locator(".card.back")).to_have_count(0)
    has(page, "#near .player-info", "(seat 1)")
    page.evaluate("history.back()")
    has(page, "#status", mistake)


def test_the_controls_work_while_a_round_is_judged(serve, visit, monkeypatch):
    go_on, real = threading.Event(), review.review

    def slow_review(agent, record, index, progress):
        progress(len(record.rounds[index].cards) // 2)
        go_on.wait(60)
        return real(agent, record, index)

    monkeypatch.setattr(review, "review", slow_review)
    record = random_record(4, target=20)
    page = visit(serve(record, replay=True))
    expect(page.locator("#judging progress")).to_have_attribute("value", "0.5")
    # All at once, so that each input arrives before the one before it has been answered.
    page.evaluate("""() => {
      const round = document.getElementById("round");
      round.value = 1;
      round.dispatchEvent(new Event("change"));
      for (const id of ["reveal", "following", "following", "following"]) {
        document.getElementById(id).click();
      }
    }""")
    assert shown(settle(page), "#trick .card") == [card_name(record.rounds[1].cards[2])]
    expect(page.locator(".card.back")).to_have_count(0)
    go_on.set()
    expect(page.locator("#chart .curve")).to_be_visible()
    expect(page.locator("#judging progress")).to_have_count(0)


def test_a_takeover_is_marked_and_earlier_cards_stay_with_the_agents(serve, visit, tmp_path):
    record = replace(random_record(4, episode="round"), players=("ann", "bob"))
    count = next(
        n for n in range(len(record.rounds[0].cards) - 6, 0, -1) if not record.positions[0][n].mover
    )
    page = press(visit(f"{serve(record, replay=True)}#count={count}"), "#play-on")
    while page.locator("#near button.legal").count():
        press(page, "#near button.legal")
    has(press(page, "#review"), "#near .player-info", "ann")
    has(page, "#mistakes", "ann played")
    has(press(page, "#takeovers button"), "#status", "You took over from ann.")
    has(page, "#near .player-info", "You")
    (side_game,) = map(load_record, (tmp_path / "games").iterdir())
    assert side_game.takeovers == ((0, count, ("ann", "bob")),)


def test_playing_on_from_the_end_of_a_round_has_no_summary(serve, visit):
    page = visit(serve(random_record(4), replay=True))
    press(press(page, "#last"), "#play-on")
    has(page, "#place", "Side game from g.txt, the end of round 1")
    expect(page.locator("#next")).to_be_visible()
    assert page.text_content("#advice") == ""


def test_the_step_buttons_cross_from_round_to_round(serve, visit):
    page = press(visit(serve(random_record(4), replay=True)), "#last")
    end = page.inner_text("#status")
    has(press(page, "#following"), "#facts", "Round 2")
    has(page, "#status", "leads first")
    has(press(page, "#previous"), "#status", end)


def test_the_worst_play_comes_first_and_both_cards_are_shown(serve, visit):
    leads = secrets = 0
    page = visit(serve(random_record(4), replay=True))
    for index in range(4):
        with page.expect_response("**/api/opinions*") if index else nullcontext():
            page.select_option("#round", index=index)
        expect(settle(page).locator("#judgement")).to_be_visible()
        buttons = page.locator("#mistakes button")
        found = (re.search(r"better by ([\d.]+) tricks", t) for t in buttons.all_inner_texts())
        losses = [float(each[1]) for each in found if each]
        assert len(losses) > 1 and losses == sorted(losses, reverse=True)
        for button in buttons.all():
            button.click()
            assert sorted(page.locator(".badge").all_inner_texts()) == ["better", "played"]
            count = int(page.input_value("#position"))
            is_lead = count % 2 == 0
            assert page.locator("#trick .card").count() == (min(count, 2) if is_lead else 1)
            leads, secrets = leads + is_lead, secrets + page.locator("#far .hand .badge").count()
    assert leads and secrets


def test_after_the_review_stepping_shows_every_card_and_who_took_each_trick(serve, visit):
    record = random_record(4, episode="round")
    page, cards = visit(serve(record, replay=True)), record.rounds[0].cards
    expect(page.locator("#judgement")).to_be_visible()
    marked_leads = 0
    for count in range(1, len(cards) + 1):
        page.keyboard.press("ArrowRight")
        trick = cards[count - 2 + count % 2 : count]
        assert shown(page, "#trick .card") == list(map(card_name, trick))
        if count % 2 == 0 and count < len(cards):
            status = page.inner_text("#status")
            assert f"takes trick {count // 2}." in status
            marked_leads += "was better by" in status
    assert marked_leads


def test_the_worst_plays_of_the_match_lead_to_their_rounds(serve, visit):
    page = visit(serve(random_record(4, target=20), replay=True))
    page.select_option("#scope", "match")
    has(page, "#mistakes", "Round 2. Trick")
    for text in page.locator("#mistakes button").all_inner_texts():
        page.locator("#mistakes button", has_text=text).click()
        has(page, "#status", text.split(". ", 1)[1])
        has(page, "#facts", text.split(".")[0])
        assert sorted(page.locator(".badge").all_inner_texts()) == ["better", "played"]


def test_playing_on_from_the_far_players_mistake_takes_that_seat(serve, visit):
    page = visit(serve(replace(random_record(4), players=("ann", "bob")), replay=True))
    press(page, "#mistakes button:has-text('bob played')")
    (better,) = shown(page, "#far .card:has(.badge.best)")
    assert better in shown(press(page, "#play-on"), "#near button.legal")
    expect(page.locator("#back")).to_be_hidden()
