"""Hints, chances and reviews. They are worked out in the background, from one player's view."""

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from turnover_agents.core.agent_record import describe_agent
from turnover_cli.table import advice
from turnover_cli.table.background import Background, Report
from turnover_cli.table.opponents import movers_view
from turnover_cli.table.side_games import own_start
from turnover_env import Record
from turnover_env.cards import card_label
from turnover_env.options import Setup

if TYPE_CHECKING:
    from turnover_agents.analysis.judgement import Judgement
    from turnover_agents.analysis.review import PlayReview
    from turnover_agents.search.guided import SearchAgent

Json = dict[str, Any]
DEFAULT_JUDGE = "search"
_MAX_KEPT_REVIEWS = 1024


class Coach:
    """Gives the figures that `turnover analyze --agent JUDGE` gives.

    The analysis is imported at its first use, since it loads torch and numba. Each of the two
    threads has its own copy of the judge, so a hint never waits for a review.
    """

    def __init__(self, judge: str = DEFAULT_JUDGE) -> None:
        self._judge = judge
        self._positions = Background()
        self._reviews = Background()
        # The finished reviews by `_round_key`. Only the thread of `_reviews` uses them.
        self._reviewed: dict[Hashable, list[PlayReview]] = {}
        self.flags: list[str] = []  # the command-line flags that choose this judge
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
        return hint | {"judge": self._name(record.setup)}

    def opinions(self, record: Record, index: int) -> Json:
        """The review of round `index`, or only the `progress`."""
        plays, progress = self._reviews.poll(*self._round_job(record, index))
        if plays is None:
            return {"progress": progress}
        return advice.opinions(record, index, plays) | {"judge": self._name(record.setup)}

    def summary(self, record: Record, seat: int, *, wait: bool) -> Json:
        """How the human at `seat` played the last round.

        Without `wait`, the answer has only the `progress` until the review is ready.
        """
        key, work = self._round_job(record, len(record.rounds) - 1)
        if wait:
            plays = self._reviews.result(key, work)
        else:
            plays, progress = self._reviews.poll(key, work)
            if plays is None:
                return {"progress": progress}
        return advice.summary(record, seat, plays) | {"judge": self._name(record.setup)}

    def worst_of_match(self, record: Record) -> Json:
        """The worst `plays` of all the rounds, or only the `progress`."""

        def work(report: Report) -> Json:
            from turnover_agents.analysis.summary import judge_record

            def review_round(index: int) -> "list[PlayReview]":
                rounds = len(record.rounds)
                return self._review(record, index, lambda share: report((index + share) / rounds))

            plays = judge_record(record, "", review_round, own_start(record))
            return advice.worst_of_match(record, list(plays))

        worst, progress = self._reviews.poll(record, work)
        return {"progress": progress} if worst is None else worst

    @cached_property
    def _position_judge(self) -> "SearchAgent":
        return _load_judge(self._judge)

    @cached_property
    def _review_judge(self) -> "SearchAgent":
        return _load_judge(self._judge)

    def _name(self, setup: Setup) -> str:
        """The judge's name on the page, which says what network it uses in this game."""
        agent = describe_agent(self._judge, setup)
        if self._judge == DEFAULT_JUDGE:
            return f"{DEFAULT_JUDGE} with {agent.shipped_networks}"
        return agent.lasting_name

    def _judgement(self, record: Record) -> "Judgement":
        observations, _ = movers_view(record)
        observation = observations[0]

        def work(report: Report) -> "Judgement":
            from turnover_agents.analysis.judgement import judge_position

            self._position_judge.check_game(record.setup)
            return judge_position(self._position_judge, record, observation)

        return self._positions.result((observation.tobytes(), record.terms), work)

    def _round_job(self, record: Record, index: int) -> tuple[Hashable, Callable[[Report], Any]]:
        """The key and the work with which `Background` reviews round `index`."""
        return _round_key(record, index), lambda report: self._review(record, index, report)

    def _review(self, record: Record, index: int, report: Report) -> "list[PlayReview]":
        from turnover_agents.analysis.review import review

        judged_plays = 0

        def advance(plays: int) -> None:
            nonlocal judged_plays
            judged_plays += plays
            report(judged_plays / len(record.rounds[index].cards))

        key = _round_key(record, index)
        if key not in self._reviewed:
            if len(self._reviewed) >= _MAX_KEPT_REVIEWS:
                oldest_key = next(iter(self._reviewed))
                del self._reviewed[oldest_key]
            self._reviewed[key] = review(self._review_judge, record, index, progress=advance)
        return self._reviewed[key]


def _round_key(record: Record, index: int) -> Hashable:
    """Everything that a round's review depends on."""
    return record.rounds[index], record.positions[index][0], record.scores[index], record.terms


def _load_judge(name: str) -> "SearchAgent":
    from turnover_agents.analysis.judges import as_searcher

    return as_searcher(name)
