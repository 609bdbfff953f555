"""Measures how well a network predicts who wins a round's pot, in games that it has not seen.

Usage: python -m benchmarks.calibration NAME
"""

from dataclasses import asdict
from typing import Any

import numpy as np
import typer

from benchmarks.rules import GAMES
from turnover_agents import load_agent, match_equity
from turnover_agents.evaluation.arena import evaluation_stream
from turnover_agents.evaluation.statistics import ratio_error
from turnover_agents.search.match_equity import MARGINS, MatchEquityTable
from turnover_cli.output.tables import print_table
from turnover_env import BatchEnv
from turnover_env.errors import one_of
from turnover_env.options import Setup
from turnover_env.rules import TRICKS

BINS = 10
TARGET = 100  # the points that win a match
SCORES = (0, 0), (10, 0), (60, 50), (85, 85), (90, 85), (88, 90)


def self_play(agent: Any, rounds: int, seed: int, setup: Setup) -> tuple[np.ndarray, ...]:
    """Play `rounds` rounds, and return three arrays (M,) with an entry for each move.

    They hold the move's round, the mover's predicted chance of winning the pot, and the mover's
    final margin. The first `rounds` moves are the opening leads.
    """
    env = BatchEnv(rounds, episode="round", reward="tricks", autoreset=False, **asdict(setup))
    step = env.reset(seed=evaluation_stream(seed))
    margins = np.zeros((rounds, 2))
    moves = []
    while step.action_mask.any():
        live = np.flatnonzero(step.action_mask.any(axis=1))
        chances = agent.outcome_probabilities(step.observation[live]) @ (MARGINS > 0)
        moves.append((live, step.player[live], chances))
        cards = np.zeros(rounds, np.int64)
        cards[live] = agent.act(step.observation[live], step.action_mask[live])
        step = env.step(cards)
        margins += step.reward
    games, seats, chances = map(np.concatenate, zip(*moves, strict=True))
    return games, chances, margins[games, seats]


def _print_calibration(
    games: np.ndarray, chances: np.ndarray, margins: np.ndarray, rounds: int
) -> None:
    """Sort the moves of `self_play` by their predicted chance, and show how often they won."""
    bins = np.minimum(chances * BINS, BINS - 1).astype(int)
    rows = []
    for index in np.unique(bins):
        inside = bins == index
        # The moves of a round share its result, so the round is the unit of the interval.
        wins = np.bincount(games[inside], weights=margins[inside] > 0, minlength=rounds)
        moves = np.bincount(games[inside], minlength=rounds)
        won, error = ratio_error(wins, moves)
        predicted = chances[inside].mean()
        label = f"{index / BINS:.1f} to {(index + 1) / BINS:.1f}"
        figures = f"{predicted:.3f}", f"{won:.3f} ±{1.96 * error:.3f}", f"{predicted - won:+.3f}"
        rows.append([label, f"{inside.sum():,}", *figures])
    print_table(["chance of the pot", "moves", "predicted", "won", "gap"], rows)


def _print_match_equities(agent: Any, setup: Setup, leader_margins: np.ndarray) -> None:
    """Show the agent's match equities beside those that the margins (rounds,) imply."""
    frequencies = (leader_margins[:, None] == MARGINS).mean(axis=0)
    observed_table = MatchEquityTable(frequencies, TRICKS)
    rows = []
    for score, other_score in SCORES:
        predicted = match_equity(
            (score, other_score), deals_next=False, agent=agent, **asdict(setup)
        )
        needed = np.array([TARGET - score])
        other_needed = np.array([TARGET - other_score])
        observed = observed_table(needed, other_needed, np.array([False]))[0]
        rows.append([f"{score}-{other_score}", f"{predicted:.3f}", f"{observed:.3f}"])
    print_table(["scores, leading next", "match equity", "from these rounds"], rows)


def main(name: str, rounds: int = 10_000, seed: int = 2026, game: str = "standard") -> None:
    """Compare NAME's predictions in self-play, and its match equities, with what happened."""
    one_of("game", game, GAMES)
    agent = load_agent(name, seed=seed)
    setup = Setup(**GAMES[game])
    games, chances, margins = self_play(agent, rounds, seed, setup)
    _print_calibration(games, chances, margins, rounds)
    print()
    _print_match_equities(agent, setup, margins[:rounds])


if __name__ == "__main__":
    typer.run(main)
