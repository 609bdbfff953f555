"""A value network as a guide for search. It values positions in which both hands are known."""

from collections.abc import Callable

import numpy as np
import torch

from turnover_agents.networks.network import OUTCOMES
from turnover_agents.networks.value_network import ValueNetwork
from turnover_agents.search.beliefs import weigh_hands
from turnover_agents.search.equivalent_cards import representatives
from turnover_agents.search.model import Model
from turnover_agents.search.sampled_deals import playable_rows
from turnover_env import BatchEnv, Positions, rules
from turnover_env.cards import CARDS
from turnover_env.engine.games import Games
from turnover_env.engine.sampling import sample_worlds
from turnover_env.errors import InputError
from turnover_env.positions import positions_of
from turnover_env.view import by_size

# Takes M worlds and their roots (M,), and gives K values (M, K) for each world.
Measure = Callable[[Positions, np.ndarray], np.ndarray]

HANDS = 26  # the opponent's hands over which a value is averaged, by default
_TIE = 1e-4  # tricks
_WORLDS = 2048  # at once, which bounds memory
_PRIOR_TEMPERATURE = 0.1  # tricks: turns the values of cards into the priors of a search
_REPLY_TEMPERATURE = 0.2  # the same for the chances of the opponent's replies


def with_exact_ties(values: np.ndarray) -> np.ndarray:
    """`values` (N, 52), with those that differ from a row's best only by rounding made equal.

    Rounding depends on the batch, and must not decide between cards that mirror each other.
    """
    best = values.max(axis=1, keepdims=True)
    return np.where(values > best - _TIE, best, values)


class ValueModel(Model):
    """Values a card at the end of its trick, after the best reply.

    For an observation, it averages over `hands` of the opponent's possible hands. With
    `infers_hand`, it weights them by the opponent's latest replies.
    """

    network: ValueNetwork
    explains_leads = False  # that would mean trying every reply to every lead, for little evidence
    may_repeat_hands = True

    def __init__(
        self,
        network: ValueNetwork,
        depth: int | None = None,
        *,
        hands: int = HANDS,
        infers_hand: bool = False,
    ) -> None:
        if depth is not None:
            raise InputError("search with a value network takes no depth")
        self.network, self._hands, self._infers_hand = network, hands, infers_hand
        self.seed(0)

    def seed(self, n: int | None) -> None:
        self._rng = np.random.default_rng(n)

    def card_values(self, rows: np.ndarray, legal: np.ndarray) -> np.ndarray:
        """The expected final margin (N, 52) after each card, and -inf for an illegal one."""
        values = with_exact_ties(self._averages(rows, self._world_values, CARDS))
        # Only the lowest of equivalent cards has a value so far.
        same = representatives(rows, np.zeros(legal.shape, np.float32), True)
        return np.where(legal, np.take_along_axis(values, same, axis=1), -np.inf)

    def priors(self, rows: np.ndarray, legal: np.ndarray) -> np.ndarray:
        logits = self.card_values(playable_rows(rows), legal) / _PRIOR_TEMPERATURE
        return torch.from_numpy(logits).softmax(dim=1).numpy()

    def play_chances(self, worlds: Games, cards: np.ndarray, roots: np.ndarray) -> np.ndarray:
        """The chances cover equivalent cards too.

        Of a root's worlds that give the follower the same legal cards in the suit led and in
        trumps, only one is valued.
        """
        p = worlds.position
        suits = rules.suit_cards(rules.suit_of(p.last)) | rules.trumps(worlds.size.variant)
        _, options = np.unique(worlds.legal()[0] & suits, return_inverse=True)
        keys = (roots * CARDS + p.count) * len(options) + options
        _, firsts, copies = np.unique(keys, return_index=True, return_inverse=True)
        values = self.network.card_values(positions_of(worlds)[firsts])
        odds = np.exp((values - np.nanmax(values, axis=1, keepdims=True)) / _REPLY_TEMPERATURE)
        # Only the lowest of equivalent cards has a value.
        is_below = np.arange(CARDS) <= cards[firsts, None]
        played = (np.isfinite(odds) * is_below * np.arange(CARDS)).argmax(axis=1)
        return (odds[range(len(odds)), played] / np.nansum(odds, axis=1))[copies]

    def values_after(
        self, worlds: Games, cards: np.ndarray, roots: np.ndarray, *, with_outcomes: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        after = positions_of(worlds).play(cards)
        margins = self.network.margins(after, 0)
        if with_outcomes:
            return margins, self.network.outcomes(after, 0)
        return margins, np.zeros((len(cards), OUTCOMES), np.float32)

    def opening_outcomes(self, openings: BatchEnv) -> np.ndarray:
        positions = openings.positions()
        return self.network.outcomes(positions, positions.player)

    def expected_margin(self, rows: np.ndarray) -> np.ndarray:
        self.network.require_trained("margin", "expected_margin")
        return self._averages(playable_rows(rows), self._world_values, CARDS).max(axis=1)

    def outcome_probabilities(self, rows: np.ndarray) -> np.ndarray:
        self.network.require_trained("outcome", "outcome_probabilities")
        rows = playable_rows(rows)
        best = self._averages(rows, self._world_values, CARDS).argmax(axis=1)

        def outcomes(worlds: Positions, roots: np.ndarray) -> np.ndarray:
            return self.network.outcomes(worlds.play(best[roots]), 0)

        return self._averages(rows, outcomes, OUTCOMES)

    def _world_values(self, worlds: Positions, roots: np.ndarray) -> np.ndarray:
        return np.nan_to_num(self.network.card_values(worlds), copy=False, nan=-np.inf)

    def _averages(self, rows: np.ndarray, measure: Measure, columns: int) -> np.ndarray:
        """The mean (N, columns) of `measure` over the possible hands, for observations `rows`."""
        found, step = np.empty((len(rows), columns)), max(_WORLDS // self._hands, 1)
        evidence = self if self._infers_hand else None
        for _, group in by_size(rows):
            for part in np.split(group, range(step, len(group), step)):
                hands, weights = weigh_hands(evidence, rows[part], self._hands, self._rng)
                row, hand = np.nonzero(weights)
                worlds = positions_of(sample_worlds(rows[part], hands, self._rng))
                values = measure(worlds[weights.ravel() > 0], part[row])
                weighted = values * weights[row, hand, None]
                found[part] = np.add.reduceat(weighted, np.flatnonzero(hand == 0))
        return found
