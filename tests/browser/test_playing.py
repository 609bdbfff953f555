"""Playing a game, with the coach's help."""

import threading

from playwright.sync_api import expect

from browser.pages import has, in_both_browsers, my_cards, my_game, press, settle, shown
from helpers import SIX, random_record
from turnover_cli.table.coach import Coach
from turnover_cli.table.opponents import Opponent
from turnover_cli.table.page_state import PageState
from turnover_env import InputError, Setup, load_record, rules


@in_both_browsers
def test_a_round_is_played_by_clicks_summed_up_and_reviewed(serve, visit, tmp_path):
    page = visit(serve(my_game(28, stake=5)))
    clicked, refusals = my_cards(tmp_path / "g.txt"), 0
    has(page, "#facts", "Pot 10")
    while legal := shown(page, "#near button.legal"):
        if not refusals and page.locator("#near button.illegal").count():
            has(press(page, "#near button.illegal"), "#status", "must follow suit")
            refusals += 1
        press(page, f'#near [data-card="{legal[-1]}"]')
        clicked.append(legal[-1])
    assert refusals and my_cards(tmp_path / "g.txt") == clicked
    own, other = load_record(tmp_path / "g.txt").scores[-1]
    has(page, "#status", f"the round, {own}\N{EN DASH}{other}.")
    has(page, "#status", "the pot of 10")
    has(page, "#near .score", f"Score {own} of 100")
    has(page, "#advice", "tricks per choice on average")
    costliest = page.locator("#advice button").first.inner_text()
    has(press(page, "#advice button"), "#status", costliest)
    expect(page.locator("#chart .curve")).to_be_visible()
    has(press(press(page, "#back"), "#next"), "#facts", "Round 2")


