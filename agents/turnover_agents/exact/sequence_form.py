"""Computations on a tree in sequence form. The module `tree` explains the terms.

A policy is an array (S,) that gives each of the S sequences the probability of its last card.
"""

import numpy as np

from turnover_agents.exact.tree import Tree
from turnover_env.engine.jit import compiled


@compiled
def normalized(tree: Tree, weights: np.ndarray) -> np.ndarray:
    """The policy proportional to `weights` (S,). It is uniform where all of an infoset's are 0."""
    policy = np.ones(len(weights))
    for infoset in range(len(tree.parents)):
        start, stop = tree.starts[infoset], tree.starts[infoset + 1]
        total = 0.0
        for sequence in range(start, stop):
            total += weights[sequence]
        for sequence in range(start, stop):
            policy[sequence] = weights[sequence] / total if total else 1 / (stop - start)
    return policy


@compiled
def reach(tree: Tree, policy: np.ndarray) -> np.ndarray:
    """Each sequence's reach probability (S,): the product of its own player's probabilities."""
    reached = policy.copy()
    for infoset, parent in enumerate(tree.parents):
        for sequence in range(tree.starts[infoset], tree.starts[infoset + 1]):
            reached[sequence] *= reached[parent]
    return reached


@compiled
def final_values(tree: Tree, reached: np.ndarray) -> np.ndarray:
    """What each sequence (S,) wins in the histories in which it is its player's last.

    Each history is weighted by the chance of its deal, and by the opponent's reach probability in
    `reached` (S,).
    """
    values = np.zeros(len(reached))
    for ending, payoff in enumerate(tree.payoffs):
        sequence0, sequence1 = tree.endings[ending, 0], tree.endings[ending, 1]
        values[sequence0] += payoff * reached[sequence1]
        values[sequence1] -= payoff * reached[sequence0]
    return values / tree.deals


@compiled
def respond(tree: Tree, reached: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What a best response to `reached` wins in each seat (2,), and its policy (S,)."""
    values = final_values(tree, reached)
    policy = np.zeros(len(reached))
    # Going backwards, each infoset's value is complete before it is added to its parent's.
    for infoset in range(len(tree.parents) - 1, -1, -1):
        best = tree.starts[infoset]
        for sequence in range(best + 1, tree.starts[infoset + 1]):
            if values[sequence] > values[best]:
                best = sequence
        values[tree.parents[infoset]] += values[best]
        policy[best] = 1
    # Sequences 0 and 1 are the seats' empty sequences, which hold their total values.
    policy[:2] = 1
    return values[:2].copy(), policy
