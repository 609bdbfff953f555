"""A network with search at play time."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from turnover_agents.core.names import STRONGEST_NETWORK, checkpoint_file
from turnover_agents.networks.fast_inference import for_inference
from turnover_agents.networks.network_agent import load_network_agent
from turnover_agents.search.beliefs import weigh_hands
from turnover_agents.search.equivalent_cards import merge_equivalent_cards
from turnover_agents.search.lookahead import select_best_card
from turnover_agents.search.sampled_deals import playable_rows
from turnover_agents.search.searcher import Searcher
from turnover_agents.search.solver import solve
from turnover_env import LAYOUT, BatchEnv, observation, rules
from turnover_env.cards import CARDS
from turnover_env.engine.sampling import sample_worlds
from turnover_env.errors import count

MAX_BUDGET = 10_000
# A card below this probability is not searched. It is low because policies are overconfident.
_MIN_PROBABILITY = 1e-5
_PRIOR_WEIGHT = 0.01  # tricks per nat: the weight of log-probability in a card's score
_ENDING_CARDS = 14  # the solver is tried with this many cards left, or fewer
_POSITIONS_PER_DEAL = 10_000  # the solver visits about this many in the time of one sampled deal


class SearchAgent(Searcher):
    """Tries the network's likeliest cards in sampled deals, and solves endings exactly.

    In a sampled deal, each side chooses its cards from its own observation only.

    Args:
        seed: Fixes the sampled deals.
        network: A checkpoint, a run folder or the name of a shipped network.
        budget: The most deals in which one card is tried.
        width: The most cards that are tried.
        depth: The cards that the network plays after each, before it estimates the margin.
        module: The `file:Class` of the network, if it is a user's own module.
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
        self.model.network = for_inference(self.model.network)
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
        merge_equivalent_cards(row[0], self.model.probabilities(row, step.action_mask)[0])
        worlds = sample_worlds(row, hands[None], rng)
        worlds.play(worlds.legal()[1].argmax(axis=1))
        worlds.observe()

    def _search(self, rows: np.ndarray, legal: np.ndarray) -> Iterable[np.ndarray]:
        return map(self._scores, rows, self.model.probabilities(rows, legal))

    def _scores(self, row: np.ndarray, policy: np.ndarray) -> np.ndarray:
        """A score (52,) for each card, given one observation and the network's policy for it."""
        merged = merge_equivalent_cards(row, policy)
        cards = np.argsort(-merged, kind="stable")[: self._width]
        cards = cards[merged[cards] >= _MIN_PROBABILITY]
        deck = row[LAYOUT["deck_suits"]].sum() * row[LAYOUT["deck_ranks"]].sum()
        cards_left = deck - row[LAYOUT["cards_played"].start] * observation.TIME_SCALE
        is_ending = cards_left <= _ENDING_CARDS
        if len(cards) == 1 and not is_ending:
            return merged
        hands, weights = weigh_hands(self.model, row, (self._budget + 1) // 2, self._rng)
        if is_ending and len(values := solve(row, hands, self._budget * _POSITIONS_PER_DEAL)):
            return (weights[:, None] * values).sum(axis=0) + 1e-6 * policy  # only to break ties
        # Systematic sampling gives each hand its share of the deals, with little variance.
        draws = (self._rng.permutation(self._budget) + self._rng.random()) / self._budget
        dealt = hands[np.searchsorted(weights.cumsum()[:-1], draws)]
        deals = sample_worlds(row[None], dealt[None], self._rng)
        bonuses = _PRIOR_WEIGHT * np.log(merged[cards])
        return np.arange(CARDS) == select_best_card(
            self.model.network, deals, cards, bonuses, self._depth
        )
