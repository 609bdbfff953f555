"""Whether the exam orders players as paired deals do: python -m benchmarks.exam [CHECKPOINTS]"""

from itertools import combinations
from typing import Annotated, NamedTuple

import numpy as np
import typer

from turnover_agents import evaluate, grade, load_agent
from turnover_cli.output.tables import print_table, with_interval

OPPONENT, SEED = "quick-2", 2026
DEALS = {"search": 100, "ismcts": 100, "rollout": 200, "expectimax": 500}  # or else 2,000
PLAYERS = *DEALS, "champion-2", "champion-1", "quick-2", "quick-1", "expert", "greedy", "random"


class Score(NamedTuple):
    """A higher value is better."""

    value: float
    half: float  # of its 95% interval
    calls: int  # the decisions that it cost


class Counted:
    """Counts an agent's decisions that are not forced, which are what a language model pays for."""

    def __init__(self, name: str) -> None:
        self.agent, self.calls = load_agent(name, seed=SEED), 0

    def act(self, observations: np.ndarray, action_masks: np.ndarray) -> np.ndarray:
        self.calls += int((action_masks.sum(axis=1) > 1).sum())
        return self.agent.act(observations, action_masks)


def clarity(a: Score, b: Score) -> float:
    """`a` minus `b`, in units of that difference's 95% interval."""
    return (a.value - b.value) / float(np.hypot(a.half, b.half))


def calls_needed(a: Score, b: Score) -> float:
    """The calls for each player at which that interval would just exclude 0."""
    return (a.half**2 * a.calls + b.half**2 * b.calls) / (a.value - b.value) ** 2


def main(checkpoints: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    """Score the shipped players and these CHECKPOINTS both ways."""
    deals, exam, rows = {}, {}, []
    for name in *PLAYERS, *(checkpoints or ()):
        agent, graded = Counted(name), grade(name, seed=SEED).kinds["all"]
        played = evaluate(agent, OPPONENT, deals=DEALS.get(name, 2000), seed=SEED)
        deals[name] = Score(played.margin, played.margin_ci[1] - played.margin, agent.calls)
        exam[name] = Score(-graded.loss, graded.loss_ci[1] - graded.loss, graded.positions)
        margin = with_interval(played.margin, played.margin_ci, "+.2f")
        rows.append([name, with_interval(graded.loss, graded.loss_ci, ".3f"), margin])
    print_table(["player", "tricks lost", f"margin against {OPPONENT}"], rows)

    savings = []
    clear = [(a, b) for a, b in combinations(deals, 2) if abs(clarity(deals[a], deals[b])) > 1]
    for a, b in clear:
        if (graded_gap := clarity(exam[a], exam[b])) * clarity(deals[a], deals[b]) > 0:
            savings.append(calls_needed(deals[a], deals[b]) / calls_needed(exam[a], exam[b]))
        else:
            print(f"The exam reverses {a} and {b}, by {abs(graded_gap):.2f} of its interval.")
    low, median, high = np.percentile(savings, [25, 50, 75])
    print(f"It agrees on {len(savings)} of the {len(clear)} pairs that deals tell apart.")
    print(f"Deals need {median:.1f} times its calls (quartiles {low:.1f} and {high:.1f}).")


if __name__ == "__main__":
    typer.run(main)
