"""Each tab keeps the game that its address names, and shows the file as it is."""

import os
import re
import shlex
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from browser.pages import has, in_both_browsers, my_cards, my_game, press, settle, shown
from helpers import random_record
from turnover_env import format_record, load_record


def save(path, record):
    path.parent.mkdir(exist_ok=True)
    path.write_text(format_record(record))


def row(name):
    return f"#game-list li:has-text('{name}')"


@pytest.fixture
def no_judge(visit):
    """For servers in their own process, which would take long to load it."""

    def visit_without(address):
        page = visit(address.split("#")[0] + "#file=absent.txt")
        page.context.route("**/api/{chances,opinions,summary}*", lambda route: route.abort())
        page.goto("about:blank")
        page.goto(address)
        return settle(page)

    return visit_without


@in_both_browsers
def test_each_tab_keeps_its_game_or_its_replay(serve, visit, tmp_path):
    save(tmp_path / "b.txt", replace(random_record(7, 60), players=("you", "greedy")))
    save(tmp_path / "c.txt", random_record(8))
    address = serve(my_game())
    a, b, c = (visit(address) for _ in range(3))
    before = shown(a, ".card")
    has(press(press(b, "#show-games"), f"{row('b.txt')} .primary"), "#saved", "b.txt")
    has(press(press(c, "#show-games"), f"{row('c.txt')} button"), "#place", "c.txt")
    has(press(b, "#review"), "#place", "b.txt")
    a.bring_to_front()
    assert shown(settle(a), ".card") == before
    card = shown(a, "#near button.legal")[0]
    press(a, "#near button.legal")
    assert my_cards(tmp_path / "g.txt") == [card]
    for page, name in (b, "b.txt"), (c, "c.txt"):
        page.check("#reveal")
        expect(settle(page).locator(".card.back")).to_have_count(0)
        page.reload()
        has(settle(page), "#place", name)


def test_an_edited_file_is_shown_as_it_is_now_or_with_its_error(serve, visit, tmp_path):
    record, file = random_record(4, 70), tmp_path / "g.txt"
    page = visit(serve(record, replay=True) + "#round=1&count=20")
    has(page, "#near .score", "of 100")
    save(file, replace(record.cut(1, 4), target=77, players=("ann", "bob")))
    page.reload()
    has(settle(page), "#near .player-info", "of 77")
    has(page, "#near .player-info", "ann")
    expect(page.locator("#position")).to_have_attribute("max", "4")

    # Without a reload, the next request finds the change, and nothing of the old file is left.
    save(file, replace(record, target=88))
    page.check("#reveal")
    has(page, "#near .score", "of 88")
    has(page, "#players", "player_0")

    text = file.read_text()
    file.write_text(text.replace("Target: 88", "Target: many"))
    page.reload()
    has(settle(page), "#problem", "g.txt: line 3: target must be a whole number")
    expect(page.locator("#table")).to_be_hidden()
    file.write_text(text)
    page.reload()
    has(settle(page), "#facts", "Round 2")


def test_a_place_that_is_hidden_again_is_explained(serve, visit, tmp_path):
    record = my_game(160, "greedy")
    assert len(record.rounds) == 4
    page = press(visit(serve(record, "greedy", replay=True) + "#round=3&count=4"), "#play-on")
    side = page.url
    press(press(page, "#show-games"), f"{row('g.txt')} .primary")
    page.evaluate("history.back()")
    expect(page).to_have_url(side)
    has(page, "#place", "Side game")
    has(press(settle(page), "#reopen"), "#status", "Round 4 is still being played")


def test_the_way_back_to_a_replay_outlasts_the_server(commands, no_judge, tmp_path):
    save(tmp_path / "else where" / "old game.txt", random_record(4))
    address = commands.start("replay", "else where/old game.txt", "--agent", "greedy")
    page = press(no_judge(address + "#round=1&count=6"), "#play-on")
    press(page, "#near button.legal")
    printed = commands.stop().split("Continue with: ")[1]
    has(press(page, "#near button.legal"), "#offline", "turnover play --out games/")
    for command in page.inner_text("#command"), printed:
        commands.start(*shlex.split(command)[1:])
        page.reload()
        has(settle(page), "#place", "Side game from old game.txt, round 2, trick 4")
        assert re.search("round=1&.*&count=6", press(page, "#reopen").url)
        has(press(page, "#back"), "#place", "Side game")
        commands.stop()


def test_every_game_is_listed_and_a_broken_file_says_why(serve, visit, tmp_path):
    old = replace(random_record(1, 19), players=("you", "greedy"))
    save(tmp_path / "games/old.txt", old)
    os.utime(tmp_path / "games/old.txt", (9, 9))
    for number in range(55):
        save(tmp_path / f"games/{number}.txt", random_record(0, 4))
    (tmp_path / "games/broken.txt").write_text(format_record(old).replace("AS", "KS", 1))
    page = press(visit(serve(my_game())), "#show-games")
    has(page, row("broken.txt"), "round 1: the deck repeats [a card] and lacks [a card]")
    expect(page.locator(row("old.txt"))).to_have_count(0)
    page.click("text=Show older games")
    p = old.positions[0][-1]
    has(page, row("old.txt"), f"You v greedy, tricks {p.tricks0}\N{EN DASH}{p.tricks1}")
    expect(page.locator("#game-list li")).to_have_count(58)
    has(press(page, f"{row('old.txt')} .primary"), "#saved", "old.txt")


def test_a_game_whose_opponent_is_gone_goes_on_against_another(serve, visit, tmp_path):
    save(tmp_path / "lost.txt", my_game(9, "runs/gone"))
    page = press(press(visit(serve(my_game())), "#show-games"), f"{row('lost.txt')} .primary")
    has(page, "#problem", "lost.txt cannot go on against runs/gone")
    page.select_option("#substitute", "expert")
    has(press(page, "#go-on"), "#far .player-info", "expert")
    record = load_record(tmp_path / "lost.txt")
    assert (record.players[1], record.players_at(0, 8)[1]) == ("expert", "runs/gone")
