"""How well a network predicts the pot in held-out games: python -m benchmarks.calibration NAME"""

from dataclasses import asdict
from typing import Any

import numpy as np
import typer

from benchmarks.rules import GAMES
from turnover_agents import load_agent, match_equity
from turnover_agents.evaluation.arena import evaluation_stream
from turnover_agents.evaluation.intervals import ratio_error
from turnover_agents.search.match_equity import MARGINS, MatchEquityTable
from turnover_cli.output.tables import print_table
from turnover_env import BatchEnv
from turnover_env.errors import one_of
from turnover_env.rules import TRICKS
from turnover_env.size import Size

BINS = 10
SCORES = (0, 0), (10, 0), (60, 50), (85, 85), (90, 85), (88, 90)


def self_play(agent: Any, rounds: int, seed: int, size: Size) -> tuple[np.ndarray, ...]:
    """For every move, its round, the mover's predicted chance of the pot and final margin (M,).

    The first `rounds` moves are the opening leads.
    """
    env = BatchEnv(rounds, episode="round", reward="tricks", autoreset=False, **asdict(size))
    step, margins, moves = env.reset(seed=evaluation_stream(seed)), np.zeros((rounds, 2)), []
    while len(live := np.flatnonzero(step.action_mask.any(axis=1))):
        chances = agent.outcome_probabilities(step.observation[live]) @ (MARGINS > 0)
        moves.append((live, step.player[live], chances))
        cards = np.zeros(rounds, np.int64)
        cards[live] = agent.act(step.observation[live], step.action_mask[live])
        step = env.step(cards)
        margins += step.reward
    games, seats, chances = map(np.concatenate, zip(*moves, strict=True))
    return games, chances, margins[games, seats]


def main(name: str, rounds: int = 10_000, seed: int = 2026, game: str = "standard") -> None:
    """Compare NAME's predictions in self-play, and its match equities, with what happened."""
    one_of("game", game, GAMES)
    agent, size = load_agent(name, seed=seed), Size(**GAMES[game])
    games, chances, margins = self_play(agent, rounds, seed, size)
    bins, rows = np.minimum(chances * BINS, BINS - 1).astype(int), []
    for index in np.unique(bins):
        inside = bins == index
        # The moves of a round share its result, so the round is the unit of the interval.
        wins = np.bincount(games[inside], margins[inside] > 0, rounds)
        won, error = ratio_error(wins, np.bincount(games[inside], minlength=rounds))
        predicted = chances[inside].mean()
        label = f"{index / BINS:.1f} to {(index + 1) / BINS:.1f}"
        figures = f"{predicted:.3f}", f"{won:.3f} ±{1.96 * error:.3f}", f"{predicted - won:+.3f}"
        rows.append([label, f"{inside.sum():,}", *figures])
    print_table(["chance of the pot", "moves", "predicted", "won", "gap"], rows)

    observed = MatchEquityTable((margins[:rounds, None] == MARGINS).mean(axis=0), TRICKS)
    rows = []
    for scores in SCORES:
        needed, other = 100 - np.array([scores]).T
        equities = (
            match_equity(scores, deals_next=False, agent=agent, **asdict(size)),
            observed(needed, other, np.array([False]))[0],
        )
        rows.append(["{}-{}".format(*scores), *(f"{equity:.3f}" for equity in equities)])
    print()
    print_table(["scores, leading next", "match equity", "from these rounds"], rows)


if __name__ == "__main__":
    typer.run(main)
