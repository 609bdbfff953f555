"""The two fixed baselines. Published figures depend on them, so their play must not change."""

from functools import cache

import numpy as np

from turnover_agents.core.protocol import ShippedAgent
from turnover_agents.core.validation import checked
from turnover_env import LAYOUT, rules
from turnover_env.cards import CARDS, RANKS, card_mask, card_masks
from turnover_env.observation import variants

_RANK = np.arange(CARDS) % RANKS


@cache
def beats(variant: int) -> np.ndarray:
    """bool (52, 52): entry (led, card) says whether `card` wins the trick against `led`."""
    return card_masks(rules.beaters(np.arange(CARDS), variant)).astype(bool)


@cache
def _greedy_scores(variant: int) -> np.ndarray:
    """int8 (53, 52): each card's score as a reply to each card, and in the last row as a lead."""
    costs = _RANK + RANKS * card_mask(rules.trumps(variant))
    # Winning outweighs any difference in cost.
    replies = 2 * RANKS * (1 + beats(variant)) - costs
    leads = 1 + _RANK
    return np.vstack([replies, leads]).astype(np.int8)


class RandomAgent(ShippedAgent):
    """Plays each legal card with equal probability."""

    ignores_history = True

    def __init__(self, seed: int | None = None) -> None:
        self.seed(seed)

    def __repr__(self) -> str:
        return "<RandomAgent>"

    def seed(self, n: int | None) -> None:
        self._rng = np.random.default_rng(n)

    def act(self, observations: np.ndarray, action_masks: np.ndarray) -> np.ndarray:
        _, legal = checked(observations, action_masks)
        running_count = legal.cumsum(axis=1, dtype=np.int8)
        choices = running_count[:, -1]
        pick = (self._rng.random(len(legal)) * choices).astype(np.int8)
        return (running_count > pick[:, None]).argmax(axis=1)

    def probabilities(self, observations: np.ndarray, action_masks: np.ndarray) -> np.ndarray:
        _, legal = checked(observations, action_masks)
        return legal / np.maximum(legal.sum(axis=1, keepdims=True), 1)


class RuleAgent(ShippedAgent):
    """Plays the legal card with the highest score. A tie goes to the lowest card number."""

    ignores_history = True

    def __init__(self, seed: int | None = None) -> None:
        """Every agent takes a seed. This one makes no random choice."""

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"

    def scores(self, observations: np.ndarray, variant: int) -> np.ndarray:
        """A score (N, 52) for each card, in games that all have the rules `variant`."""
        raise NotImplementedError

    def act(self, observations: np.ndarray, action_masks: np.ndarray) -> np.ndarray:
        rows, legal = checked(observations, action_masks)
        scores = np.empty(legal.shape, np.float32)
        row_variants = variants(rows)
        for variant in np.flatnonzero(np.bincount(row_variants)).tolist():
            group = row_variants == variant
            group_rows = rows if group.all() else rows[group]  # This avoids a copy.
            scores[group] = self.scores(group_rows, variant)
        return np.where(legal, scores, np.float32("-inf")).argmax(axis=1)

    def probabilities(self, observations: np.ndarray, action_masks: np.ndarray) -> np.ndarray:
        chosen = self.act(observations, action_masks)[:, None] == np.arange(CARDS)
        return (chosen & (np.asarray(action_masks) != 0)).astype(np.float64)


class GreedyAgent(RuleAgent):
    """Leads its highest rank. Follows with its lowest winning card, or else its lowest card.

    When it follows, every trump counts as higher than every other card.
    """

    def scores(self, observations: np.ndarray, variant: int) -> np.ndarray:
        following = observations[:, LAYOUT["following"].start] > 0
        led = observations[:, LAYOUT["led"]].argmax(axis=1)
        return _greedy_scores(variant)[np.where(following, led, CARDS)]
