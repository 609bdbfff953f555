"""The two standard baselines: flat rollouts and information-set Monte Carlo tree search."""

from collections.abc import Iterable

import numpy as np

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
_EXPLORATION = 6.0  # UCB's constant, in tricks; about the spread of a playout's margin


@compiled
def _rollouts(observation: np.ndarray, budget: int, rng: np.random.Generator) -> np.ndarray:
    """Each card's total margin (52,). All cards get the same deals, which reduces variance."""
    beneath, totals = np.empty(CARDS, np.int8), np.zeros(CARDS)
    known = read(observation, beneath, np.empty(TIMES, np.uint8))
    for _ in range(budget):
        p = redeal(known, any_hand(known, rng), beneath, rng)
        cards = rules.legal_cards(p, known.variant)
        while cards:
            card = lowest(cards)
            cards ^= 1 << card
            after = rules.play(p, card, np.int64(beneath[card]), known.variant)
            totals[card] += play_out(after, beneath, known.length, known.variant)
    return totals


@compiled
def _tree_search(
    observation: np.ndarray, budget: int, rng: np.random.Generator, branching: bool
) -> np.ndarray:
    """Each card's visits (52,) in single-observer ISMCTS. Its edges hold the statistics."""
    beneath = np.empty(CARDS, np.int8)
    known = read(observation, beneath, np.empty(TIMES, np.uint8))
    edges = np.zeros((budget + 1, CARDS), np.int32)  # by node and card; 0 for a card not yet tried
    tried = np.zeros(budget + 1, np.int64)  # by node: the set of cards that have an edge
    visits, totals, available = np.zeros(budget + 1), np.zeros(budget + 1), np.ones(budget + 1)
    path, sides = np.empty(CARDS, np.int64), np.empty(CARDS, np.int64)
    nodes, last_edge = {(0, 0): 0}, 0  # by the edge that leads there, and the cards that it turned
    for _ in range(budget):
        p = redeal(known, any_hand(known, rng), beneath, rng)
        node = depth = untried = 0
        while not (untried or rules.round_over(p.tricks0, p.tricks1, known.length)):
            legal = rules.legal_cards(p, known.variant)
            untried, options = legal & ~tried[node], legal & tried[node]
            card, best = 0, -np.inf
            while options:
                option = lowest(options)
                options ^= 1 << option
                edge = edges[node, option]
                # A card is legal in only some deals, so UCB counts the visits in which it was.
                available[edge] += 1
                bonus = _EXPLORATION * np.sqrt(np.log(available[edge]) / visits[edge])
                if totals[edge] / visits[edge] + bonus > best:
                    card, best = option, totals[edge] / visits[edge] + bonus
            if untried:
                card = any_one(untried, rng)
                edges[node, card] = last_edge = last_edge + 1
                tried[node] |= 1 << card
            path[depth], sides[depth] = edges[node, card], 1 - 2 * p.mover
            before, p = p, rules.play(p, card, np.int64(beneath[card]), known.variant)
            turned = rules.turned_cards(before, p) if branching else 0
            if not (untried or rules.round_over(p.tricks0, p.tricks1, known.length)):
                node = nodes.setdefault((path[depth], turned), len(nodes))
            depth += 1
        margin = play_out(p, beneath, known.length, known.variant)
        for index in range(depth):
            visits[path[index]] += 1
            totals[path[index]] += sides[index] * margin
    return visits[edges[0]]


class _CompiledSearcher(Searcher):
    def __init__(self, seed: int | None, budget: int) -> None:
        self._budget = count("budget", budget, 1, MAX_BUDGET)
        self.seed(seed)

    def _search(self, rows: np.ndarray, legal: np.ndarray) -> Iterable[np.ndarray]:
        return map(self._scores, rows)

    def _scores(self, row: np.ndarray) -> np.ndarray:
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
