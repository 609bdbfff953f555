"""Hints, chances and reviews. They are worked out in the background, from one player's view."""

from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from turnover_agents import load_agent
from turnover_agents.core.agent_record import training_config
from turnover_agents.core.checkpoint_files import default_network
from turnover_agents.core.checkpoint_header import trained_game
from turnover_cli.table import advice
from turnover_cli.table.background import Background, Report
from turnover_cli.table.opponents import Opponent, movers_view
from turnover_env import Record, parse_card
from turnover_env.cards import card_label
from turnover_env.size import Size

if TYPE_CHECKING:
    from turnover_agents.analysis.review import PlayReview
    from turnover_agents.search.guided import SearchAgent
    from turnover_agents.search.objectives import Objective

Json = dict[str, Any]


class Coach:
    """Judges with the agent of `opponent` if it can, or else with the game's default network.

    The analysis is imported at its first use, since it loads torch and numba. Each of the two
    threads has its own copy of the judge, so a hint never waits for a review.
    """

    def __init__(self, opponent: Opponent) -> None:
        self._opponent = opponent
        self._positions, self._reviews = Background(), Background()
        self._position_searcher, self._review_searcher = cache(_searcher), cache(_searcher)
        self._objective = cache(_objective)

    def judge(self, size: Size) -> str:
        """The opponent can judge if it is one network, with a margin head trained for this game."""
        record = self._opponent.record_for(size)
        is_fit = trained_game(training_config(record.network)) in (None, size)
        is_one_network = len(record.spec.networks(size)) == 1
        can_judge = "margin" in record.trained_heads and is_fit and is_one_network
        return self._opponent.name if can_judge else default_network(size)

    def chances(self, record: Record) -> Json:
        """The mover's expected `margin`, and chances of winning the `round` and the `match`.

        The chances are None without an outcome head, and that of the match is None in one round.
        """
        seen, _ = movers_view(record)
        return self._positions.result(("chances", seen.tobytes()), lambda _: self._estimate(record))

    def hint(self, record: Record, agent: str, card: int) -> Json:
        """What the mover's best cards are worth, and the `card` that `agent` would play."""
        from turnover_agents import analyze

        (seen, _), judge = movers_view(record), self.judge(record.size)
        found = self._positions.result(
            ("hint", seen.tobytes()), lambda _: analyze(seen, self._position_searcher(judge))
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
        return hint | {"chances": chances, "judge": judge}

    def opinions(self, record: Record, index: int) -> Json:
        """The review of round `index`, or only the `progress`."""
        plays, progress = self._review(record, index, wait=False)
        if plays is None:
            return {"progress": progress}
        return advice.opinions(record, index, plays) | {"judge": self.judge(record.size)}

    def summary(self, record: Record, seat: int, *, wait: bool) -> Json:
        """How the human at `seat` played the last round. Without `wait`, as in `opinions`."""
        plays, progress = self._review(record, len(record.rounds) - 1, wait=wait)
        if plays is None:
            return {"progress": progress}
        return advice.summary(record, seat, plays) | {"judge": self.judge(record.size)}

    def _review(
        self, record: Record, index: int, *, wait: bool
    ) -> tuple["list[PlayReview] | None", float]:
        played = record.rounds[index]

        def work(report: Report) -> "list[PlayReview]":
            from turnover_agents.analysis.review import review

            done: list[int] = []

            def count(plays: int) -> None:
                done.append(plays)
                report(sum(done) / len(played.cards))

            judge = self._review_searcher(self.judge(record.size))
            return review(judge, record, index, progress=count)

        key = played, record.positions[index][0], record.scores[index], record.terms
        return (self._reviews.result(key, work), 1.0) if wait else self._reviews.poll(key, work)

    def _estimate(self, record: Record) -> Json:
        from turnover_agents.search.objectives import EQUITY, POT

        (seen, _), size = movers_view(record), record.size
        found: Json = {"round": None, "match": None}
        for name in self.judge(size), default_network(size):
            objective = self._objective(name, size)
            objective.model.seed(0)
            if "margin" not in found:
                found["margin"] = float(objective.model.expected_margin(seen)[0])
            if objective.has_outcomes:
                outcomes = objective.model.outcome_probabilities(seen)[0]
                values = objective.utilities(seen, size)[0] @ outcomes
                match = float(values[EQUITY]) if record.terms.is_match else None
                return found | {"round": float(values[POT]), "match": match}
        return found


def _searcher(name: str) -> "SearchAgent":
    from turnover_agents.analysis.positions import as_searcher

    return as_searcher(name)


def _objective(name: str, size: Size) -> "Objective":
    """The objective of a judge, with its model. It needs no search, which is slow to set up."""
    from turnover_agents.search.guided import SearchAgent, new_model
    from turnover_agents.search.objectives import Objective

    agent: Any = load_agent(name)
    if isinstance(agent, SearchAgent):
        return agent.search_for(size).objective
    return Objective(new_model(agent.only_network()), None)
