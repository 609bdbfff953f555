import re
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from helpers import TINY, random_record
from turnover_env import card_name, format_record, load_record
from turnover_train import Config, train


def settle(page):
    expect(page.locator("body")).to_have_attribute("aria-busy", "false")
    return page


def shown(page, selector):
    return page.locator(selector).evaluate_all("cards => cards.map((c) => c.dataset.card)")


def my_cards(file):
    record = load_record(file)
    plays = zip(record.rounds[0].cards, record.positions[0], strict=False)
    return [card_name(card) for card, position in plays if position.mover == 0]


def test_a_whole_round_is_played_by_clicks_and_then_reviewed(serve, visit, tmp_path):
    page = settle(visit(serve("play", "quick", "--seed", 1, "--stake", 5, "--out", "g.txt")))
    expect(page.locator(".pile .card.back")).to_have_count(24)
    expect(page.locator("#far .hand .card.back")).to_have_count(2)
    expect(page.locator("#facts")).to_contain_text("Pot 10")
    clicked, refusals = [], 0
    while legal := shown(page, "#near button.legal"):
        if not refusals and page.locator("#near button.illegal").count():
            page.locator("#near button.illegal").first.click()
            expect(page.locator("#status")).to_contain_text("follow")
            refusals += 1
        settle(page).click(f'#near [data-card="{legal[-1]}"]')
        clicked.append(legal[-1])
        settle(page)
    assert refusals and my_cards(tmp_path / "g.txt") == clicked
    own, other = load_record(tmp_path / "g.txt").scores[-1]
    expect(page.locator("#status")).to_contain_text(
        f"{max(own, other)}\N{EN DASH}{min(own, other)}"
    )
    expect(page.locator("#near .score")).to_have_text(f"Score {own} of 100")
    page.click("#review")
    expect(page.locator("#chart .curve")).to_be_visible()
    page.click("#back")
    settle(page).click("#next")
    expect(page.locator("#facts")).to_contain_text("Round 2")


def test_keys_hints_reloads_double_clicks_and_a_second_tab(serve, visit, tmp_path):
    address, file = serve("play", "quick", "--seed", 2, "--out", "g.txt"), tmp_path / "g.txt"
    other, page = settle(visit(address)), settle(visit(address))
    page.keyboard.press("h")
    expect(page.locator("#status")).to_contain_text("expected margin")
    assert page.locator(".badge").count() == len(legal := shown(page, "#near button.legal"))
    page.keyboard.press("r")
    expect(page.locator("#rules")).to_be_visible()
    for key in ("Escape", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    settle(page)
    assert my_cards(file) == legal[:1]
    other.locator("#near button.legal").last.click()
    expect(other.locator("#status")).to_contain_text("another tab")
    assert my_cards(file) == legal[:1] and shown(other, ".pile .card") == shown(page, ".pile .card")
    page.locator("#near button.legal").first.dblclick()
    before = shown(settle(page), ".card")
    assert len(my_cards(file)) == 2
    page.reload()
    assert shown(settle(page), ".card") == before


@pytest.mark.parametrize("width", [340, 1280])
def test_a_replay_is_stepped_through_and_played_on(serve, visit, tmp_path, width):
    record = replace(random_record(4, target=20), players=("<img src=x> " + "long" * 30, "bob"))
    (tmp_path / "g.txt").write_text(format_record(record))
    page = settle(visit(serve("replay", "g.txt", "--agent", "quick"), width))
    expect(page.locator("#mistakes button").first).to_be_visible()
    assert page.locator("#chart .mistake").count() == page.locator("#mistakes button").count()
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    expect(page.locator("#near .player-info")).to_contain_text("<img src=x>")
    page.locator("#mistakes button").first.click()
    expect(page.locator("#status")).to_contain_text("was better by")
    expect(page.locator(".badge", has_text="played")).to_be_visible()
    page.select_option("#round", index=1)
    settle(page).select_option("#seat", index=1)
    settle(page).check("#reveal")
    expect(page.locator(".card.back")).to_have_count(0)
    for _ in range(3):
        page.click("#following")
    page.reload()
    assert shown(settle(page), "#trick .card") == [card_name(record.rounds[1].cards[2])]
    page.click("#play-on")
    expect(page.locator("#near button.legal").first).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    (branch,) = map(load_record, (tmp_path / "games").iterdir())
    assert branch.cut(1, 3).rounds == record.cut(1, 3).rounds


def test_the_dashboard_opens_on_the_overview(serve, browser, tmp_path):
    train(Config(**TINY | {"eval_every": 256, "eval_deals": 5}), tmp_path / "runs/one")
    page = browser.new_page()
    page.goto(serve("dashboard").split("#")[0])
    for title in ("Margin v greedy", "Elo above the first weights", "PPO health", "Speed"):
        expect(page.get_by_text(re.compile(title)).first).to_be_visible()
    page.close()
