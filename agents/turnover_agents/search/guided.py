"""A network with search at play time."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from turnover_agents.core.names import STRONGEST_NETWORK, checkpoint_file
from turnover_agents.networks.fast_inference import frozen
from turnover_agents.networks.network_agent import load_network_agent
from turnover_agents.search.beliefs import weigh_hands
from turnover_agents.search.equivalent_cards import pool_twins
from turnover_agents.search.lookahead import race
from turnover_agents.search.sampled_deals import playable_rows
from turnover_agents.search.searcher import Searcher
from turnover_agents.search.solver import solve
from turnover_env import LAYOUT, BatchEnv, observation, rules
from turnover_env.cards import CARDS
from turnover_env.engine.sampling import sample_worlds
from turnover_env.errors import count

MAX_BUDGET = 10_000
# A card below this probability is not searched. A long-trained policy is surer than it is right.
_UNLIKELY = 1e-5
_PRIOR = 0.01  # tricks per nat: how far the policy is trusted against the noise of the samples
_ENDING_CARDS = 14  # the solver is tried with this many cards left, or fewer
_POSITIONS_PER_DEAL = 10_000  # about the solver's work in the time that one sampled deal takes


class SearchAgent(Searcher):
    """Tries the network's likeliest cards in sampled deals, and solves endings.

    `budget` is the most deals for a card. Up to `width` cards are each played on for `depth` cards
    by the network, which then gives the value. In a deal, each side sees only its own observation.
    """

    def __init__(
        self,
        seed: int | None = None,
        network: str | Path = STRONGEST_NETWORK,
        budget: int = 128,
        width: int = 5,
        depth: int = 8,
        module: str = "",
    ) -> None:
        self._budget = count("budget", budget, 1, MAX_BUDGET)
        self._width = count("width", width, 1, rules.PILES + rules.HAND_CARDS)
        self._depth = count("depth", depth, 0, CARDS)
        file = checkpoint_file(str(network))
        self.model = load_network_agent(file, deterministic=True, module=module)
        self.model.network = frozen(self.model.network)
        self._compile()
        self.seed(seed)

    def expected_margin(self, observations: np.ndarray) -> np.ndarray:
        """The network's own estimate, without search."""
        return self.model.expected_margin(observations)

    def _compile(self) -> None:
        """Run the compiled parts once, so that this does not count against the time for a move."""
        step, rng = BatchEnv(1).reset(seed=0), np.random.default_rng(0)
        row = step.observation
        hands, _ = weigh_hands(self.model, playable_rows(row)[0], 2, rng)
        solve(row[0], hands, 0)
        pool_twins(row[0], self.model.probabilities(row, step.action_mask)[0])
        worlds = sample_worlds(row, hands[None], rng)
        worlds.play(worlds.observe()[1].argmax(axis=1))

    def _search(self, rows: np.ndarray, legal: np.ndarray) -> Iterable[np.ndarray]:
        return map(self._scores, rows, self.model.probabilities(rows, legal))

    def _scores(self, row: np.ndarray, policy: np.ndarray) -> np.ndarray:
        """A score (52,) for each card, given one observation and the network's policy for it."""
        pooled = pool_twins(row, policy)
        cards = np.argsort(-pooled, kind="stable")[: self._width]
        cards = cards[pooled[cards] >= _UNLIKELY]
        deck = row[LAYOUT["deck_suits"]].sum() * row[LAYOUT["deck_ranks"]].sum()
        cards_left = deck - row[LAYOUT["cards_played"].start] * observation.TIME_SCALE
        is_ending = cards_left <= _ENDING_CARDS
        if len(cards) == 1 and not is_ending:
            return pooled
        hands, weights = weigh_hands(self.model, row, (self._budget + 1) // 2, self._rng)
        if is_ending and len(values := solve(row, hands, self._budget * _POSITIONS_PER_DEAL)):
            return (weights[:, None] * values).sum(axis=0) + 1e-6 * policy  # only to break ties
        # Evenly spaced draws give each hand its share of the deals, with the least noise.
        draws = (self._rng.permutation(self._budget) + self._rng.random()) / self._budget
        dealt = hands[np.searchsorted(weights.cumsum()[:-1], draws)]
        deals = sample_worlds(row[None], dealt[None], self._rng)
        trust = _PRIOR * np.log(pooled[cards])
        return np.arange(CARDS) == race(self.model.network, deals, cards, trust, self._depth)
