"""Hints, chances and reviews. They are worked out in the background, from one player's view."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from turnover_agents import load_agent
from turnover_agents.core.agent_record import training_config
from turnover_agents.core.names import STRONGEST_NETWORK
from turnover_cli.table import advice
from turnover_cli.table.background import Background, Report
from turnover_cli.table.opponents import Opponent, movers_view
from turnover_env import Record, parse_card
from turnover_env.cards import card_label
from turnover_env.size import CHOICES

if TYPE_CHECKING:
    from turnover_agents.analysis.review import PlayReview

Json = dict[str, Any]
_JUDGE = "The judge"


class Coach:
    """Judges with the agent of `opponent` if its margin head is trained, or else the strongest.

    The analysis is imported at its first use, since it loads torch and numba. Each of the two
    threads has its own copy of the judge, so a hint never waits for a review.
    """

    def __init__(self, opponent: Opponent) -> None:
        self._opponent = opponent
        self._positions, self._reviews = Background(), Background()

    @cached_property
    def judge(self) -> str:
        record = self._opponent.record
        trained = training_config(record)
        is_standard = all(trained.get(key) in (None, each[0]) for key, each in CHOICES.items())
        can_judge = "margin" in record.trained_heads and is_standard
        return self._opponent.name if can_judge else STRONGEST_NETWORK

    def chances(self, record: Record) -> Json:
        """The mover's expected `margin`, and chances of winning the `round` and the `match`.

        The chances are None without an outcome head, and that of the match is None in one round.
        """
        record.size.require_standard_play(_JUDGE)
        seen, _ = movers_view(record)
        return self._positions.result(("chances", seen.tobytes()), lambda _: self._estimate(record))

    def hint(self, record: Record, agent: str, card: int) -> Json:
        """What the mover's best cards are worth, and the `card` that `agent` would play."""
        from turnover_agents import analyze

        record.size.require_standard_play(_JUDGE)
        seen, _ = movers_view(record)
        found = self._positions.result(
            ("hint", seen.tobytes()), lambda _: analyze(seen, self._position_searcher)
        )
        hint = advice.hint(found, record)
        hint["notes"].append(f"In your place, {agent} would play {card_label(card)}.")
        # The search is more exact than the network alone, so its values replace the estimates.
        estimates = self.chances(record)
        searched = {"margin": found.margin, "round": found.pot, "match": found.equity}
        best = {
            name: float(values[0, parse_card(hint["options"][0]["card"])])
            for name, values in searched.items()
        }
        chances = estimates | {name: value for name, value in best.items() if not np.isnan(value)}
        return hint | {"chances": chances, "judge": self.judge}

    def opinions(self, record: Record, index: int) -> Json:
        """The review of round `index`, or only the `progress`."""
        plays, progress = self._review(record, index, wait=False)
        if plays is None:
            return {"progress": progress}
        return advice.opinions(record, index, plays) | {"judge": self.judge}

    def summary(self, record: Record, seat: int, *, wait: bool) -> Json:
        """How the human at `seat` played the last round. Without `wait`, as in `opinions`."""
        plays, progress = self._review(record, len(record.rounds) - 1, wait=wait)
        if plays is None:
            return {"progress": progress}
        return advice.summary(record, seat, plays) | {"judge": self.judge}

    def _review(
        self, record: Record, index: int, *, wait: bool
    ) -> tuple["list[PlayReview] | None", float]:
        record.size.require_standard_play(_JUDGE)
        played = record.rounds[index]

        def work(report: Report) -> "list[PlayReview]":
            from turnover_agents.analysis.review import review

            done: list[int] = []

            def count(plays: int) -> None:
                done.append(plays)
                report(sum(done) / len(played.cards))

            return review(self._review_searcher, record, index, progress=count)

        key = played, record.positions[index][0], record.scores[index], record.terms
        return (self._reviews.result(key, work), 1.0) if wait else self._reviews.poll(key, work)

    def _estimate(self, record: Record) -> Json:
        from turnover_agents.search.objectives import EQUITY, POT

        (seen, _), (judge, _) = movers_view(record), self._estimators[0]
        found = {"margin": float(judge.expected_margin(seen)[0]), "round": None, "match": None}
        for agent, objective in self._estimators:
            if objective.has_outcomes:
                outcomes = agent.outcome_probabilities(seen)[0]
                values = objective.utilities(seen, record.size)[0] @ outcomes
                match = float(values[EQUITY]) if record.terms.is_match else None
                return found | {"round": float(values[POT]), "match": match}
        return found

    @cached_property
    def _estimators(self) -> list[tuple[Any, Any]]:
        """The judge and then the strongest network, each with its objective."""
        from turnover_agents.search.objectives import Objective

        loaded = map(load_agent, dict.fromkeys([self.judge, STRONGEST_NETWORK]))
        agents: list[Any] = [getattr(agent, "model", agent) for agent in loaded]  # without search
        return [(agent, Objective(agent, None)) for agent in agents]

    def _load_searcher(self) -> Any:
        from turnover_agents.analysis.positions import as_searcher

        return as_searcher(self.judge)

    _position_searcher = cached_property(_load_searcher)
    _review_searcher = cached_property(_load_searcher)
