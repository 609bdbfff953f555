"""Measures how exploitable the best pure strategy is in each small game.

For each subgame and seat, the pure strategies that CFR+ suggests as it iterates are tried first. If
none is as good as the equilibrium, an integer program looks for the best one. A program that runs
out of time gives a lower and an upper bound.

In the sequence form of a `Tree`, there are I information sets and S sequences. The first two
sequences are the empty ones of the two seats.

Usage: python -m benchmarks.mixing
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
from turnover_env.options import Setup, every_rule_set

# Each layout is (suits, ranks, piles, hand cards). A game without a pile or without a hand card is
# left out, since no card is then known to only one player, and a pure strategy is optimal.
LAYOUTS = (2, 3, 1, 1), (3, 2, 1, 1), (2, 4, 1, 2), (4, 2, 1, 2)
_TOLERANCE = 1e-4
_EMPTY_SEQUENCES = 2


def likeliest(tree: Tree, weights: np.ndarray) -> np.ndarray:
    """The pure policy (S,) that plays the card of highest weight (S,) in each information set."""
    sequences = len(weights)
    set_starts = tree.starts[:-1]
    highest = np.maximum.reduceat(weights, set_starts).repeat(np.diff(tree.starts))
    is_best = weights[_EMPTY_SEQUENCES:] == highest
    # Ties go to the first card, which has the lowest index among its set's best.
    best_indices = np.where(is_best, np.arange(_EMPTY_SEQUENCES, sequences), sequences)
    chosen = np.minimum.reduceat(best_indices, set_starts - _EMPTY_SEQUENCES)
    policy = np.zeros(sequences)
    policy[:_EMPTY_SEQUENCES] = 1
    policy[chosen] = 1
    return policy


def search_pure(tree: Tree) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Run CFR+ until it converges, and try pure strategies on the way.

    Each of the three arrays (2,) holds what each seat's best response wins: against the final
    policy, against that policy's likeliest cards, and against the best pure strategy found.
    """
    solver = Solver(tree)
    against_best_pure = np.full(2, np.inf)
    while True:
        for _ in range(4):
            solver.iterate()
        against_mixed = solver.responses()
        against_likeliest = _response_wins(tree, likeliest(tree, solver.policy()))
        against_highest_regret = _response_wins(tree, likeliest(tree, solver.regrets))
        candidates = [against_best_pure, against_likeliest, against_highest_regret]
        against_best_pure = np.min(candidates, axis=0)
        if against_mixed.mean() < _TOLERANCE:
            return against_mixed, against_likeliest, against_best_pure


def _response_wins(tree: Tree, policy: np.ndarray) -> np.ndarray:
    """What each seat's best response wins (2,) against a policy (S,)."""
    return respond(tree, reach(tree, policy))[0]


