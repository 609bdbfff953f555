"""The search that `search`, analysis and review share. It works on many positions at once."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from turnover_agents.search.beliefs import ALL_HANDS, draw_hands, weigh_hands
from turnover_agents.search.equivalent_cards import representatives
from turnover_agents.search.model import Model
from turnover_agents.search.objectives import MARGIN, Objective
from turnover_agents.search.solver import solve
from turnover_env import LAYOUT, observation, rules
from turnover_env.cards import CARDS, NO_CARD, card_masks
from turnover_env.engine.sampling import sample_worlds
from turnover_env.size import Size
from turnover_env.view import by_size

# A card below this probability is not searched. It is low because policies are overconfident.
_MIN_PROBABILITY = 1e-6
_TINY = 1e-30  # stands in for a legal card's probability of 0
_PRIOR_WEIGHT = 0.01  # tricks per nat: the weight of log-probability in a card's score
_TIE_BREAK = 1e-6  # the same where it only breaks ties: in a solved ending, and in analysis
_POSITIONS_PER_DEAL = 10_000  # the solver visits about this many in the time of one sampled deal
_STOPS = (1 / 8, 1 / 4, 1 / 2)  # the fractions of the deals after which worse cards are dropped
_MIN_DEALS = 8  # with fewer, noise would drop good cards
_MAX_GAP = 1.5  # a card is dropped when it is this many standard errors below the best
_CPU_DEALS, _GPU_DEALS = 1 << 13, 1 << 16  # deals that are held at once, which bounds memory


class CardValues(NamedTuple):
    """What search found in N positions, in Q of the `objectives.MEASURES`. NaN: not valued."""

    means: np.ndarray  # (N, 52, Q)
    errors: np.ndarray  # (N, 52, Q): standard errors, from the sampling of deals
    gap_errors: np.ndarray  # (N, 52, Q): those of the gap to the best card, in the same deals
    reference_errors: np.ndarray  # (N, 52, Q): the same for the gap to a reference card
    best: np.ndarray  # (N,): the card to play
    is_solved: np.ndarray  # bool (N,)
    opponent_holds: np.ndarray  # (N, 52): the chance that a card is in the opponent's hand


class _Trial(NamedTuple):
    """A search in progress over N positions. W runs over a row's cards, likeliest first."""

    rows: np.ndarray  # (N, D)
    utilities: np.ndarray  # (N, Q, 29)
    hands: np.ndarray  # (N, K): the opponent's possible hands
    weights: np.ndarray  # (N, K): their probabilities
    cards: np.ndarray  # (N, W)
    priors: np.ndarray  # (N, W)
    alive: np.ndarray  # bool (N, W): the cards that are still compared
    samples: np.ndarray  # (N, W, Q, B): each card's value in each of B deals
    is_solved: np.ndarray  # bool (N,)

    def highest(self, scores: np.ndarray) -> np.ndarray:
        """The index (N,) of the card that is alive and has the highest of `scores` (N, W)."""
        return np.where(self.alive, scores, -np.inf).argmax(axis=1)

    def by_card(self, values: np.ndarray) -> np.ndarray:
        """`values` (N, W, Q) as (N, 52, Q), with NaN for the cards that are not alive."""
        spread = np.full((len(values), CARDS, values.shape[2]), np.nan)
        known = np.where(self.alive[:, :, None], values, np.nan)
        spread[np.arange(len(values))[:, None], self.cards] = known
        return spread


