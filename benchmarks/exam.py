"""Checks whether the exam ranks players as paired deals do, and how many decisions it saves.

Usage: python -m benchmarks.exam [CHECKPOINTS]
"""

from itertools import combinations
from typing import Annotated, NamedTuple

import numpy as np
import typer

from turnover_agents import evaluate, grade, load_agent
from turnover_cli.output.tables import print_table, with_interval

OPPONENT = "quick-2"
SEED = 2026
DEALS = {"search": 100, "ismcts": 100, "rollout": 200, "expectimax": 500}  # for slow players
DEFAULT_DEALS = 2000
PLAYERS = *DEALS, "champion-2", "champion-1", "quick-2", "quick-1", "expert", "greedy", "random"


class Score(NamedTuple):
    """A player's result by one way of scoring. A higher value is better."""

    value: float
    half: float  # half the width of its 95% interval
    calls: int  # the decisions that it cost


class Counted:
    """Counts an agent's decisions that are not forced, which are what a language model pays for."""

    def __init__(self, name: str) -> None:
        self.agent = load_agent(name, seed=SEED)
        self.calls = 0

    def act(self, observations: np.ndarray, action_masks: np.ndarray) -> np.ndarray:
        self.calls += int((action_masks.sum(axis=1) > 1).sum())
        return self.agent.act(observations, action_masks)


def separation(a: Score, b: Score) -> float:
    """`a` minus `b`, in units of that difference's 95% interval."""
    return (a.value - b.value) / float(np.hypot(a.half, b.half))


def calls_needed(a: Score, b: Score) -> float:
    """The calls for each player at which that interval would just exclude 0."""
    return (a.half**2 * a.calls + b.half**2 * b.calls) / (a.value - b.value) ** 2


def main(checkpoints: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    """Score the shipped players and these CHECKPOINTS by the exam and by paired deals."""
    by_deals = {}
    by_exam = {}
    rows = []
    for name in [*PLAYERS, *(checkpoints or ())]:
        agent = Counted(name)
        graded = grade(name, seed=SEED).kinds["all"]
        played = evaluate(agent, OPPONENT, deals=DEALS.get(name, DEFAULT_DEALS), seed=SEED)
        by_deals[name] = Score(played.margin, played.margin_ci[1] - played.margin, agent.calls)
        by_exam[name] = Score(-graded.loss, graded.loss_ci[1] - graded.loss, graded.positions)
        margin = with_interval(played.margin, played.margin_ci, "+.2f")
        rows.append([name, with_interval(graded.loss, graded.loss_ci, ".3f"), margin])
    print_table(["player", "tricks lost", f"margin against {OPPONENT}"], rows)
    _print_agreement(by_deals, by_exam)


def _print_agreement(by_deals: dict[str, Score], by_exam: dict[str, Score]) -> None:
    """Compare the two ways of scoring on the pairs of players that the deals tell apart."""
    pairs = 0
    savings = []
    for a, b in combinations(by_deals, 2):
        deals_gap = separation(by_deals[a], by_deals[b])
        if abs(deals_gap) <= 1:
            continue
        pairs += 1
        exam_gap = separation(by_exam[a], by_exam[b])
        if exam_gap * deals_gap > 0:
            deals_calls = calls_needed(by_deals[a], by_deals[b])
            savings.append(deals_calls / calls_needed(by_exam[a], by_exam[b]))
        else:
            print(f"The exam reverses {a} and {b}, by {abs(exam_gap):.2f} of its interval.")
    low, median, high = np.percentile(savings, [25, 50, 75])
    print(f"It agrees on {len(savings)} of the {pairs} pairs that deals tell apart.")
    print(f"Deals need {median:.1f} times its calls (quartiles {low:.1f} and {high:.1f}).")


if __name__ == "__main__":
    typer.run(main)
