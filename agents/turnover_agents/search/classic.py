"""The two standard baselines: flat rollouts and information-set Monte Carlo tree search."""

from collections.abc import Callable, Iterable

import numpy as np

from turnover_agents.search.playout import play_out
from turnover_agents.search.sampled_deals import playable_rows
from turnover_agents.search.searcher import Searcher
from turnover_env import BatchEnv, rules
from turnover_env.cards import CARDS
from turnover_env.engine.bits import any_one, lowest
from turnover_env.engine.jit import compiled
from turnover_env.engine.knowledge import any_hand, read, redeal
from turnover_env.errors import count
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
        cards = rules.legal_cards(p)
        while cards:
            card = lowest(cards)
            cards ^= 1 << card
            after = rules.play(p, card, np.int64(beneath[card]))
            totals[card] += play_out(after, beneath, known.length)
    return totals


@compiled
def _tree_search(observation: np.ndarray, budget: int, rng: np.random.Generator) -> np.ndarray:
    """Each card's visits (52,) in single-observer ISMCTS, whose nodes are sequences of plays."""
    beneath = np.empty(CARDS, np.int8)
    known = read(observation, beneath, np.empty(TIMES, np.uint8))
    children = np.zeros((budget + 1, CARDS), np.int32)  # 0, the root, stands for no child yet
    tried = np.zeros(budget + 1, np.int64)  # the set of cards that have a child
    visits, totals, available = np.zeros(budget + 1), np.zeros(budget + 1), np.ones(budget + 1)
    path, sides = np.empty(CARDS, np.int64), np.empty(CARDS, np.int64)
    nodes = 1
    for _ in range(budget):
        p = redeal(known, any_hand(known, rng), beneath, rng)
        node = depth = untried = 0
        while not (untried or rules.round_over(p.tricks0, p.tricks1, known.length)):
            legal = rules.legal_cards(p)
            untried, options = legal & ~tried[node], legal & tried[node]
            card, best = 0, -np.inf
            while options:
                option = lowest(options)
                options ^= 1 << option
                child = children[node, option]
                # A card is legal in only some deals, so UCB counts the visits in which it was.
                available[child] += 1
                bonus = _EXPLORATION * np.sqrt(np.log(available[child]) / visits[child])
                if totals[child] / visits[child] + bonus > best:
                    card, best = option, totals[child] / visits[child] + bonus
            if untried:
                card = any_one(untried, rng)
                children[node, card] = nodes
                tried[node] |= 1 << card
                nodes += 1
            node = path[depth] = children[node, card]
            sides[depth] = 1 - 2 * p.mover
            depth += 1
            p = rules.play(p, card, np.int64(beneath[card]))
        margin = play_out(p, beneath, known.length)
        for index in range(depth):
            visits[path[index]] += 1
            totals[path[index]] += sides[index] * margin
    return visits[children[0]]


class _CompiledSearcher(Searcher):
    def __init__(self, method: Callable[..., np.ndarray], seed: int | None, budget: int) -> None:
        self._method, self._budget = method, count("budget", budget, 1, MAX_BUDGET)
        # Compiled now, so that it does not count against the time for a move.
        method(playable_rows(BatchEnv(1).reset(seed=0).observation)[0], 1, np.random.default_rng(0))
        self.seed(seed)

    def _search(self, rows: np.ndarray, legal: np.ndarray) -> Iterable[np.ndarray]:
        return (self._method(row, self._budget, self._rng) for row in rows)


class RolloutAgent(_CompiledSearcher):
    """Plays each legal card out in `budget` sampled deals, and takes the best on average."""

    def __init__(self, seed: int | None = None, budget: int = 200) -> None:
        super().__init__(_rollouts, seed, budget)


class IsmctsAgent(_CompiledSearcher):
    """Grows one tree over `budget` sampled deals, and takes the card visited most."""

    def __init__(self, seed: int | None = None, budget: int = 2000) -> None:
        super().__init__(_tree_search, seed, budget)
