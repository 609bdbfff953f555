"""Checks the calibration of the chances and margins that the card table shows.

Usage: python -m benchmarks.table_chances
"""

from itertools import product
from typing import NamedTuple

import numpy as np
import typer
from tqdm import tqdm

from benchmarks.harness import mean_with_interval
from turnover_agents import evaluate
from turnover_agents.analysis.judgement import judge_position
from turnover_agents.analysis.judges import as_searcher
from turnover_agents.core.checkpoint_files import default_network
from turnover_agents.search.guided import SearchAgent
from turnover_cli.output.tables import print_table
from turnover_env import Record
from turnover_env.options import CHOICES, Setup, every_rule_set

HANDS = range(0, 13, 2)
BINS = 5


class Forecast(NamedTuple):
    """What the page would have shown at one position, and how that round ended."""

    setup: Setup
    chance: float
    has_won: bool
    margin: float
    final_margin: int


def forecasts(judge: SearchAgent, setup: Setup, rounds: int, seed: int) -> list[Forecast]:
    """One random position from each of `rounds` deals, between the page's default opponents."""
    records: list[Record] = []

    def keep(deal: int, seat: int, record: Record) -> None:
        if seat == 0:
            records.append(record)

    player = default_network(setup)
    evaluate(player, player, deals=rounds, seed=seed, on_game=keep, **setup.stated())
    rng = np.random.default_rng(seed)
    found = []
    for record in records:
        game = record.game_at(0, int(rng.integers(len(record.rounds[0].cards))))
        seat = game.position.mover
        judgement = judge_position(judge, record, game.observe(seat))
        margin, chance, _ = judgement.prospect(judgement.best)
        assert chance is not None
        final = record.scores[-1][seat] - record.scores[-1][1 - seat]
        found.append(Forecast(setup, chance, final > 0, margin, final))
    return found


def _grouped(found: list[Forecast]) -> dict[str, list[Forecast]]:
    """The rows of the table: all forecasts, then those of each chance and of each rule option."""
    groups = {"all": found}
    for index in range(BINS):
        inside = [each for each in found if min(int(each.chance * BINS), BINS - 1) == index]
        groups[f"chance {index / BINS:.1f} to {(index + 1) / BINS:.1f}"] = inside
    for option, values in {"hand_cards": HANDS, **CHOICES}.items():
        for value in values:
            inside = [each for each in found if getattr(each.setup, option) == value]
            groups[f"{option}={value}"] = inside
    return groups


def main(rounds: int = 80, seed: int = 3200) -> None:
    """Judge one position in each of --rounds deals of each game that the New game form offers."""
    setups = [
        Setup(piles=13 - hand // 2, hand_cards=hand, **rule_set)
        for hand, rule_set in product(HANDS, every_rule_set())
    ]
    judge = as_searcher("search")
    found = []
    for number, setup in enumerate(tqdm(setups)):
        found += forecasts(judge, setup, rounds, seed + number)

    rows = []
    for name, group in _grouped(found).items():
        chance_error = mean_with_interval([each.chance - each.has_won for each in group], 3)
        margin_error = mean_with_interval([each.margin - each.final_margin for each in group], 2)
        rows.append([name, f"{len(group):,}", chance_error, margin_error])
    print_table(["positions with", "number", "chance minus share won", "margin minus result"], rows)


if __name__ == "__main__":
    typer.run(main)
