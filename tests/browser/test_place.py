"""A player's game stays within reach, and one gesture does one thing."""

import shlex

from playwright.sync_api import expect

from browser.pages import has, in_both_browsers, my_cards, my_game, press, settle, shown
from turnover_env import load_record


@in_both_browsers
def test_a_side_game_leads_back_to_the_replay_and_to_the_match(serve, visit, tmp_path):
    page = visit(serve(my_game(60)))
    match, saved = shown(page, ".card"), (tmp_path / "g.txt").read_text()
    press(page, "#review")
    for _ in range(5):
        page.click("#following")
    position = page.url
    has(press(page, "#play-on"), "#place", "Side game from g.txt, round 1, trick 3")
    press(page, "#near button.legal")
    side = shown(page, ".card")
    assert press(page, "#reopen").url == position
    assert shown(press(page, "#back"), ".card") == side
    assert shown(press(page, "#back"), ".card") == match
    press(page, "#show-games")
    expect(page.locator("#game-list li")).to_have_count(2)
    assert shown(press(page, "#game-list li:has-text('taken over') .primary"), ".card") == side
    page.evaluate("history.back()")
    has(page, "#facts", "Round 2")
    assert (tmp_path / "g.txt").read_text() == saved


def test_a_stopped_server_is_restarted_with_the_command_shown(commands, visit, tmp_path):
    address = commands.start("play", "greedy", "--seed", 1, "--out", "my match.txt")
    page, unaware = visit(address), visit(address)
    # The first server is stopped while its coach is loading. The later ones need not load it.
    page.context.route("**/api/chances*", lambda route: route.abort())
    printed = commands.stop()
    has(press(page, "#near button.legal"), "#offline", "--out 'my match.txt' --resume")
    command = page.inner_text("#command")
    assert f"Continue with: {command}\n" in printed
    assert commands.start(*shlex.split(command)[1:]) == address
    expect(page.locator("#offline")).to_be_hidden()
    expect(settle(page).locator("#status.error")).to_have_count(0)
    # This tab never noticed the restart, and its click is simply played.
    press(unaware, "#near button.legal")
    assert len(my_cards(tmp_path / "my match.txt")) == 1
    expect(unaware.locator("#status.error")).to_have_count(0)
    commands.stop()
    commands.start("play", "greedy", "--out", "other.txt", *shlex.split(command)[-3:])
    press(unaware, "#near button.legal")
    assert len(my_cards(tmp_path / "my match.txt")) == 2 and not my_cards(tmp_path / "other.txt")


@in_both_browsers
def test_a_held_key_or_a_double_click_plays_one_card(serve, visit, tmp_path):
    page = visit(serve(my_game()))
    page.keyboard.press("ArrowRight")
    for _ in range(3):
        page.keyboard.down("Enter")
        settle(page)
    page.keyboard.up("Enter")
    assert len(my_cards(tmp_path / "g.txt")) == 1
    page.locator("#near button.legal").first.dblclick()
    settle(page)
    assert len(my_cards(tmp_path / "g.txt")) == 2


def test_the_second_click_of_a_double_click_presses_no_other_button(serve, visit, tmp_path):
    page = press(press(visit(serve(my_game(10_000, target=10))), "#review"), "#back")
    # The second click arrives after the page has changed, wherever a button now is.
    for selector in ("#new", "#next", "#review"):
        page.hover(selector)
        page.mouse.down(click_count=2)
        page.mouse.up(click_count=2)
        assert not settle(page).locator("dialog[open]").count() and "#game=" in page.url
    assert [load_record(file).is_over for file in tmp_path.iterdir()] == [True]
