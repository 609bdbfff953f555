"""CFR+, with alternating updates and an average that weighs each iteration by its number."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import numpy as np

from turnover_agents.exact.sequence_form import final_values, normalized, reach, respond
from turnover_agents.exact.tree import Tree, all_rows, build_subgame
from turnover_env.engine.jit import compiled
from turnover_env.errors import InputError, one_of
from turnover_env.options import GameOptions, checked_setup

TOLERANCE = 1e-4
_CHECK_EVERY = 8  # iterations between two measurements of the exploitability


def exact_options(reward: str, setup: dict[str, Any]) -> GameOptions:
    """The options of a single round, from the `reward` and `setup` that a user has passed."""
    one_of("reward", reward, ("win", "tricks"))
    return GameOptions(episode="round", reward=reward, **asdict(checked_setup(setup)))


def checked_tolerance(tolerance: Any) -> float:
    """`tolerance`, if it is a number within the limits. Otherwise raises an InputError."""
    if not (isinstance(tolerance, int | float) and 1e-7 <= tolerance <= 1):
        raise InputError(f"tolerance must be from 1e-7 to 1, not {tolerance!r}")
    return tolerance


@compiled
def _iterate(tree: Tree, regrets: np.ndarray, average: np.ndarray, weight: int) -> None:
    """Update `regrets` (S,) and the sum `average` (S,) in place, for one seat after the other."""
    for seat in range(2):
        policy = normalized(tree, regrets)
        reached = reach(tree, policy)
        values = final_values(tree, reached)
        # Going backwards, each infoset's value is complete before it is added to its parent's.
        for infoset in range(len(tree.parents) - 1, -1, -1):
            if tree.seats[infoset] != seat:
                continue
            start, stop = tree.starts[infoset], tree.starts[infoset + 1]
            expected = 0.0
            for sequence in range(start, stop):
                expected += policy[sequence] * values[sequence]
            values[tree.parents[infoset]] += expected
            for sequence in range(start, stop):
                regrets[sequence] = max(regrets[sequence] + values[sequence] - expected, 0)
                average[sequence] += weight * reached[sequence]


class Solver:
    """CFR+ on one tree."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.iterations = 0
        sequences = tree.starts[-1]
        self.regrets = np.zeros(sequences)
        self._average = np.zeros(sequences)

    def iterate(self) -> None:
        self.iterations += 1
        _iterate(self.tree, self.regrets, self._average, self.iterations)

    def policy(self) -> np.ndarray:
        """The average policy (S,)."""
        return normalized(self.tree, self._average)

    def responses(self) -> np.ndarray:
        """What a best response to the average policy wins in each seat (2,)."""
        values, _ = respond(self.tree, reach(self.tree, self.policy()))
        return values

    def solve(self, tolerance: float) -> "Solver":
        """Iterate until the policy's exploitability is at most `tolerance`."""
        while self.responses().mean() > tolerance:
            for _ in range(_CHECK_EVERY):
                self.iterate()
        return self


def cfr_plus(*, reward: str = "win", **setup: Any) -> Iterator[float]:
    """Solve one round of a small game with CFR+.

    Args:
        reward: "win" or "tricks", as for `exploitability`.
        **setup: `suits`, `ranks`, `piles`, `hand_cards`, `follow` and `trump`.

    Yields:
        The `exploitability` of the average policy after each iteration, without end.

    Raises:
        ValueError: The game is invalid or too large. This is raised at the first iteration.
    """
    game = exact_options(reward, setup).setup
    solvers = [Solver(build_subgame(game, rows, reward).tree) for rows in all_rows(game)]
    while True:
        for solver in solvers:
            solver.iterate()
        yield float(np.mean([solver.responses() for solver in solvers]))


def game_value(*, reward: str = "win", tolerance: float = TOLERANCE, **setup: Any) -> float:
    """What the first leader wins at an equilibrium of one round, to within `tolerance`.

    The other arguments, and the errors, are those of `cfr_plus`.
    """
    game = exact_options(reward, setup).setup
    tolerance = checked_tolerance(tolerance)
    responses = []
    for rows in all_rows(game):
        solver = Solver(build_subgame(game, rows, reward).tree)
        responses.append(solver.solve(tolerance).responses())
    # The value lies between `-as_dealer` and `as_leader`.
    as_leader, as_dealer = np.mean(responses, axis=0)
    return float(as_leader - as_dealer) / 2
