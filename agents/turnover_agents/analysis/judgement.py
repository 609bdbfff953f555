"""The judgement of one position, which hints, chances, replays and `turnover analyze` all show."""

from typing import NamedTuple

import numpy as np

from turnover_agents.analysis.mistakes import MIN_LOSS, is_clear, measures_at_stake
from turnover_agents.analysis.positions import Analysis, value_cards
from turnover_agents.search.card_values import CardValues
from turnover_agents.search.guided import SearchAgent
from turnover_env import Record


class Prospect(NamedTuple):
    """What a player can expect after a card. A chance is None if the judge cannot give it."""

    margin: float  # the round's final margin
    pot: float | None  # the chance of winning the round
    equity: float | None  # the chance of winning the match


class Judgement(NamedTuple):
    """The values of every legal card in one position. N is 1 in `analysis` and in `values`."""

    analysis: Analysis
    values: CardValues
    at_stake: list[str]  # the measures that matter besides the tricks

    def loses(self, card: int, measure: str) -> bool:
        """Whether `card` is clearly below the best card in `measure`."""
        loss = self.analysis.losses[measure][0, card]
        error = self.analysis.loss_errors[measure][0, card]
        return is_clear(loss, error, MIN_LOSS[measure])

    @property
    def best(self) -> int:
        """The card with the highest margin, among those with no clear loss in a measure at stake.

        The network's policy breaks ties.
        """
        analysis = self.analysis

        def sort_key(card: int) -> tuple[list[bool], float, float]:
            clear_losses = [self.loses(card, measure) for measure in self.at_stake]
            return clear_losses, -analysis.margin[0, card], -analysis.policy[0, card]

        return min(np.flatnonzero(analysis.legal[0]).tolist(), key=sort_key)

    def prospect(self, card: int) -> Prospect:
        """What the player can expect after `card`."""
        return Prospect(
            margin=float(self.analysis.margin[0, card]),
            pot=_none_if_nan(self.analysis.pot[0, card]),
            equity=_none_if_nan(self.analysis.equity[0, card]),
        )


def _none_if_nan(chance: float) -> float | None:
    return None if np.isnan(chance) else float(chance)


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
    search = judge.search_for(record.setup).for_analysis()
    search.model.seed(seed)
    references = None if played is None else np.array([played])
    analysis, values = value_cards(search, seen[None], np.random.default_rng(seed), references)

    measures = measures_at_stake(record)
    objective = str(analysis.measure[0])
    if objective != "margin" and objective not in measures:
        measures.append(objective)
    # A judge without an outcome head has no values in these measures.
    at_stake = [name for name in measures if not np.isnan(analysis.losses[name]).all()]
    return Judgement(analysis, values, at_stake)
