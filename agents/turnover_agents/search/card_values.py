"""The search that `search`, analysis and review share. It works on many positions at once."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from turnover_agents.networks.network_agent import NetworkAgent
from turnover_agents.search.beliefs import ALL_HANDS, draw_hands, weigh_hands
from turnover_agents.search.equivalent_cards import representatives
from turnover_agents.search.lookahead import try_cards
from turnover_agents.search.objectives import MARGIN, Objective
from turnover_agents.search.sampled_deals import by_size
from turnover_agents.search.solver import solve
from turnover_env import LAYOUT, observation
from turnover_env.cards import CARDS, NO_CARD, card_masks
from turnover_env.engine.sampling import sample_worlds
from turnover_env.size import Size

# A card below this probability is not searched. It is low because policies are overconfident.
_MIN_PROBABILITY = 1e-6
_TINY = 1e-30  # stands in for a legal card's probability of 0
_PRIOR_WEIGHT = 0.01  # tricks per nat: the weight of log-probability in a card's score
_TIE_BREAK = 1e-6  # the same where it only breaks ties: in a solved ending, and in analysis
_ENDING_CARDS = 14  # the solver is tried with this many cards left, or fewer
_POSITIONS_PER_DEAL = 10_000  # the solver visits about this many in the time of one sampled deal
_STOPS = (1 / 8, 1 / 4, 1 / 2)  # the fractions of the deals after which worse cards are dropped
_MIN_DEALS = 8  # with fewer, noise would drop good cards
_MAX_GAP = 1.5  # a card is dropped when it is this many standard errors below the best
_CPU_DEALS, _GPU_DEALS = 1 << 13, 1 << 16  # deals that are held at once, which bounds memory


class CardValues(NamedTuple):
    """What search found in N positions, in Q of the `objectives.MEASURES`. NaN: not valued."""

    means: np.ndarray  # (N, 52, Q)
    errors: np.ndarray  # (N, 52, Q): standard errors, from the sampling of deals
    gap_errors: np.ndarray  # (N, 52, Q): those of the gap to a reference card, in the same deals
    best: np.ndarray  # (N,): the card to play
    is_solved: np.ndarray  # bool (N,)
    opponent_holds: np.ndarray  # (N, 52): the chance that a card is in the opponent's hand


@dataclass(frozen=True, kw_only=True)
class CardSearch:
    """The settings of a search. docs/players.md describes the method."""

    model: NetworkAgent
    objective: Objective
    budget: int  # the most deals in which a card is tried
    depth: int
    hands: int  # the most hands of the opponent that are considered
    infers_hand: bool = True  # whether the opponent's plays are evidence about its hand

    def for_analysis(self, *, infers_hand: bool = True) -> "CardSearch":
        """This search with every possible hand, and with the two deals that an error needs."""
        return replace(self, budget=max(self.budget, 2), hands=ALL_HANDS, infers_hand=infers_hand)

    def choose(
        self,
        rows: np.ndarray,
        policy: np.ndarray,
        legal: np.ndarray,
        width: int,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """The best card (N,) among the `width` likeliest, for observations `rows` (N, D).

        It spends no deals on a card that is clearly worse. `policy` (N, 52) is the network's.
        """
        priors, tried = _likeliest(rows, policy, legal, width)
        cards = priors.argmax(axis=1)
        for size, part in self._parts(rows):
            candidates = np.where(_is_ending(rows[part], size)[:, None], priors[part], tried[part])
            if len(part := part[np.count_nonzero(candidates, axis=1) > 1]):
                found = self._search(
                    rows[part], size, priors[part], tried[part], rng, is_full=False
                )
                cards[part] = found.best
        return cards

    def best_by_measure(
        self,
        rows: np.ndarray,
        policy: np.ndarray,
        legal: np.ndarray,
        width: int,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """The best card (N, Q) in each measure, among those that `choose` would try."""
        tried = _likeliest(rows, policy, legal, width)[1]
        for size, part in self._parts(rows):
            tried[part] |= legal[part] & _is_ending(rows[part], size)[:, None]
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

        Gaps are from the wanted cards `references` (N,), or else from the best in each measure.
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
            self._search(
                rows[part],
                size,
                priors[part],
                tried[part],
                rng,
                is_full=True,
                references=bases[part],
            )
            for size, part in parts
        ]
        order = np.concatenate([part for _, part in parts]).argsort()
        fields = [np.concatenate(field)[order] for field in zip(*results, strict=True)]
        fields[:3] = (np.take_along_axis(field, same[:, :, None], axis=1) for field in fields[:3])
        return CardValues(*fields)

    def _parts(self, rows: np.ndarray) -> Iterator[tuple[Size, np.ndarray]]:
        """Groups of rows to search together: their size of game, and their indices."""
        deals = _CPU_DEALS if self.model.network.device.type == "cpu" else _GPU_DEALS
        count = max(deals // max(self.budget, self.hands), 1)
        for size, group in by_size(rows):
            for start in range(0, len(group), count):
                yield size, group[start : start + count]

    def _search(
        self,
        rows: np.ndarray,
        size: Size,
        priors: np.ndarray,
        tried: np.ndarray,
        rng: np.random.Generator,
        *,
        is_full: bool,
        references: np.ndarray | int = NO_CARD,
    ) -> CardValues:
        """Solve for the cards with `priors` (N, 52) above 0, or else look ahead from those `tried`.

        Unless `is_full`, only `best` is complete: other measures and worse cards are skipped.
        """
        network, every = self.model.network, np.arange(len(rows))
        goals = self.objective.measures(rows)
        utilities = self.objective.utilities(rows, size, margin_only=not (is_full or goals.any()))
        hands, weights = weigh_hands(network if self.infers_hand else None, rows, self.hands, rng)

        # From here on, axis 1 runs over the W cards of a row, likeliest first.
        cards = np.argsort(-priors, axis=1, kind="stable")[:, : (priors > 0).sum(axis=1).max()]
        priors, alive = priors[every[:, None], cards], tried[every[:, None], cards]
        samples = np.zeros((*cards.shape, utilities.shape[1], self.budget))
        is_solved = np.zeros(len(rows), bool)
        for row in np.flatnonzero(_is_ending(rows, size)):
            listed, measures = priors[row] > 0, slice(None) if is_full else [goals[row]]
            exact = self._solve(
                rows[row], cards[row, listed], hands[row], weights[row], utilities[row, measures]
            )
            if exact is not None:
                is_solved[row], alive[row] = True, listed
                samples[row][: len(exact), measures] = exact[:, :, None]

        trick_values = self.objective.trick_values(rows, utilities[every, goals])
        bonuses = np.where(is_solved | is_full, _TIE_BREAK, _PRIOR_WEIGHT) * trick_values
        bonuses = bonuses[:, None] * np.log(np.maximum(priors, _TINY))
        dealt = draw_hands(hands, weights, self.budget, rng)
        for start, stop in pairwise([0, *([] if is_full else self._stops()), self.budget]):
            is_open = ~is_solved & (is_full | (alive.sum(axis=1) > 1))
            if is_open.any():
                samples[is_open, ..., start:stop] = self._look_ahead(
                    rows[is_open], dealt[is_open, start:stop], cards[is_open], alive[is_open],
                    utilities[is_open], rng,
                )  # fmt: skip
            scores = samples[every, :, goals, :stop] + bonuses[:, :, None]
            best = np.where(alive, scores.mean(axis=2), -np.inf).argmax(axis=1)
            if stop < self.budget:
                gaps = scores[every, best][:, None] - scores
                alive &= gaps.mean(axis=2) <= _MAX_GAP * _standard_error(gaps)

        def by_card(values: np.ndarray) -> np.ndarray:
            spread = np.full((len(rows), CARDS, values.shape[2]), np.nan)
            spread[every[:, None], cards] = np.where(alive[:, :, None], values, np.nan)
            return spread

        means, is_base = samples.mean(axis=3), cards == np.reshape(references, (-1, 1))
        bases = np.where(alive[:, :, None], means, -np.inf).argmax(axis=1)  # (N, Q)
        bases[every, goals] = best
        bases = np.where(is_base.any(axis=1)[:, None], is_base.argmax(axis=1)[:, None], bases)
        gaps = samples - np.take_along_axis(samples, bases[:, None, :, None], axis=1)
        is_sampled = ~is_solved[:, None, None]
        held = card_masks(hands.ravel()).reshape(*hands.shape, CARDS)
        return CardValues(
            means=by_card(means),
            errors=by_card(_standard_error(samples) * is_sampled),
            gap_errors=by_card(_standard_error(gaps) * is_sampled),
            best=cards[every, best],
            is_solved=is_solved,
            opponent_holds=np.einsum("nk,nkc->nc", weights, held),
        )

    def _stops(self) -> list[int]:
        """The numbers of deals after which worse cards are dropped."""
        return [stop for share in _STOPS if (stop := round(share * self.budget)) >= _MIN_DEALS]

    def _solve(
        self,
        row: np.ndarray,
        cards: np.ndarray,
        hands: np.ndarray,
        weights: np.ndarray,
        utilities: np.ndarray,
    ) -> np.ndarray | None:
        """The values (C, Q) of `cards` (C,) in one ending, or None if it is too large."""
        hands, weights, values = hands[weights > 0], weights[weights > 0], []
        for utility in utilities:
            by_hand = solve(row, cards, hands, utility, self.budget * _POSITIONS_PER_DEAL)
            if not len(by_hand):
                return None
            values.append(weights @ by_hand)
        return np.stack(values, axis=1)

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
        margins, outcomes = try_cards(
            self.model.network,
            sample_worlds(rows, dealt, rng).take(deals),
            row.repeat(count),
            cards[row, place].repeat(count),
            depth=self.depth,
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


def _is_ending(rows: np.ndarray, size: Size) -> np.ndarray:
    played = rows[:, LAYOUT["cards_played"].start] * observation.TIME_SCALE
    return 2 * size.tricks - played <= _ENDING_CARDS


def _standard_error(samples: np.ndarray) -> np.ndarray:
    """The standard error of the mean over the last axis. One sample gives 0."""
    return samples.std(axis=-1) / np.sqrt(max(samples.shape[-1] - 1, 1))
