"""The two standard baselines: flat rollouts and information-set Monte Carlo tree search."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from turnover_agents.search.playout import play_out
from turnover_agents.search.searcher import Searcher
from turnover_env import rules
from turnover_env.cards import CARDS
from turnover_env.engine.bits import any_one, lowest
from turnover_env.engine.jit import compiled
from turnover_env.engine.knowledge import any_hand, read, redeal
from turnover_env.errors import count, one_of
from turnover_env.observation import TIMES

MAX_BUDGET = 1_000_000
# The exploration constant of UCB, in tricks. It is about the spread of a playout's margin.
_EXPLORATION = 6.0


@compiled
def _rollouts(observation: np.ndarray, budget: int, rng: np.random.Generator) -> np.ndarray:
    """Each card's total margin (52,). All cards get the same deals, which reduces variance."""
    beneath = np.empty(CARDS, np.int8)
    known = read(observation, beneath, np.empty(TIMES, np.uint8))
    totals = np.zeros(CARDS)
    for _ in range(budget):
        p = redeal(known, any_hand(known, rng), beneath, rng)
        cards = rules.legal_cards(p, known.variant)
        while cards:
            card = lowest(cards)
            cards ^= 1 << card
            after = rules.play(p, card, np.int64(beneath[card]), known.variant)
            totals[card] += play_out(after, beneath, known.length, known.variant)
    return totals


class _Tree(NamedTuple):
    """A search tree whose edges hold the statistics. Node 0 is the root, and edge 0 is unused."""

    edges: np.ndarray  # (nodes, 52): the edge for each card, or 0 if it has not been tried there
    tried: np.ndarray  # (nodes,): the set of cards that have an edge
    visits: np.ndarray  # (edges,)
    totals: np.ndarray  # (edges,): the sum of the final margins, for the player of the card
    availability: np.ndarray  # (edges,): the visits to its node in which the card was legal


@register_jitable
def _select(tree: _Tree, node: int, cards: int) -> int:
    """Count each of the set `cards` as available, and return the one with the highest UCB.

    A card is legal in only some deals, so its availability takes the place of the node's visits.
    """
    best_card = 0
    best_bound = -np.inf
    while cards:
        card = lowest(cards)
        cards ^= 1 << card
        edge = tree.edges[node, card]
        tree.availability[edge] += 1
        bonus = _EXPLORATION * np.sqrt(np.log(tree.availability[edge]) / tree.visits[edge])
        bound = tree.totals[edge] / tree.visits[edge] + bonus
        if bound > best_bound:
            best_card = card
            best_bound = bound
    return best_card


@compiled
def _tree_search(
    observation: np.ndarray, budget: int, rng: np.random.Generator, branching: bool
) -> np.ndarray:
    """Each card's visits (52,) at the root, after `budget` iterations of single-observer ISMCTS."""
    beneath = np.empty(CARDS, np.int8)
    known = read(observation, beneath, np.empty(TIMES, np.uint8))
    capacity = budget + 1  # an iteration adds at most one edge and one node
    tree = _Tree(
        np.zeros((capacity, CARDS), np.int32),
        np.zeros(capacity, np.int64),
        np.zeros(capacity),
        np.zeros(capacity),
        np.ones(capacity),
    )
    edge_count = 0
    # A node is identified by the edge that leads to it, and the set of cards that the play turned.
    nodes = {(0, 0): 0}
    path = np.empty(CARDS, np.int64)  # the edges of one iteration
    signs = np.empty(CARDS, np.int64)  # for each of them, 1 if seat 0 played, and -1 if seat 1 did
    for _ in range(budget):
        p = redeal(known, any_hand(known, rng), beneath, rng)
        node = 0
        depth = 0
        # Descend until an edge is added or the round ends.
        while True:
            legal = rules.legal_cards(p, known.variant)
            untried = legal & ~tree.tried[node]
            # This runs even if an untried card is played, since it also counts availability.
            card = _select(tree, node, legal & tree.tried[node])
            if untried:
                card = any_one(untried, rng)
                edge_count += 1
                tree.edges[node, card] = edge_count
                tree.tried[node] |= 1 << card
            path[depth] = tree.edges[node, card]
            signs[depth] = 1 - 2 * p.mover
            depth += 1

            before = p
            p = rules.play(p, card, np.int64(beneath[card]), known.variant)
            if untried or rules.round_over(p.tricks0, p.tricks1, known.length):
                break
            turned = rules.turned_cards(before, p) if branching else 0
            node = nodes.setdefault((path[depth - 1], turned), len(nodes))

        margin = play_out(p, beneath, known.length, known.variant)
        for index in range(depth):
            tree.visits[path[index]] += 1
            tree.totals[path[index]] += signs[index] * margin
    return tree.visits[tree.edges[0]]


class _CompiledSearcher(Searcher):
    """A searcher that runs compiled code for one observation at a time."""

    def __init__(self, seed: int | None, budget: int) -> None:
        self._budget = count("budget", budget, 1, MAX_BUDGET)
        self.seed(seed)

    def _search(self, rows: np.ndarray, legal: np.ndarray) -> Iterable[np.ndarray]:
        return map(self._scores, rows)

    def _scores(self, row: np.ndarray) -> np.ndarray:
        """The score (52,) of each card, for the observation `row` (D,)."""
        raise NotImplementedError


class RolloutAgent(_CompiledSearcher):
    """Plays each legal card out in `budget` sampled deals, and takes the best on average."""

    def __init__(self, seed: int | None = None, budget: int = 200) -> None:
        super().__init__(seed, budget)

    def _scores(self, row: np.ndarray) -> np.ndarray:
        return _rollouts(row, self._budget, self._rng)


class IsmctsAgent(_CompiledSearcher):
    """Grows one tree over `budget` sampled deals, and takes the card visited most.

    With `branching`, a node is a sequence of plays and of the cards that they turned. Without it,
    positions that differ only in their turned cards share a node.
    """

    def __init__(
        self, seed: int | None = None, budget: int = 2000, branching: bool = False
    ) -> None:
        one_of("branching", branching, (True, False))
        super().__init__(seed, budget)
        self._branching = bool(branching)

    def _scores(self, row: np.ndarray) -> np.ndarray:
        return _tree_search(row, self._budget, self._rng, self._branching)