@dataclass(frozen=True, kw_only=True)
class CardSearch:
    """The settings of a search. docs/players.md describes the method."""

    model: Model
    objective: Objective
    budget: int  # the most deals in which a card is tried
    hands: int  # the most hands of the opponent that are considered
    width: int  # the most cards that are tried for a move
    endings: int  # the solver is tried with this many cards left, or fewer
    infers_hand: bool = True  # whether the opponent's plays are evidence about its hand

    def for_analysis(self, *, infers_hand: bool = True) -> "CardSearch":
        """This search with every possible hand, and with the two deals that an error needs."""
        return replace(self, budget=max(self.budget, 2), hands=ALL_HANDS, infers_hand=infers_hand)

    def choose(
        self, rows: np.ndarray, policy: np.ndarray, legal: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """The best card (N,) among the `width` likeliest, for observations `rows` (N, D).

        It spends no deals on a card that is clearly worse. `policy` (N, 52) is the network's.
        """
        priors, tried = _likeliest(rows, policy, legal, self.width)
        cards = priors.argmax(axis=1)
        for size, part in self._parts(rows):
            candidates = np.where(
                self._is_ending(rows[part], size)[:, None], priors[part], tried[part]
            )
            if len(part := part[np.count_nonzero(candidates, axis=1) > 1]):
                cards[part] = self._select(rows[part], size, priors[part], tried[part], rng)
        return cards

    def best_by_measure(
        self, rows: np.ndarray, policy: np.ndarray, legal: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """The best card (N, Q) in each measure, among those that `choose` would try."""
        tried = _likeliest(rows, policy, legal, self.width)[1]
        for size, part in self._parts(rows):
            tried[part] |= legal[part] & self._is_ending(rows[part], size)[:, None]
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

        `references` (N,) are wanted cards. Without them, `reference_errors` mean nothing.
        """
        same = representatives(rows, policy)
        tried = _merged(wanted, same) > 0
        priors = np.maximum(_merged(policy, same), _TINY) * tried
        parts = list(self._parts(rows))
        bases = (
            np.full(len(rows), NO_CARD)
            if references is None
            else same[np.arange(len(rows)), references]
        )
        results = [
            self._measure(rows[part], size, priors[part], bases[part], rng) for size, part in parts
        ]
        order = np.concatenate([part for _, part in parts]).argsort()
        fields = [np.concatenate(field)[order] for field in zip(*results, strict=True)]
        # The first four fields are by card, and equivalent cards share their values.
        fields[:4] = (np.take_along_axis(field, same[:, :, None], axis=1) for field in fields[:4])
        return CardValues(*fields)

    def _parts(self, rows: np.ndarray) -> Iterator[tuple[Size, np.ndarray]]:
        """Groups of rows to search together: their size of game, and their indices."""
        deals = _CPU_DEALS if self.model.network.device.type == "cpu" else _GPU_DEALS
        count = max(deals // max(self.budget, self.hands), 1)
        for size, group in by_size(rows):
            for start in range(0, len(group), count):
                yield size, group[start : start + count]

    def _select(
        self,
        rows: np.ndarray,
        size: Size,
        priors: np.ndarray,
        tried: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """The best card (N,). Only the objective is measured, and worse cards are dropped early."""
        goals = self.objective.measures(rows)
        utilities = self.objective.utilities(rows, size, margin_only=not goals.any())
        trial = self._prepare(rows, priors, tried, utilities, rng)
        self._solve_endings(trial, size, goals[:, None])
        bonuses = self._bonuses(trial, np.where(trial.is_solved, _TIE_BREAK, _PRIOR_WEIGHT))
        dealt, every = (
            draw_hands(trial.hands, trial.weights, self.budget, rng),
            np.arange(len(rows)),
        )
        for start, stop in pairwise([0, *self._stops(), self.budget]):
            self._sample(trial, trial.alive.sum(axis=1) > 1, dealt, slice(start, stop), rng)
            scores = trial.samples[every, :, goals, :stop] + bonuses[:, :, None]
            best = trial.highest(scores.mean(axis=2))
            gaps = scores[every, best][:, None] - scores
            trial.alive[:] &= gaps.mean(axis=2) <= _MAX_GAP * _standard_error(gaps)
        return trial.cards[every, best]

    def _measure(
        self,
        rows: np.ndarray,
        size: Size,
        priors: np.ndarray,
        references: np.ndarray,
        rng: np.random.Generator,
    ) -> CardValues:
        """The values of the cards with `priors` above 0, in every deal and every measure."""
        goals, utilities = self.objective.measures(rows), self.objective.utilities(rows, size)
        trial, every = self._prepare(rows, priors, priors > 0, utilities, rng), np.arange(len(rows))
        self._solve_endings(trial, size, np.tile(np.arange(utilities.shape[1]), (len(rows), 1)))
        dealt = draw_hands(trial.hands, trial.weights, self.budget, rng)
        self._sample(trial, ~trial.is_solved, dealt, slice(None), rng)

        means, is_reference = trial.samples.mean(axis=3), trial.cards == references[:, None]
        best = trial.highest(means[every, :, goals] + self._bonuses(trial, _TIE_BREAK))
        bases = np.stack([trial.highest(each) for each in means.transpose(2, 0, 1)], axis=1)
        bases[every, goals] = best
        means[:, :, MARGIN] = means[:, :, MARGIN].clip(*_margin_range(rows, size))
        is_sampled = ~trial.is_solved[:, None, None]

        def gap_errors(places: np.ndarray) -> np.ndarray:
            """The errors (N, 52, Q) of the gaps to the cards at `places` (N, Q) or (N, 1)."""
            others = np.take_along_axis(trial.samples, places[:, None, :, None], axis=1)
            return trial.by_card(_standard_error(trial.samples - others) * is_sampled)

        held = card_masks(trial.hands.ravel()).reshape(*trial.hands.shape, CARDS)
        return CardValues(
            means=trial.by_card(means),
            errors=trial.by_card(_standard_error(trial.samples) * is_sampled),
            gap_errors=gap_errors(bases),
            reference_errors=gap_errors(is_reference.argmax(axis=1)[:, None]),
            best=trial.cards[every, best],
            is_solved=trial.is_solved,
            opponent_holds=np.einsum("nk,nkc->nc", trial.weights, held),
        )

    def _prepare(
        self,
        rows: np.ndarray,
        priors: np.ndarray,
        tried: np.ndarray,
        utilities: np.ndarray,
        rng: np.random.Generator,
    ) -> _Trial:
        """Weigh the opponent's hands, and list the cards with `priors` (N, 52) above 0."""
        evidence = self.model if self.infers_hand else None
        hands, weights = weigh_hands(evidence, rows, self.hands, rng)
        cards = np.argsort(-priors, axis=1, kind="stable")[:, : (priors > 0).sum(axis=1).max()]
        priors, alive = (np.take_along_axis(each, cards, axis=1) for each in (priors, tried))
        samples = np.zeros((*cards.shape, utilities.shape[1], self.budget))
        is_solved = np.zeros(len(rows), bool)
        return _Trial(rows, utilities, hands, weights, cards, priors, alive, samples, is_solved)

    def _solve_endings(self, trial: _Trial, size: Size, measures: np.ndarray) -> None:
        """Where the solver manages it, fill in every listed card's exact `measures` (N, K)."""
        for row in np.flatnonzero(self._is_ending(trial.rows, size)):
            listed, possible = trial.priors[row] > 0, trial.weights[row] > 0
            position = trial.rows[row], trial.cards[row, listed], trial.hands[row, possible]
            values = []
            for utility in trial.utilities[row, measures[row]]:
                if not len(by_hand := solve(*position, utility, self.budget * _POSITIONS_PER_DEAL)):
                    break
                values.append(trial.weights[row, possible] @ by_hand)
            else:
                trial.is_solved[row], trial.alive[row] = True, listed
                trial.samples[row][: listed.sum(), measures[row]] = np.stack(values, 1)[:, :, None]

    def _bonuses(self, trial: _Trial, tricks_per_nat: np.ndarray | float) -> np.ndarray:
        """What each card's log-probability adds to its score (N, W), in the objective's unit."""
        goals = trial.utilities[np.arange(len(trial.rows)), self.objective.measures(trial.rows)]
        weights = tricks_per_nat * self.objective.trick_values(trial.rows, goals)
        return weights[:, None] * np.log(np.maximum(trial.priors, _TINY))

    def _sample(
        self,
        trial: _Trial,
        wanted: np.ndarray,
        dealt: np.ndarray,
        deals: slice,
        rng: np.random.Generator,
    ) -> None:
        """Fill in `deals` of the unsolved rows that are `wanted` (N,), for hands `dealt` (N, B)."""
        if (is_open := wanted & ~trial.is_solved).any():
            parts = trial.rows, dealt[:, deals], trial.cards, trial.alive, trial.utilities
            rows, hands, cards, alive, utilities = (part[is_open] for part in parts)
            trial.samples[is_open, ..., deals] = self._look_ahead(
                rows, hands, cards, alive, utilities, rng
            )

    def _is_ending(self, rows: np.ndarray, size: Size) -> np.ndarray:
        played = rows[:, LAYOUT["cards_played"].start] * observation.TIME_SCALE
        return 2 * size.tricks - played <= self.endings

    def _stops(self) -> list[int]:
        """The numbers of deals after which worse cards are dropped."""
        return [stop for share in _STOPS if (stop := round(share * self.budget)) >= _MIN_DEALS]

    def _look_ahead(
        self,
        rows: np.ndarray,
        dealt: np.ndarray,
        cards: np.ndarray,
        alive: np.ndarray,
        utilities: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """The values (N, W, Q, K) of `cards` (N, W) that are `alive`, for hands `dealt` (N, K)."""
        (row, place), count = np.nonzero(alive), dealt.shape[1]
        # The cards of a row get the same deals, which reduces the variance of their differences.
        deals = (row[:, None] * count + np.arange(count)).ravel()
        margins, outcomes = self.model.values_after(
            sample_worlds(rows, dealt, rng).take(deals),
            cards[row, place].repeat(count),
            row.repeat(count),
            with_outcomes=utilities.shape[1] > 1,
        )
        values = np.zeros((*cards.shape, utilities.shape[1], count))
        values[row, place] = utilities[row] @ outcomes.reshape(len(row), count, -1).mT
        values[row, place, MARGIN] = margins.reshape(len(row), count)
        return values


def _likeliest(
    rows: np.ndarray, policy: np.ndarray, legal: np.ndarray, width: int
) -> tuple[np.ndarray, np.ndarray]:
    """The probabilities (N, 52) of the distinct cards, and the `width` likeliest, bool (N, 52)."""
    priors = _merged(np.maximum(policy, _TINY) * legal, representatives(rows, policy))
    ranks = np.argsort(-priors, axis=1, kind="stable").argsort(axis=1)
    return priors, (ranks < width) & (priors >= _MIN_PROBABILITY)


def _merged(policy: np.ndarray, same: np.ndarray) -> np.ndarray:
    """`policy` (N, 52), with each card's share moved to its representative in `same` (N, 52)."""
    merged = np.zeros(policy.shape)
    np.add.at(merged, (np.arange(len(same))[:, None], same), policy)
    return merged


def _margin_range(rows: np.ndarray, size: Size) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and the highest final margin (N, 1) that remain. A network may exceed them."""
    own, other = (
        np.rint(rows[:, LAYOUT[name]] * rules.TRICKS_TO_WIN)
        for name in ("tricks", "opponent_tricks")
    )
    goal = rules.majority(size.tricks)
    return own - np.minimum(goal, size.tricks - own), np.minimum(goal, size.tricks - other) - other


def _standard_error(samples: np.ndarray) -> np.ndarray:
    """The standard error of the mean over the last axis. One sample gives 0."""
    return samples.std(axis=-1) / np.sqrt(max(samples.shape[-1] - 1, 1))
