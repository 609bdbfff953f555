"""A value network as a guide for search. It values positions in which both hands are known."""

from collections.abc import Callable

import numpy as np
import torch

from turnover_agents.networks.network import OUTCOMES
from turnover_agents.networks.value_network import ValueNetwork
from turnover_agents.search.beliefs import weigh_hands
from turnover_agents.search.legal_cards import representatives
from turnover_agents.search.model import Model
from turnover_agents.search.sampled_deals import playable_rows
from turnover_env import BatchEnv, Positions, rules
from turnover_env.cards import CARDS
from turnover_env.engine.games import Games
from turnover_env.engine.sampling import sample_worlds
from turnover_env.errors import InputError
from turnover_env.positions import positions_of
from turnover_env.view import by_setup

# A function from M worlds and their roots (M,) to C numbers for each world, (M, C).
WorldFunction = Callable[[Positions, np.ndarray], np.ndarray]

DEFAULT_HANDS = 26  # how many of the opponent's hands a value is averaged over
_TIE_TOLERANCE = 1e-4  # in tricks
_MAX_WORLDS = 2048  # the most that are valued at once, which bounds memory

# A softmax turns the values of cards into probabilities. Its temperatures are in tricks.
_PRIOR_TEMPERATURE = 0.1  # for the priors of a search
_REPLY_TEMPERATURE = 0.2  # for the chances of the opponent's replies


def with_exact_ties(values: np.ndarray) -> np.ndarray:
    """`values` (N, 52), with those that differ from a row's best only by rounding made equal.

    Rounding depends on the batch, and must not decide between cards that mirror each other.
    """
    best = values.max(axis=1, keepdims=True)
    return np.where(values > best - _TIE_TOLERANCE, best, values)


class ValueModel(Model):
    """Values a card at the end of its trick, after the best reply.

    For an observation, it averages over `hands` of the opponent's possible hands. With
    `infers_hand`, it weights them by the opponent's latest replies.
    """

    network: ValueNetwork
    # The chance of a lead would need every reply to every lead, and it would give little evidence.
    explains_leads = False
    may_repeat_hands = True

    def __init__(
        self,
        network: ValueNetwork,
        depth: int | None = None,
        *,
        hands: int = DEFAULT_HANDS,
        infers_hand: bool = False,
    ) -> None:
        if depth is not None:
            raise InputError("search with a value network takes no depth")
        self.network = network
        self._hands = hands
        self._infers_hand = infers_hand
        self.seed(0)

    def seed(self, n: int | None) -> None:
        self._rng = np.random.default_rng(n)

    def card_values(self, rows: np.ndarray, legal: np.ndarray) -> np.ndarray:
        """The expected final margin (N, 52) after each card, and -inf for an illegal one."""
        values = with_exact_ties(self._distinct_card_values(rows))
        # With a flat policy, each card is represented by the lowest that is equivalent to it.
        flat_policy = np.zeros(legal.shape, np.float32)
        lowest_equivalent = representatives(rows, flat_policy, by_secrecy=True)
        return np.where(legal, np.take_along_axis(values, lowest_equivalent, axis=1), -np.inf)

    def priors(self, rows: np.ndarray, legal: np.ndarray) -> np.ndarray:
        logits = self.card_values(playable_rows(rows), legal) / _PRIOR_TEMPERATURE
        return torch.from_numpy(logits).softmax(dim=1).numpy()

    def play_chances(self, worlds: Games, cards: np.ndarray, roots: np.ndarray) -> np.ndarray:
        """The chance (M,) that each follower replies with its card or with an equivalent one.

        To save time, worlds share one result if they have the same root, are at the same play, and
        give the follower the same legal cards in the suit led and in trumps.
        """
        p = worlds.position
        suit_led = rules.suit_cards(rules.suit_of(p.last))
        legal_sets, _ = worlds.legal()
        relevant_cards = legal_sets & (suit_led | rules.trumps(worlds.setup.variant))
        _, set_numbers = np.unique(relevant_cards, return_inverse=True)
        keys = (roots * CARDS + p.count) * len(set_numbers) + set_numbers
        _, distinct, inverse = np.unique(keys, return_index=True, return_inverse=True)

        values = self.network.card_values(positions_of(worlds)[distinct])
        odds = np.exp((values - np.nanmax(values, axis=1, keepdims=True)) / _REPLY_TEMPERATURE)
        # Of equivalent cards, only the lowest has a value. So the card that was played is
        # represented by the highest card with a value that is not above it.
        every_card = np.arange(CARDS)
        may_represent = np.isfinite(odds) & (every_card <= cards[distinct, None])
        played = np.where(may_represent, every_card, 0).argmax(axis=1)
        chances = odds[np.arange(len(odds)), played] / np.nansum(odds, axis=1)
        return chances[inverse]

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
        return self._distinct_card_values(playable_rows(rows)).max(axis=1)

    def outcome_probabilities(self, rows: np.ndarray) -> np.ndarray:
        self.network.require_trained("outcome", "outcome_probabilities")
        rows = playable_rows(rows)
        best_cards = self._distinct_card_values(rows).argmax(axis=1)

        def outcomes_after_best_card(worlds: Positions, roots: np.ndarray) -> np.ndarray:
            return self.network.outcomes(worlds.play(best_cards[roots]), 0)

        return self._mean_over_hands(rows, outcomes_after_best_card, OUTCOMES)

    def _distinct_card_values(self, rows: np.ndarray) -> np.ndarray:
        """The values (N, 52) of the lowest of each group of equivalent cards, and else -inf."""

        def values_in(worlds: Positions, roots: np.ndarray) -> np.ndarray:
            return np.nan_to_num(self.network.card_values(worlds), copy=False, nan=-np.inf)

        return self._mean_over_hands(rows, values_in, CARDS)

    def _mean_over_hands(
        self, rows: np.ndarray, function: WorldFunction, columns: int
    ) -> np.ndarray:
        """The weighted mean (N, columns) of `function` over the opponent's possible hands."""
        means = np.empty((len(rows), columns))
        batch_size = max(_MAX_WORLDS // self._hands, 1)
        opponent_model = self if self._infers_hand else None
        for _, group in by_setup(rows):
            for start in range(0, len(group), batch_size):
                batch = group[start : start + batch_size]
                hands, weights = weigh_hands(opponent_model, rows[batch], self._hands, self._rng)
                worlds = positions_of(sample_worlds(rows[batch], hands, self._rng))
                row, hand = np.nonzero(weights)
                values = function(worlds[weights.ravel() > 0], batch[row])
                weighted = values * weights[row, hand, None]
                # The worlds of one observation are adjacent, and begin with its hand 0.
                means[batch] = np.add.reduceat(weighted, np.flatnonzero(hand == 0))
        return means
