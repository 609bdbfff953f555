"""What the tests of the card table share."""

from dataclasses import replace

import pytest
from playwright.sync_api import expect

from helpers import QUICK_JUDGE, random_record
from turnover_env import card_name, load_record

in_both_browsers = pytest.mark.parametrize("browser", ["chromium", "firefox"], indirect=True)


def my_game(cards=0, agent=QUICK_JUDGE, **terms):
    """A game of random cards in which the human has seat 0."""
    return replace(random_record(4, cards, **terms), players=("you", agent))


def settle(page):
    page.locator("body[aria-busy=false]").wait_for(timeout=60_000)
    return page


def press(page, selector):
    page.locator(selector).first.click()
    return settle(page)


def has(page, selector, text):
    expect(page.locator(selector)).to_contain_text(text)


def shown(page, selector):
    return page.locator(selector).evaluate_all("cards => cards.map((c) => c.dataset.card)")


def my_cards(file):
    record = load_record(file)
    plays = zip(record.rounds[0].cards, record.positions[0], strict=False)
    return [card_name(card) for card, position in plays if position.mover == 0]
