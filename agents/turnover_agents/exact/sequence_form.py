"""Passes over a tree. A policy (S,) gives each sequence the probability of its last card."""

import numpy as np

from turnover_agents.exact.tree import Tree
from turnover_env.engine.jit import compiled


@compiled
def normalized(tree: Tree, weights: np.ndarray) -> np.ndarray:
    """The policy proportional to `weights` (S,). It is uniform where all of an infoset's are 0."""
    policy = np.ones(len(weights))
    for infoset in range(len(tree.parents)):
        start, stop, total = tree.starts[infoset], tree.starts[infoset + 1], 0.0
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
    """What each sequence (S,) wins in the histories that end with it, against `reached`."""
    values = np.zeros(len(reached))
    for ending, payoff in enumerate(tree.payoffs):
        first, second = tree.endings[ending, 0], tree.endings[ending, 1]
        values[first] += payoff * reached[second]
        values[second] -= payoff * reached[first]
    return values / tree.deals


@compiled
def respond(tree: Tree, reached: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What a best response to `reached` wins in each seat (2,), and its policy (S,)."""
    values, policy = final_values(tree, reached), np.zeros(len(reached))
    for infoset in range(len(tree.parents) - 1, -1, -1):
        best = tree.starts[infoset]
        for sequence in range(best + 1, tree.starts[infoset + 1]):
            best = sequence if values[sequence] > values[best] else best
        values[tree.parents[infoset]] += values[best]
        policy[best] = 1
    policy[:2] = 1
    return values[:2].copy(), policy