def bound_pure(tree: Tree, seat: int, seconds: float) -> tuple[float, float]:
    """Bounds on the least that a best response wins against a pure strategy of `seat`.

    This solves the linear program of the sequence form, with the seat's reach probabilities
    restricted to 0 and 1.
    """
    sequences = tree.starts[-1]
    sets = len(tree.parents)

    # The constraints on reach probabilities are a matrix (I + 2, S). Row i < I says that the
    # sequences of information set i add up to its parent. The last two are for the empty sequences.
    set_of_sequence = np.arange(sets).repeat(np.diff(tree.starts))
    row_of_sequence = np.concatenate([[sets, sets + 1], set_of_sequence])
    sums = sparse.coo_array((np.ones(sequences), (row_of_sequence, np.arange(sequences)))).tocsr()
    parents = sparse.coo_array((np.ones(sets), (np.arange(sets), tree.parents)), sums.shape)
    flow = sums - parents
    is_own_row = np.append(tree.seats, [0, 1]) == seat
    is_own = is_own_row[row_of_sequence]  # (S,)
    own_flow = flow[is_own_row][:, is_own]
    other_flow = flow[~is_own_row][:, ~is_own]

    # What the other seat wins, by its own last sequence and that of `seat`.
    last_sequences = tree.endings[:, 1 - seat], tree.endings[:, seat]
    sign = 1.0 if seat == 1 else -1.0  # The payoffs are those of seat 0.
    wins = sparse.coo_array((tree.payoffs * sign, last_sequences), (sequences, sequences)).tocsr()

    # The variables are the seat's reach probabilities, and then the dual variables of the best
    # response's program. The last of those is what the response wins, and is minimized.
    matrix = sparse.block_array([[own_flow, None], [-wins[~is_own][:, is_own], other_flow.T]])
    variables = matrix.shape[1]
    flow_totals = np.append(np.zeros(own_flow.shape[0] - 1), 1)  # The empty sequence has reach 1.
    lower = np.append(flow_totals, np.zeros(other_flow.shape[1]))
    upper = np.append(flow_totals, np.full(other_flow.shape[1], np.inf))
    is_reach = np.arange(variables) < own_flow.shape[1]
    solution = optimize.milp(
        np.append(np.zeros(variables - 1), 1),
        constraints=optimize.LinearConstraint(matrix, lower, upper),
        integrality=is_reach,
        bounds=optimize.Bounds(np.where(is_reach, 0, -np.inf), np.where(is_reach, 1, np.inf)),
        options={"time_limit": seconds},
    )
    if solution.fun is None:
        return -np.inf, np.inf
    return solution.mip_dual_bound / tree.deals, solution.fun / tree.deals


def gaps(tree: Tree, seconds: float) -> tuple[float, float, float]:
    """The exploitability of CFR+'s likeliest cards, and bounds on that of the best pure play."""
    against_mixed, against_likeliest, high = search_pure(tree)
    # A best response wins at least the game's value. That is at least what its seat is sure of with
    # a known strategy, which is the negative of what the other seat's response wins against it.
    low = np.maximum(-against_mixed[::-1], -high[::-1])
    for seat in (0, 1):
        responder = 1 - seat
        if high[responder] - low[responder] > 4 * _TOLERANCE:
            least, most = bound_pure(tree, seat, seconds)
            low[responder] = max(low[responder], least)
            high[responder] = min(high[responder], most)
    return against_likeliest.mean(), max(low.mean(), 0), high.mean()


def distinct_subgames(setup: Setup) -> Counter[Rows]:
    """Count the subgames, treating as one those that differ only in the order of the side suits."""
    end = SUITS - 1 if setup.trump == "spades" else SUITS  # Spades are the last suit.
    side_suits = range(SUITS - setup.suits, end)
    renamings = [dict(zip(side_suits, order, strict=True)) for order in permutations(side_suits)]
    counts: Counter[Rows] = Counter()
    for first, second in all_rows(setup):
        equivalents = [(_renamed(first, suits), _renamed(second, suits)) for suits in renamings]
        counts[min(equivalents)] += 1
    return counts


def _renamed(cards: int, new_suits: dict[int, int]) -> int:
    """A set of cards, with each suit in `new_suits` replaced."""
    renamed = 0
    for card in members(cards):
        suit, rank = divmod(card, RANKS)
        new_card = RANKS * new_suits.get(suit, suit) + rank
        renamed |= 1 << new_card
    return renamed


def main(seconds: float = 20) -> None:
    """Measure every game of up to 8 cards, with up to SECONDS for each integer program."""
    table = []
    games = product(LAYOUTS, every_rule_set(), ("win", "tricks"))
    for layout, rule_set, reward in games:
        setup = Setup(*layout, **rule_set)
        subgames = distinct_subgames(setup)
        found = [gaps(build_subgame(setup, rows, reward).tree, seconds) for rows in subgames]
        means = np.average(found, axis=0, weights=list(subgames.values()))
        table.append([f"{setup}, {reward}", *(f"{mean:z.4f}" for mean in means)])
    print_table(["game", "likeliest card", "best pure play, at least", "at most"], table)


if __name__ == "__main__":
    typer.run(main)
