"""The search that the `search` agent, analysis and reviews share.

It works on many positions at once, in three steps:

1. It weighs the hands that the opponent may hold.
2. It solves a position exactly if few enough cards are left.
3. Otherwise it samples deals of the hidden cards, and the model values each candidate card in each.

In the shapes, N counts positions, W the candidate cards of a position, K the opponent's hands,
B the sampled deals, and Q the measures. Q is 1, for the margin alone, or all `objectives.MEASURES`.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from turnover_agents.search.beliefs import ALL_HANDS, draw_hands, weigh_hands
from turnover_agents.search.legal_cards import representatives
from turnover_agents.search.model import PROBABILITY_FLOOR, Model
from turnover_agents.search.objectives import MARGIN, Objective
from turnover_agents.search.solver import solve
from turnover_env import LAYOUT, observation, rules
from turnover_env.cards import CARDS, NO_CARD, card_masks
from turnover_env.engine.sampling import sample_worlds
from turnover_env.options import Setup
from turnover_env.view import by_setup

# A card below this probability is not searched. It is low because policies are overconfident.
_MIN_PROBABILITY = 1e-6

# A card's score is its value plus a multiple of its log-probability, in tricks per nat. In a solved
# ending and in analysis, the log-probability only breaks ties.
_PRIOR_WEIGHT = 0.01
_TIE_BREAK_WEIGHT = 1e-6

# After each of these fractions of the deals, the cards that are clearly worse are dropped.
_PRUNING_FRACTIONS = (1 / 8, 1 / 4, 1 / 2)
_MIN_DEALS_TO_PRUNE = 8  # with fewer, noise would drop good cards
_MAX_GAP = 1.5  # a card is dropped when it is more standard errors than this below the best

_POSITIONS_PER_DEAL = 10_000  # the solver visits about this many in the time of one sampled deal

# The most deals that are held at once, which bounds memory.
_CPU_DEALS = 1 << 13
_GPU_DEALS = 1 << 16


class CardValues(NamedTuple):
    """What search found in N positions. A card that was not valued has NaN."""

    means: np.ndarray  # (N, 52, Q)
    errors: np.ndarray  # (N, 52, Q): the standard errors of `means`, from the sampling of deals
    gap_errors: np.ndarray  # (N, 52, Q): the standard errors of the differences from the best card
    reference_errors: np.ndarray  # (N, 52, Q): the same for the differences from a reference card
    best: np.ndarray  # (N,): the card to play
    is_solved: np.ndarray  # bool (N,): whether the solver gave the values
    opponent_holds: np.ndarray  # (N, 52): the chance that a card is in the opponent's hand


@dataclass
class _SearchState:
    """A search in progress over N positions. A position's candidates are listed likeliest first."""

    rows: np.ndarray  # (N, D)
    utilities: np.ndarray  # (N, Q, 29): the utility of each final margin, in each measure
    hands: np.ndarray  # (N, K): the opponent's possible hands
    weights: np.ndarray  # (N, K): their probabilities
    cards: np.ndarray  # (N, W): the candidates
    priors: np.ndarray  # (N, W): their probabilities, which are 0 for padding
    is_active: np.ndarray  # bool (N, W): the candidates that are still being compared
    samples: np.ndarray  # (N, W, Q, B): each candidate's value in each deal
    is_solved: np.ndarray  # bool (N,)

    def best_column(self, scores: np.ndarray) -> np.ndarray:
        """The index (N,) of the active candidate with the highest of `scores` (N, W)."""
        return np.where(self.is_active, scores, -np.inf).argmax(axis=1)

    def by_card(self, values: np.ndarray) -> np.ndarray:
        """`values` (N, W, Q) arranged by card (N, 52, Q), with NaN unless the card is active."""
        positions, _, measures = values.shape
        arranged = np.full((positions, CARDS, measures), np.nan)
        active_values = np.where(self.is_active[:, :, None], values, np.nan)
        arranged[np.arange(positions)[:, None], self.cards] = active_values
        return arranged

    def errors(self, samples: np.ndarray) -> np.ndarray:
        """The standard errors (N, 52, Q) of the means of `samples` (N, W, Q, B), or 0 if solved."""
        is_sampled = ~self.is_solved[:, None, None]
        return self.by_card(_standard_error(samples) * is_sampled)

    def gap_errors(self, columns: np.ndarray) -> np.ndarray:
        """The standard errors (N, 52, Q) of the differences from the candidates at `columns`.

        `columns` is (N, Q), or (N, 1) for the same candidate in every measure.
        """
        baselines = np.take_along_axis(self.samples, columns[:, None, :, None], axis=1)
        return self.errors(self.samples - baselines)


