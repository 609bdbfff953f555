"""What pure play gives up in each small game: python -m benchmarks.mixing

A pure strategy is chosen for each subgame and seat: the least exploitable one that CFR+ passes by.
So a gap is an upper bound. With `--prove SECONDS`, an integer program looks for a better strategy,
and bounds the gap from below.
"""

from itertools import product

import numpy as np
import typer
from scipy import optimize, sparse

from turnover_agents.exact.cfr import Solver
from turnover_agents.exact.sequence_form import reach, respond
from turnover_agents.exact.tree import Tree, all_rows, build_subgame
from turnover_cli.output.tables import print_table
from turnover_env.size import CHOICES, Size

# Without a pile or without a hand card, no card is one player's secret, and pure play is optimal.
LAYOUTS = (2, 3, 1, 1), (3, 2, 1, 1), (2, 4, 1, 2), (4, 2, 1, 2), (2, 5, 1, 3), (2, 5, 2, 1)
_TOLERANCE = 1e-4


def likeliest(tree: Tree, weights: np.ndarray) -> np.ndarray:
    """The pure policy (S,) that takes each infoset's card of highest weight."""
    counts, policy = np.diff(tree.starts), np.zeros(len(weights))
    is_best = weights[2:] == np.maximum.reduceat(weights, tree.starts[:-1]).repeat(counts)
    places = np.where(is_best, np.arange(2, len(weights)), len(weights))
    policy[[0, 1]] = policy[np.minimum.reduceat(places, tree.starts[:-1] - 2)] = 1
    return policy


def search_pure(tree: Tree) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """What each seat's best response wins (2,) against CFR+, its likeliest cards, and the best."""
    solver, best = Solver(tree), np.full(2, np.inf)
    while True:
        for _ in range(4):
            solver.iterate()
        mixed, policy = solver.responses(), solver.policy()
        pure = [likeliest(tree, policy), likeliest(tree, solver.regrets)]
        wins = [respond(tree, reach(tree, each))[0] for each in pure]
        best = np.min([best, *wins], axis=0)
        if min(mixed.mean(), best.mean()) < _TOLERANCE:
            return mixed, wins[0], best


def bound_pure(tree: Tree, seat: int, seconds: float) -> tuple[float, float]:
    """Bounds on the least that a best response wins against a pure strategy of `seat`."""
    size, count = tree.starts[-1], len(tree.parents)
    # Row i < I: an infoset's sequences add up to its parent. Rows I and I + 1: the empty sequences.
    rows = np.concatenate([[count, count + 1], np.arange(count).repeat(np.diff(tree.starts))])
    plan = sparse.coo_array((np.ones(size), (rows, np.arange(size)))).tocsr()
    plan -= sparse.coo_array((np.ones(count), (np.arange(count), tree.parents)), plan.shape)
    is_own_row = np.append(tree.seats, [0, 1]) == seat
    is_own = is_own_row[rows]
    pairs = tree.endings[:, 1 - seat], tree.endings[:, seat]
    wins = sparse.coo_array((tree.payoffs * (2.0 * seat - 1), pairs), (size, size)).tocsr()
    own, other = plan[is_own_row][:, is_own], plan[~is_own_row][:, ~is_own]
    # The variables: the strategy's reach probabilities, and the dual of the response's program.
    matrix = sparse.block_array([[own, None], [-wins[~is_own][:, is_own], other.T]])
    roots = np.append(np.zeros(own.shape[0] - 1), 1)
    lower = np.append(roots, np.zeros(other.shape[1]))
    upper = np.append(roots, np.full(other.shape[1], np.inf))
    is_reach = np.arange(matrix.shape[1]) < own.shape[1]
    found = optimize.milp(
        np.append(np.zeros(matrix.shape[1] - 1), 1),
        constraints=optimize.LinearConstraint(matrix, lower, upper),
        integrality=is_reach,
        bounds=optimize.Bounds(np.where(is_reach, 0, -np.inf), np.where(is_reach, 1, np.inf)),
        options={"time_limit": seconds},
    )
    low, high = (found.mip_dual_bound, found.fun) if found.fun is not None else (-np.inf, np.inf)
    return low / tree.deals, high / tree.deals


def gaps(tree: Tree, seconds: float) -> tuple[float, float, float]:
    """The exploitability of CFR+'s likeliest cards, and bounds on that of the best pure play."""
    mixed, plain, high = search_pure(tree)
    low = np.maximum(-mixed[::-1], -high[::-1])  # no strategy does better than the game's value
    for seat in (0, 1):
        if seconds and high[1 - seat] - low[1 - seat] > 4 * _TOLERANCE:
            least, most = bound_pure(tree, seat, seconds)
            low[1 - seat], high[1 - seat] = max(low[1 - seat], least), min(high[1 - seat], most)
    return plain.mean(), max(low.mean(), 0), high.mean()


def main(cards: int = 8, subgames: int = 14, prove: float = 0, seed: int = 0) -> None:
    """Measure every game of this many CARDS, in up to SUBGAMES random ones of its subgames."""
    table = []
    games = product(LAYOUTS, CHOICES["follow"], CHOICES["trump"], ("win", "tricks"))
    for layout, follow, trump, reward in games:
        if len((size := Size(*layout, follow, trump)).cards) != cards:
            continue
        every = all_rows(size)
        chosen = np.random.default_rng(seed).permutation(len(every))[:subgames]
        found = np.array([gaps(build_subgame(size, every[n], reward).tree, prove) for n in chosen])
        error = 1.96 * found[:, 2].std(ddof=1) * (1 / len(chosen) - 1 / len(every)) ** 0.5
        table.append([f"{size}, {reward}", *(f"{x:.4f}" for x in (*found.mean(axis=0), error))])
    print_table(["game", "likeliest card", "best pure, at least", "at most", "± sampling"], table)


if __name__ == "__main__":
    typer.run(main)
