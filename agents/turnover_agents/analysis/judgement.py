"""The one judgement of a position. Hints, chances, replays and `turnover analyze` all show it."""

from typing import NamedTuple

import numpy as np

from turnover_agents.analysis.mistakes import MIN_LOSS, is_clear, measures_at_stake
from turnover_agents.analysis.positions import Analysis, value_cards
from turnover_agents.search.card_values import CardValues
from turnover_agents.search.guided import SearchAgent
from turnover_env import Record


class Prospect(NamedTuple):
    """What a player can expect after a card. A chance is None where the judge has none."""

    margin: float  # the round's final margin
    pot: float | None  # the chance of winning the round
    equity: float | None  # the chance of winning the match


class Judgement(NamedTuple):
    """The values of every legal card in one position, so N is 1 in both kinds of values."""

    analysis: Analysis
    values: CardValues
    at_stake: list[str]  # the measures that count beside the tricks

    def loses(self, card: int, measure: str) -> bool:
        """Whether `card` is clearly below the best card in `measure`."""
        error = self.analysis.loss_errors[measure][0, card]
        return is_clear(self.analysis.losses[measure][0, card], error, MIN_LOSS[measure])

    @property
    def best(self) -> int:
        """The card with the most tricks, among those that clearly lose nothing at stake."""
        found = self.analysis

        def rank(card: int) -> tuple[list[bool], float, float]:
            losing = [self.loses(card, measure) for measure in self.at_stake]
            return losing, -found.margin[0, card], -found.policy[0, card]

        return min(np.flatnonzero(found.legal[0]).tolist(), key=rank)

    def prospect(self, card: int) -> Prospect:
        found = self.analysis
        pot, equity = (
            None if np.isnan(chance) else float(chance)
            for chance in (found.pot[0, card], found.equity[0, card])
        )
        return Prospect(float(found.margin[0, card]), pot, equity)


def judge_position(
    judge: SearchAgent,
    record: Record,
    seen: np.ndarray,
    *,
    seed: int = 0,
    played: int | None = None,
) -> Judgement:
    """Judge the observation `seen` (D,) of the player to move, somewhere in `record`.

    The values depend only on the observation, the judge and `seed`, and equal those of `analyze`.
    `played` is the card to which `values.reference_errors` refer.
    """
    search = judge.search_for(record.size).for_analysis()
    search.model.seed(seed)
    references = None if played is None else np.array([played])
    analysis, values = value_cards(search, seen[None], np.random.default_rng(seed), references)
    counted = dict.fromkeys([*measures_at_stake(record), str(analysis.measure[0])])
    known = [name for name in counted if not np.isnan(analysis.losses[name]).all()]
    return Judgement(analysis, values, [name for name in known if name != "margin"])
