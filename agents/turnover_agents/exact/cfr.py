"""CFR+, with alternating updates and an average that weighs each iteration by its number."""

from collections.abc import Iterator
from itertools import count

import numpy as np

from turnover_agents.exact.responses import policy_exploitability, reach
from turnover_agents.exact.tree import Tree, build_tree
from turnover_env.size import checked_size


def _normalized(tree: Tree, weights: np.ndarray) -> np.ndarray:
    """The policy proportional to `weights`. It is uniform at an infoset where all are zero."""
    policy = np.ones(len(weights))
    for layer in tree.layers:
        shares = weights[layer.sequences]
        shares = shares + (layer.totals(shares) == 0)[layer.infoset]
        policy[layer.sequences] = shares / layer.totals(shares)[layer.infoset]
    return policy


def _regrets(tree: Tree, policy: np.ndarray, reached: np.ndarray) -> np.ndarray:
    """Each sequence's counterfactual value, minus that of its infoset under `policy`."""
    values = tree.payoffs @ reached
    for layer in reversed(tree.layers):
        expected = layer.totals(values[layer.sequences] * policy[layer.sequences])
        np.add.at(values, layer.parents, expected)
        values[layer.sequences] -= expected[layer.infoset]
    return values


def cfr_plus(**size: int) -> Iterator[float]:
    """Solve one round of a small game with CFR+.

    Args:
        **size: `suits`, `ranks`, `piles` and `hand_cards`, for a game of at most 8 cards.

    Yields:
        The `exploitability` of the average policy after each iteration, without end.

    Raises:
        ValueError: The size is invalid or too large. This is raised at the first iteration.
    """
    tree = build_tree(checked_size(size))
    regrets, average = np.zeros((2, len(tree.seats)))
    for iteration in count(1):
        for seat in (0, 1):
            policy, own = _normalized(tree, regrets), tree.seats == seat
            reached = reach(tree, policy)
            average += iteration * reached * own
            regrets = np.maximum(regrets + _regrets(tree, policy, reached) * own, 0)
        yield policy_exploitability(tree, _normalized(tree, average))