@in_both_browsers
def test_keys_hints_reloads_and_a_second_tab(serve, visit, tmp_path):
    address, file = serve(my_game()), tmp_path / "g.txt"
    other, page = visit(address), visit(address)
    expect(page.locator(".pile .card.back")).to_have_count(24)
    has(page, "#chances", "Expected result")
    page.keyboard.press("h")
    has(page, "#status", "is best.")
    legal = shown(page, "#near button.legal")
    assert (
        page.locator(".badge").count() == page.locator(".options li").count() == min(3, len(legal))
    )
    page.keyboard.press("r")
    has(page, "#rules[open]", "A trick is one card from each player")
    for key in ("Escape", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    settle(page)
    assert my_cards(file) == legal[:1]
    has(press(other, "#near button.legal"), "#status", "another tab")
    assert my_cards(file) == legal[:1] and shown(other, ".pile .card") == shown(page, ".pile .card")
    before = shown(page, ".card")
    page.reload()
    assert shown(settle(page), ".card") == before


def test_a_click_on_a_card_that_is_not_yours_is_answered(serve, visit):
    page = visit(serve(my_game()))
    answers = {
        "#near .under": "Nobody knows a face-down card",
        "#far .hand .card": "secret hand",
        "#far .pile [data-card]": "your opponent's card",
    }
    for selector, answer in answers.items():
        page.locator(selector).first.click(position={"x": 20, "y": 5})
        has(page, "#status", answer)


def test_the_chances_are_the_judges(serve, visit):
    page = visit(serve(my_game()))
    has(page, "#chances", "Chance to win the match")
    with page.expect_response("**/api/chances*") as asked:
        page.reload()
    for each in asked.value.json()["chances"]:
        has(page, "#chances", f"Chance to win the {each['what']} {each['chance']:.0%}")


def test_a_slow_agent_and_a_slow_hint_show_a_sign(serve, visit, monkeypatch, tmp_path):
    page, go_on = visit(serve(my_game(agent="greedy"), "greedy")), threading.Event()
    choose = Opponent.choose
    monkeypatch.setattr(Coach, "hint", lambda *_: go_on.wait(60) and {})
    press(page, "#hint")
    has(page, "#status.waiting", "Working out a hint")
    has(page, "#chances", "Expected result")
    # The hint is still awaited, and does not hold up the game.
    press(page, "#near button.legal")
    assert len(my_cards(tmp_path / "g.txt")) == 1
    monkeypatch.setattr(Opponent, "choose", lambda *given: go_on.wait(60) and choose(*given))
    card = shown(page, "#near button.legal")[0]
    page.click(f'#near [data-card="{card}"]')
    has(page, "#status.waiting", "greedy is thinking")
    assert card in shown(page, "#trick .card") and card not in shown(page, "#near .card")
    go_on.set()
    expect(settle(page).locator("#status.waiting")).to_have_count(0)


def test_a_new_game_has_the_chosen_opponent_target_and_stake(serve, visit, tmp_path):
    page = press(visit(serve(my_game())), "#new")
    page.select_option("[name=opponent]", "expert")
    page.fill("[name=target]", "40")
    page.fill("[name=stake]", "2.5")
    has(press(page, "#deal"), "#facts", "Pot 5")
    (record,) = map(load_record, tmp_path.glob("game-*.txt"))
    assert (record.players, record.target, record.stake) == (("you", "expert"), 40, 2.5)


def test_a_new_game_keeps_the_rules_and_the_page_explains_them(serve, visit, tmp_path):
    page = visit(serve(random_record(0, setup=Setup(**SIX), target=5), "greedy", replay=True))
    text = press(page, "#show-rules").inner_text("#rules")
    assert "The deck has 6 cards" in text and "with 2 tricks" in text and "draw" not in text
    page.keyboard.press("Escape")
    assert "a row of one face-up card," in text
    has(press(page, "#new"), "[name=opponent]", "nash")
    expect(press(page, "#deal").locator("#near .pile")).to_have_count(1)
    has(page, "#near .score", "of 5")

    press(page, "#new").select_option("[name=opponent]", "nash")
    page.select_option("[name=cards]", label="52 cards, hands of 12")
    has(page, "#new-note", "nash is not made for these rules, so expectimax-2 is chosen")
    page.select_option("[name=follow]", "hand")
    page.select_option("[name=trump]", "none")
    has(press(page, "#deal"), "#facts", "No trump")
    has(page, "#chances", "Chance to win the round")
    text = press(page, "#show-rules").inner_text("#rules")
    assert all(part in text for part in ("hand of 12", "no trump", "If the hand has none"))
    assert "spades are trump" not in text
    setups = {load_record(file).setup for file in tmp_path.glob("games/*.txt")}
    assert setups == {Setup(**SIX), Setup(piles=7, hand_cards=12, follow="hand", trump="none")}
    page.keyboard.press("Escape")
    press(page, "#new")
    assert [page.input_value(f"[name={name}]") for name in ("follow", "trump")] == ["hand", "none"]


def test_a_refused_new_game_keeps_the_form_open(serve, visit, monkeypatch):
    def refuse(*arguments):
        raise InputError("this agent cannot play that")

    page = press(visit(serve(my_game())), "#new")
    page.fill("[name=stake]", "7")
    with monkeypatch.context() as patch:
        patch.setattr(PageState, "_new_game", refuse)
        has(press(page, "#deal"), "#new-error", "cannot play that")
    assert page.input_value("[name=stake]") == "7"
    has(press(page, "#deal"), "#facts", "Pot 14")
    expect(page.locator("#new-game")).to_be_hidden()


def test_a_new_deal_shows_no_chances_until_its_own_come(serve, visit, monkeypatch):
    record = my_game(10_000).cut(0)
    page, go_on = visit(serve(record.cut(0, len(record.rounds[0].cards) - 4))), threading.Event()
    while page.locator("#near button.legal").count():
        has(page, "#chances:not(.outdated)", "Expected result")
        press(page, "#near button.legal")
    chances = Coach.chances
    monkeypatch.setattr(Coach, "chances", lambda *given: go_on.wait(60) and chances(*given))
    has(press(page, "#next"), "#facts", "Round 2")
    assert page.text_content("#chances") == ""
    go_on.set()
    has(page, "#chances", "Expected result")


def test_a_hint_calls_one_legal_card_the_only_card(serve, visit):
    record = my_game(10_000).cut(0)
    count = next(
        n for n, p in enumerate(record.positions[0])
        if p.mover == 0 and rules.legal_cards(p, rules.STANDARD).bit_count() == 1
    )  # fmt: skip
    page = press(visit(serve(record.cut(0, count))), "#hint")
    has(page, ".options", "is the only card")
    has(page, ".badge", "only")
    assert "is best" not in page.inner_text("main")
