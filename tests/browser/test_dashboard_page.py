import re

from playwright.sync_api import expect

from helpers import TINY
from turnover_train import Config, train


def test_the_dashboard_opens_on_the_overview(commands, browser, tmp_path):
    train(Config(**TINY | {"eval_every": 256, "eval_deals": 5}), tmp_path / "runs/one")
    page = browser.new_page()
    page.goto(commands.start("dashboard").split("#")[0])
    for title in ("Margin v greedy", "Elo above the first weights", "PPO health", "Speed"):
        expect(page.get_by_text(re.compile(title)).first).to_be_visible()
    page.close()
