"""CFR+, with alternating updates and an average that weighs each iteration by its number."""

from collections.abc import Iterator
from itertools import count

import numpy as np

from turnover_agents.exact.responses import policy_exploitability, reach
from turnover_agents.exact.tree import Tree, build_tree
from turnover_env.size import checked_size


def _in_proportion(tree: Tree, weights: np.ndarray) -> np.ndarray:
    """The policy that follows `weights`, and is uniform at a choice that has none."""
    policy = np.ones(len(weights))
    for layer in tree.layers:
        shares = weights[layer.sequences]
        shares = shares + (layer.totals(shares) == 0)[layer.choice]
        policy[layer.sequences] = shares / layer.totals(shares)[layer.choice]
    return policy


def _regrets(tree: Tree, policy: np.ndarray, reached: np.ndarray) -> np.ndarray:
    """Each sequence's counterfactual value, less that of its choice under `policy`."""
    values = tree.payoffs @ reached
    for layer in reversed(tree.layers):
        expected = layer.totals(values[layer.sequences] * policy[layer.sequences])
        np.add.at(values, layer.parents, expected)
        values[layer.sequences] -= expected[layer.choice]
    return values


def cfr_plus(**size: int) -> Iterator[float]:
    """The exploitability of CFR+'s average policy after each iteration, without end."""
    tree = build_tree(checked_size(size))
    regrets, average = np.zeros((2, len(tree.seats)))
    for iteration in count(1):
        for seat in (0, 1):
            policy, own = _in_proportion(tree, regrets), tree.seats == seat
            reached = reach(tree, policy)
            average += iteration * reached * own
            regrets = np.maximum(regrets + _regrets(tree, policy, reached) * own, 0)
        yield policy_exploitability(tree, _in_proportion(tree, average))