@dataclass(frozen=True, kw_only=True)
class CardSearch:
    """A search with its settings. docs/players.md describes the method."""

    model: Model
    objective: Objective
    budget: int  # the most deals in which a card is tried
    hands: int  # the most hands of the opponent that are considered
    width: int  # the most cards that are tried for a move
    endings: int  # the solver is tried with this many cards left, or fewer
    infers_hand: bool = True  # whether the opponent's plays are evidence about its hand

    def for_analysis(self, *, infers_hand: bool = True) -> "CardSearch":
        """This search with every possible hand, and at least two deals, for a standard error."""
        return replace(self, budget=max(self.budget, 2), hands=ALL_HANDS, infers_hand=infers_hand)

    def choose(
        self, rows: np.ndarray, policy: np.ndarray, legal: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """The best card (N,) among the `width` likeliest, for observations `rows` (N, D).

        `policy` (N, 52) is the network's, and `legal` (N, 52) is the mask. Once a card is clearly
        worse than another, no more deals are spent on it.
        """
        priors, tried = _likeliest_cards(rows, policy, legal, self.width)
        cards = priors.argmax(axis=1)
        for setup, batch in self._batches(rows):
            # The solver values every distinct card, however unlikely.
            is_ending = self._is_ending(rows[batch], setup)
            candidates = np.where(is_ending[:, None], priors[batch] > 0, tried[batch])
            unforced = batch[candidates.sum(axis=1) > 1]
            if len(unforced):
                cards[unforced] = self._choose_in_batch(
                    rows[unforced], setup, priors[unforced], tried[unforced], rng
                )
        return cards

    def best_by_measure(
        self, rows: np.ndarray, policy: np.ndarray, legal: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """The best card (N, Q) in each measure, among those that `choose` would try."""
        _, tried = _likeliest_cards(rows, policy, legal, self.width)
        for setup, batch in self._batches(rows):
            is_ending = self._is_ending(rows[batch], setup)
            tried[batch] |= legal[batch] & is_ending[:, None]
        return np.nanargmax(self.evaluate(rows, policy, tried, rng).means, axis=1)

    def evaluate(
        self,
        rows: np.ndarray,
        policy: np.ndarray,
        wanted: np.ndarray,
        rng: np.random.Generator,
        references: np.ndarray | None = None,
    ) -> CardValues:
        """Value the legal cards `wanted`, bool (N, 52), in all deals and in every measure.

        `references` (N,) are the cards to which `reference_errors` refer, and must be among those
        wanted. Without them, that field is not valid.
        """
        representative = representatives(rows, policy)
        tried = _pool_equivalent(wanted, representative) > 0
        priors = np.maximum(_pool_equivalent(policy, representative), PROBABILITY_FLOOR) * tried
        if references is None:
            references = np.full(len(rows), NO_CARD)
        else:
            references = representative[np.arange(len(rows)), references]

        batches, results = [], []
        for setup, batch in self._batches(rows):
            batches.append(batch)
            results.append(
                self._evaluate_batch(rows[batch], setup, priors[batch], references[batch], rng)
            )
        order = np.concatenate(batches).argsort()
        values = CardValues(*(np.concatenate(field)[order] for field in zip(*results, strict=True)))

        def copied_to_equivalent_cards(field: np.ndarray) -> np.ndarray:
            return np.take_along_axis(field, representative[:, :, None], axis=1)

        return values._replace(
            means=copied_to_equivalent_cards(values.means),
            errors=copied_to_equivalent_cards(values.errors),
            gap_errors=copied_to_equivalent_cards(values.gap_errors),
            reference_errors=copied_to_equivalent_cards(values.reference_errors),
        )

    def _batches(self, rows: np.ndarray) -> Iterator[tuple[Setup, np.ndarray]]:
        """The game and the indices of each group of rows that are searched together."""
        deals = _CPU_DEALS if self.model.network.device.type == "cpu" else _GPU_DEALS
        batch_size = max(deals // max(self.budget, self.hands), 1)
        for setup, group in by_setup(rows):
            for start in range(0, len(group), batch_size):
                yield setup, group[start : start + batch_size]

    def _choose_in_batch(
        self,
        rows: np.ndarray,
        setup: Setup,
        priors: np.ndarray,
        tried: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """The best card (N,). Only the objective is compared, and worse cards are dropped early."""
        every_row = np.arange(len(rows))
        goals = self.objective.measures(rows)
        utilities = self.objective.utilities(rows, setup, margin_only=bool((goals == MARGIN).all()))
        state = self._start(rows, priors, tried, utilities, rng)
        self._solve_endings(state, setup, goals[:, None])
        prior_weights = np.where(state.is_solved, _TIE_BREAK_WEIGHT, _PRIOR_WEIGHT)
        bonuses = self._prior_bonuses(state, prior_weights)
        dealt_hands = draw_hands(state.hands, state.weights, self.budget, rng)

        for start, stop in pairwise([0, *self._pruning_points(), self.budget]):
            is_undecided = ~state.is_solved & (state.is_active.sum(axis=1) > 1)
            self._sample(state, is_undecided, dealt_hands, slice(start, stop), rng)
            scores = state.samples[every_row, :, goals, :stop] + bonuses[:, :, None]  # (N, W, stop)
            best = state.best_column(scores.mean(axis=2))
            gaps = scores[every_row, best][:, None] - scores
            state.is_active &= gaps.mean(axis=2) <= _MAX_GAP * _standard_error(gaps)
        return state.cards[every_row, best]

    def _evaluate_batch(
        self,
        rows: np.ndarray,
        setup: Setup,
        priors: np.ndarray,
        references: np.ndarray,
        rng: np.random.Generator,
    ) -> CardValues:
        """The values of the cards with `priors` above 0, in every deal and every measure."""
        every_row = np.arange(len(rows))
        goals = self.objective.measures(rows)
        utilities = self.objective.utilities(rows, setup)
        measures = np.arange(utilities.shape[1])
        state = self._start(rows, priors, priors > 0, utilities, rng)
        self._solve_endings(state, setup, np.tile(measures, (len(rows), 1)))
        dealt_hands = draw_hands(state.hands, state.weights, self.budget, rng)
        self._sample(state, ~state.is_solved, dealt_hands, slice(None), rng)

        means = state.samples.mean(axis=3)
        bonuses = self._prior_bonuses(state, _TIE_BREAK_WEIGHT)
        best = state.best_column(means[every_row, :, goals] + bonuses)
        best_by_measure = np.stack([state.best_column(means[:, :, q]) for q in measures], axis=1)
        best_by_measure[every_row, goals] = best
        reference_columns = (state.cards == references[:, None]).argmax(axis=1)
        # A network can predict a margin that is no longer possible.
        means[:, :, MARGIN] = means[:, :, MARGIN].clip(*_margin_range(rows, setup))

        hand_masks = card_masks(state.hands.ravel()).reshape(*state.hands.shape, CARDS)
        return CardValues(
            means=state.by_card(means),
            errors=state.errors(state.samples),
            gap_errors=state.gap_errors(best_by_measure),
            reference_errors=state.gap_errors(reference_columns[:, None]),
            best=state.cards[every_row, best],
            is_solved=state.is_solved,
            opponent_holds=np.einsum("nk,nkc->nc", state.weights, hand_masks),
        )

    def _start(
        self,
        rows: np.ndarray,
        priors: np.ndarray,
        tried: np.ndarray,
        utilities: np.ndarray,
        rng: np.random.Generator,
    ) -> _SearchState:
        """Weigh the opponent's hands, and list the cards with `priors` (N, 52) above 0.

        Those that are `tried`, bool (N, 52), begin as active.
        """
        opponent_model = self.model if self.infers_hand else None
        hands, weights = weigh_hands(opponent_model, rows, self.hands, rng)
        most_candidates = (priors > 0).sum(axis=1).max()
        cards = np.argsort(-priors, axis=1, kind="stable")[:, :most_candidates]
        return _SearchState(
            rows=rows,
            utilities=utilities,
            hands=hands,
            weights=weights,
            cards=cards,
            priors=np.take_along_axis(priors, cards, axis=1),
            is_active=np.take_along_axis(tried, cards, axis=1),
            samples=np.zeros((*cards.shape, utilities.shape[1], self.budget)),
            is_solved=np.zeros(len(rows), bool),
        )

    def _is_ending(self, rows: np.ndarray, setup: Setup) -> np.ndarray:
        """Whether so few cards are left that the solver is tried, bool (N,)."""
        cards_played = rows[:, LAYOUT["cards_played"].start] * observation.TIME_SCALE
        return 2 * setup.tricks - cards_played <= self.endings

    def _solve_endings(self, state: _SearchState, setup: Setup, measures: np.ndarray) -> None:
        """Fill in exact values for each ending that the solver finishes within its budget.

        `measures[row]` has the indices of the measures that are needed for that position.
        """
        for row in np.flatnonzero(self._is_ending(state.rows, setup)).tolist():
            is_candidate = state.priors[row] > 0
            cards = state.cards[row, is_candidate]
            values = self._exact_values(state, row, cards, measures[row])
            if values is not None:
                state.is_solved[row] = True
                state.is_active[row] = is_candidate
                # The candidates come before any padding, and each deal gets the same exact value.
                state.samples[row][: len(cards), measures[row]] = values[:, :, None]

    def _exact_values(
        self, state: _SearchState, row: int, cards: np.ndarray, measures: np.ndarray
    ) -> np.ndarray | None:
        """One position's values (len(cards), len(measures)), or None if the solver gives up."""
        is_possible = state.weights[row] > 0
        hands = state.hands[row, is_possible]
        max_positions = self.budget * _POSITIONS_PER_DEAL
        values = []
        for utility in state.utilities[row, measures]:
            values_by_hand = solve(state.rows[row], cards, hands, utility, max_positions)
            if not len(values_by_hand):
                return None
            values.append(state.weights[row, is_possible] @ values_by_hand)
        return np.stack(values, axis=1)

    def _prior_bonuses(self, state: _SearchState, tricks_per_nat: np.ndarray | float) -> np.ndarray:
        """What each card's log-probability adds to its score (N, W), in the objective's unit."""
        goals = self.objective.measures(state.rows)
        goal_utilities = state.utilities[np.arange(len(state.rows)), goals]
        weights = tricks_per_nat * self.objective.trick_values(state.rows, goal_utilities)
        return weights[:, None] * np.log(np.maximum(state.priors, PROBABILITY_FLOOR))

    def _pruning_points(self) -> list[int]:
        """The numbers of deals after which the cards that are clearly worse are dropped."""
        points = [round(fraction * self.budget) for fraction in _PRUNING_FRACTIONS]
        return [deals for deals in points if deals >= _MIN_DEALS_TO_PRUNE]

    def _sample(
        self,
        state: _SearchState,
        wanted: np.ndarray,
        dealt_hands: np.ndarray,
        deals: slice,
        rng: np.random.Generator,
    ) -> None:
        """Value the active candidates of the `wanted` positions, bool (N,), in a range of `deals`.

        `dealt_hands` (N, B) has the opponent's hand in each deal.
        """
        if not wanted.any():
            return
        hands = dealt_hands[wanted, deals]
        cards = state.cards[wanted]
        utilities = state.utilities[wanted]
        deal_count = hands.shape[1]
        measure_count = utilities.shape[1]
        row, column = np.nonzero(state.is_active[wanted])

        # A position's candidates get the same deals, so that their differences vary less.
        worlds = sample_worlds(state.rows[wanted], hands, rng)
        world_indices = row[:, None] * deal_count + np.arange(deal_count)
        margins, outcomes = self.model.values_after(
            worlds.take(world_indices.ravel()),
            cards[row, column].repeat(deal_count),
            row.repeat(deal_count),
            with_outcomes=measure_count > 1,
        )
        values = np.zeros((*cards.shape, measure_count, deal_count))
        values[row, column] = utilities[row] @ outcomes.reshape(len(row), deal_count, -1).mT
        values[row, column, MARGIN] = margins.reshape(len(row), deal_count)
        state.samples[wanted, ..., deals] = values


def _likeliest_cards(
    rows: np.ndarray, policy: np.ndarray, legal: np.ndarray, width: int
) -> tuple[np.ndarray, np.ndarray]:
    """The probabilities (N, 52) of the distinct cards, and the `width` likeliest, bool (N, 52)."""
    legal_policy = np.maximum(policy, PROBABILITY_FLOOR) * legal
    priors = _pool_equivalent(legal_policy, representatives(rows, policy))
    ranks = np.argsort(-priors, axis=1, kind="stable").argsort(axis=1)
    return priors, (ranks < width) & (priors >= _MIN_PROBABILITY)


def _pool_equivalent(shares: np.ndarray, representative: np.ndarray) -> np.ndarray:
    """`shares` (N, 52), with each card's share moved to its `representative` (N, 52)."""
    pooled = np.zeros(shares.shape)
    np.add.at(pooled, (np.arange(len(shares))[:, None], representative), shares)
    return pooled


def _margin_range(rows: np.ndarray, setup: Setup) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and the highest final margin (N, 1) that are still possible."""
    tricks = np.rint(rows[:, LAYOUT["tricks"]] * rules.TRICKS_TO_WIN)
    opponent_tricks = np.rint(rows[:, LAYOUT["opponent_tricks"]] * rules.TRICKS_TO_WIN)
    to_win = rules.majority(setup.tricks)
    most_tricks = np.minimum(to_win, setup.tricks - opponent_tricks)
    most_opponent_tricks = np.minimum(to_win, setup.tricks - tricks)
    return tricks - most_opponent_tricks, most_tricks - opponent_tricks


def _standard_error(samples: np.ndarray) -> np.ndarray:
    """The standard error of the mean over the last axis. One sample gives 0."""
    return samples.std(axis=-1) / np.sqrt(max(samples.shape[-1] - 1, 1))
