"""Hints, chances and reviews. They are worked out in the background, from one player's view."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from turnover_agents.core.agent_record import describe
from turnover_cli.table import advice
from turnover_cli.table.background import Background, Report
from turnover_cli.table.opponents import movers_view
from turnover_cli.table.side_games import own_start
from turnover_env import Record
from turnover_env.cards import card_label
from turnover_env.size import Size

if TYPE_CHECKING:
    from turnover_agents.analysis.judgement import Judgement
    from turnover_agents.analysis.review import PlayReview
    from turnover_agents.search.guided import SearchAgent

Json = dict[str, Any]
DEFAULT_JUDGE = "search"
_KEPT_ROUNDS = 1024


class Coach:
    """Gives the figures that `turnover analyze --agent JUDGE` gives.

    The analysis is imported at its first use, since it loads torch and numba. Each of the two
    threads has its own copy of the judge, so a hint never waits for a review.
    """

    def __init__(self, judge: str = DEFAULT_JUDGE) -> None:
        self._judge = judge
        self._positions, self._reviews = Background(), Background()
        self._reviewed: dict[Any, list[PlayReview]] = {}  # only the reviews' thread uses this
        self.flags: list[str] = []  # those that give a command this judge
        if judge != DEFAULT_JUDGE:
            self.flags = ["--judge", judge]
            _ = self._position_judge  # so that a wrong name is refused at once

    def chances(self, record: Record) -> Json:
        """What the player to move can expect with the best card."""
        return advice.chances(self._judgement(record))

    def hint(self, record: Record, agent: str, card: int) -> Json:
        """What the mover's best cards are worth, and the `card` that `agent` would play."""
        hint = advice.hint(self._judgement(record))
        hint["notes"].append(f"In your place, {agent} would play {card_label(card)}.")
        return hint | {"judge": self._name(record.size)}

    def opinions(self, record: Record, index: int) -> Json:
        """The review of round `index`, or only the `progress`."""
        plays, progress = self._reviews.poll(*self._round_job(record, index))
        if plays is None:
            return {"progress": progress}
        return advice.opinions(record, index, plays) | {"judge": self._name(record.size)}

    def summary(self, record: Record, seat: int, *, wait: bool) -> Json:
        """How the human at `seat` played the last round. Without `wait`, as in `opinions`."""
        job = self._round_job(record, len(record.rounds) - 1)
        plays, progress = (self._reviews.result(*job), 1.0) if wait else self._reviews.poll(*job)
        if plays is None:
            return {"progress": progress}
        return advice.summary(record, seat, plays) | {"judge": self._name(record.size)}

    def worst_of_match(self, record: Record) -> Json:
        """The worst `plays` of all the rounds, or only the `progress`."""

        def work(report: Report) -> Json:
            from turnover_agents.analysis.summary import judge_record

            def review_round(index: int) -> "list[PlayReview]":
                rounds = len(record.rounds)
                return self._review(record, index, lambda share: report((index + share) / rounds))

            plays = judge_record(record, "", review_round, own_start(record))
            return advice.worst_of_match(record, list(plays))

        found, progress = self._reviews.poll(record, work)
        return {"progress": progress} if found is None else found

    @cached_property
    def _position_judge(self) -> "SearchAgent":
        return _load(self._judge)

    @cached_property
    def _review_judge(self) -> "SearchAgent":
        return _load(self._judge)

    def _name(self, size: Size) -> str:
        record = describe(self._judge, size)
        if self._judge == DEFAULT_JUDGE:
            return f"{DEFAULT_JUDGE} with {record.shipped_networks}"
        return record.lasting_name

    def _judgement(self, record: Record) -> "Judgement":
        seen = movers_view(record)[0][0]

        def work(report: Report) -> "Judgement":
            from turnover_agents.analysis.judgement import judge_position

            self._position_judge.check_game(record.size)
            return judge_position(self._position_judge, record, seen)

        return self._positions.result((seen.tobytes(), record.terms), work)

    def _round_job(self, record: Record, index: int) -> tuple[Any, Callable[[Report], Any]]:
        return _round_key(record, index), lambda report: self._review(record, index, report)

    def _review(self, record: Record, index: int, report: Report) -> "list[PlayReview]":
        from turnover_agents.analysis.review import review

        done = 0

        def count(plays: int) -> None:
            nonlocal done
            done += plays
            report(done / len(record.rounds[index].cards))

        if (key := _round_key(record, index)) not in self._reviewed:
            if len(self._reviewed) >= _KEPT_ROUNDS:
                del self._reviewed[next(iter(self._reviewed))]
            self._reviewed[key] = review(self._review_judge, record, index, progress=count)
        return self._reviewed[key]


def _round_key(record: Record, index: int) -> Any:
    """All that a round's review depends on."""
    return record.rounds[index], record.positions[index][0], record.scores[index], record.terms


def _load(name: str) -> "SearchAgent":
    from turnover_agents.analysis.judges import as_searcher

    return as_searcher(name)
