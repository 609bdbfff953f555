import re
from dataclasses import replace

import numpy as np

from helpers import QUICK_JUDGE, random_record
from turnover_agents import load_agent
from turnover_agents.analysis.judgement import judge_position
from turnover_cli.table import advice
from turnover_cli.table.opponents import movers_view
from turnover_env import parse_card


def test_with_a_stake_a_card_that_gives_up_the_pot_is_never_about_as_good():
    # Seat 0 has all but won the match, so no card changes its equity.
    seen, judge = 0, load_agent(QUICK_JUDGE)
    for seed in range(60):
        played = random_record(seed, episode="round")
        game = replace(played, episode="match", starting_scores=(99, 0), stake=5)
        for count in range(44, len(game.rounds[0].cards)):
            record = game.cut(0, count)
            found = (judgement := judge_position(judge, record, movers_view(record)[0][0])).analysis
            if np.nanmax(found.losses["winnings"]) < 0.5:
                continue
            options = advice.hint(judgement)["options"]
            for option in options:
                if found.losses["winnings"][0, parse_card(option["card"])] >= 0.5:
                    assert re.search("winning the round|stakes", option["text"])
                    assert option["badge"] != "close"
                    seen += 1
        if seen >= 3:
            return
    raise AssertionError("no position puts the pot at stake")
