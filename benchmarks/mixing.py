"""What pure play gives up in each small game: python -m benchmarks.mixing

The best pure strategy of each subgame and seat comes from an integer program, unless one that CFR+
passes by is as good as the equilibrium. A program that runs out of time leaves a range.
"""

from collections import Counter
from itertools import permutations, product

import numpy as np
import typer
from scipy import optimize, sparse

from turnover_agents.exact.cfr import Solver
from turnover_agents.exact.sequence_form import reach, respond
from turnover_agents.exact.tree import Rows, Tree, all_rows, build_subgame
from turnover_cli.output.tables import print_table
from turnover_env.cards import RANKS, SUITS, members
from turnover_env.size import CHOICES, Size

# Without a pile or without a hand card, no card is one player's secret, and pure play is optimal.
LAYOUTS = (2, 3, 1, 1), (3, 2, 1, 1), (2, 4, 1, 2), (4, 2, 1, 2)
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
        if mixed.mean() < _TOLERANCE:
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
    # No strategy does better than the game's value, which lies between these two bounds.
    low = np.maximum(-mixed[::-1], -high[::-1])
    for seat in (0, 1):
        if high[1 - seat] - low[1 - seat] > 4 * _TOLERANCE:
            least, most = bound_pure(tree, seat, seconds)
            low[1 - seat], high[1 - seat] = max(low[1 - seat], least), min(high[1 - seat], most)
    return plain.mean(), max(low.mean(), 0), high.mean()


def distinct_subgames(size: Size) -> Counter[Rows]:
    """One of the subgames that differ only in the order of the side suits, and their number."""
    sides = range(SUITS - size.suits, SUITS - (size.trump == "spades"))
    orders = [dict(zip(sides, order, strict=True)) for order in permutations(sides)]

    def renamed(row: int, order: dict[int, int]) -> int:
        return sum(1 << RANKS * order.get(c // RANKS, c // RANKS) + c % RANKS for c in members(row))

    return Counter(min((renamed(a, o), renamed(b, o)) for o in orders) for a, b in all_rows(size))


def main(seconds: float = 20) -> None:
    """Measure every game of up to 8 cards, with up to SECONDS for each integer program."""
    table = []
    games = product(LAYOUTS, CHOICES["follow"], CHOICES["trump"], ("win", "tricks"))
    for layout, follow, trump, reward in games:
        subgames = distinct_subgames(size := Size(*layout, follow, trump))
        found = [gaps(build_subgame(size, rows, reward).tree, seconds) for rows in subgames]
        means = np.average(found, axis=0, weights=list(subgames.values()))
        table.append([f"{size}, {reward}", *(f"{mean:z.4f}" for mean in means)])
    print_table(["game", "likeliest card", "best pure play, at least", "at most"], table)


if __name__ == "__main__":
    typer.run(main)
