"""What a player can play for. Each measure is a utility of the round's final margin."""

from dataclasses import asdict

import numpy as np

from turnover_agents.search.match_equity import MARGINS, MatchEquityTable, final_tricks
from turnover_agents.search.model import Model
from turnover_env import LAYOUT, BatchEnv
from turnover_env.errors import one_of
from turnover_env.observation import decode_points
from turnover_env.options import Setup

# The measures are the margin in tricks, the chance of winning the round and so the pot, the money
# won in stakes, and the chance of winning the match.
MEASURES = ("margin", "pot", "winnings", "equity")
MARGIN, POT, WINNINGS, EQUITY = range(len(MEASURES))
OBJECTIVES = {"margin": MARGIN, "stake": WINNINGS, "match": EQUITY}

# For the match equity table, the network's prediction is averaged over this many deals.
_OPENINGS = 4096
# A trick is taken to be worth at least this, so that the policy chooses when the result is decided.
_MIN_TRICK_VALUE = 1e-3
_MIN_VARIANCE = 1e-9  # avoids a division by 0 when the margin is certain


def in_match(rows: np.ndarray) -> np.ndarray:
    """Whether each of the observations `rows` (N, D) is from a match, bool (N,)."""
    return rows[:, LAYOUT["match"].start] != 0


class Objective:
    """One of OBJECTIVES, and the utilities of all MEASURES that `model` can predict.

    If `name` is None, a player in a match plays to win it, provided that the network has a trained
    outcome head. Otherwise it plays for the margin.
    """

    def __init__(self, model: Model, name: str | None) -> None:
        self.model = model
        self._name = name
        self._tables: dict[Setup, MatchEquityTable] = {}
        self.has_outcomes = "outcome" in model.network.trained_heads
        if name is not None:
            one_of("objective", name, OBJECTIVES)
            if name != "margin":
                model.network.require_trained("outcome", f"objective={name}")

    def measures(self, rows: np.ndarray) -> np.ndarray:
        """The measure (N,) that the observer of each of `rows` (N, D) maximizes."""
        if self._name is None:
            return np.where(in_match(rows) & self.has_outcomes, EQUITY, MARGIN)
        return np.full(len(rows), OBJECTIVES[self._name])

    def utilities(self, rows: np.ndarray, setup: Setup, *, margin_only: bool = False) -> np.ndarray:
        """The utility (N, Q, 29) of each final margin to the observers, in Q measures.

        These are all the MEASURES, or the margin alone with `margin_only` or without an outcome
        head. A single round counts as a match of one round, in which a draw is half a win.
        """
        if margin_only or not self.has_outcomes:
            return np.tile(MARGINS.astype(np.float64), (len(rows), 1, 1))
        pot = MARGINS > 0
        winnings = np.sign(MARGINS)
        single_round_equity = (1 + winnings) / 2
        utilities = np.tile([MARGINS, pot, winnings, single_round_equity], (len(rows), 1, 1))
        matches = in_match(rows)
        if matches.any():
            won, lost = final_tricks(setup.tricks)
            utilities[matches, EQUITY] = self.table(setup)(
                decode_points(rows[matches, LAYOUT["points_needed"]]) - won,
                decode_points(rows[matches, LAYOUT["opponent_points_needed"]]) - lost,
                deals_next=rows[matches, LAYOUT["dealer"]] == 0,
            )
        return utilities

    def trick_values(self, rows: np.ndarray, utilities: np.ndarray) -> np.ndarray:
        """What one trick is worth (N,) in `utilities` (N, 29).

        It is the slope of the regression of the utility on the final margin, under the network's
        distribution of that margin.
        """
        if (utilities == MARGINS).all():
            return np.ones(len(rows))
        outcomes = self.model.outcome_probabilities(rows)
        centered = MARGINS - (outcomes @ MARGINS)[:, None]
        variances = np.maximum((outcomes * centered**2).sum(axis=1), _MIN_VARIANCE)
        slopes = (outcomes * centered * utilities).sum(axis=1) / variances
        return slopes.clip(_MIN_TRICK_VALUE, 1)

    def table(self, setup: Setup) -> MatchEquityTable:
        """The match equity table for rounds that end as the network predicts at the first lead."""
        if setup not in self._tables:
            self.model.network.require_trained("outcome", "match equity")
            openings = BatchEnv(_OPENINGS, episode="round", compiled=False, **asdict(setup))
            openings.reset(seed=0)
            outcomes = self.model.opening_outcomes(openings)
            self._tables[setup] = MatchEquityTable(outcomes.mean(axis=0), setup.tricks)
        return self._tables[setup]
