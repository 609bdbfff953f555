"""Small screens, and accessibility."""

import sys
from dataclasses import replace
from pathlib import Path

import pytest
from playwright.sync_api import expect

from browser.pages import has, my_game, press
from helpers import random_record
from turnover_env import Setup

AXE = Path(sys.prefix, "node_modules/axe-core/axe.min.js")  # `make test-browser` installs it
FAULTS = """() => {
  const all = (selector) => [...document.querySelectorAll(selector)].filter((e) => e.offsetParent);
  const box = (element) => element.getBoundingClientRect();
  const stepper = document.querySelector(".stepper");
  const fold = stepper.checkVisibility() ? box(stepper).top : innerHeight;
  const faults = {
    "too wide": [document.documentElement].filter((e) => e.scrollWidth > innerWidth),
    "out of view": all(".card").filter((e) => box(e).top < 0 || box(e).bottom > fold),
    "too small": all("button:not(.card), select").filter((e) => box(e).height < 44),
    "cut": all(".who strong, #place-name").filter(
      (e) => e.scrollWidth > e.clientWidth + 1 || e.scrollHeight > e.clientHeight + 1),
    "small print": all(".badge, .dealer").filter(
      (e) => parseFloat(getComputedStyle(e).fontSize) < 12 || e.scrollWidth > e.clientWidth + 1),
    "broken": all(".unbroken").filter((e) => e.getClientRects().length > 1),
  };
  return Object.entries(faults).flatMap(
    ([name, found]) => found.map((e) => `${name}: ${e.outerHTML.slice(0, 80)}`));
}"""


@pytest.mark.parametrize(
    ("browser", "size"),
    [("chromium", (340, 844)), ("chromium", (390, 844)), ("chromium", (844, 390)),
     ("firefox", (844, 390))],
    indirect=["browser"], ids=str,
)  # fmt: skip
def test_on_a_phone_everything_fits_and_can_be_tapped(serve, visit, size):
    names = [f"runs/sweep/rate={rate}/agent.safetensors" for rate in (0.01, 0.03)]
    record = replace(random_record(4, target=10, stake=5), players=tuple(names))
    page = visit(serve(record, replay=True), size)
    has(page, "#near .who", "rate=0.01")
    has(page, "#far .who", "rate=0.03")
    page.locator("#mistakes button").last.click()
    assert page.evaluate(FAULTS) == []
    expect(press(page, "#last").locator("#status .unbroken")).to_have_count(2)
    assert page.evaluate(FAULTS) == []
    press(press(page, "#first"), "#play-on")
    has(press(page, "#hint"), "#status", "best")
    assert page.evaluate(FAULTS) == []


@pytest.mark.parametrize("size", [(390, 844), (844, 390), (1280, 900)], ids=str)
def test_the_largest_row_and_the_largest_hand_fit(serve, visit, size):
    for layout in Setup(piles=13, hand_cards=0), Setup(piles=7, hand_cards=12):
        page = visit(serve(my_game(agent="greedy", setup=layout), "greedy"), size)
        assert [f for f in page.evaluate(FAULTS) if size[0] < 1000 or "too small" not in f] == []


def test_axe_finds_no_fault_in_any_view(serve, visit):
    page = visit(serve(my_game(60, stake=5)))
    page.evaluate(AXE.read_text("utf-8"))

    def check(view, ready):
        page.locator(ready).first.wait_for()
        page.evaluate("Promise.allSettled(document.getAnimations().map((each) => each.finished))")
        violations = page.evaluate("axe.run()")["violations"]
        found = [(view, rule["id"], node["html"]) for rule in violations for node in rule["nodes"]]
        assert found == []

    press(page, "#hint")
    check("game", ".options")
    for button, ready in (
        ("#show-games", "#game-list button"),
        ("#new", "#deal"),
        ("#show-rules", "#rules"),
    ):
        press(page, button)
        check(button, ready)
        page.keyboard.press("Escape")
    press(page, "#review")
    check("replay", "#mistakes button")
