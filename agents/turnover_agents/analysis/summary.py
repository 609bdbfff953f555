"""The reviews of many plays, summed up by player and by kind of decision."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from turnover_agents.analysis.mistakes import DECISION_KINDS, role_and_stage
from turnover_agents.analysis.review import PlayReview, severity
from turnover_agents.evaluation.statistics import Interval, ratio_error, student_half_width
from turnover_agents.search.objectives import MEASURES
from turnover_env import Record


class JudgedPlay(NamedTuple):
    """A play's review, and where the play was made."""

    source: str  # the name of the record
    round: int  # counted from 1
    trick: int  # counted from 1
    role: str
    stage: str
    player: str
    review: PlayReview
    cards_before: int  # the cards that had been played in its round
    deck: tuple[int, ...]


def judge_record(
    record: Record,
    source: str,
    review_round: Callable[[int], list[PlayReview]],
    start: tuple[int, int] = (0, 0),
) -> Iterator[JudgedPlay]:
    """The plays of `record`, in order, with the reviews that `review_round(index)` gives.

    The plays before `start` are left out. It is the index of a round, and a number of cards played
    in that round.
    """
    first_round, _ = start
    for index in range(first_round, len(record.rounds)):
        for cards_before, play in enumerate(review_round(index)):
            if (index, cards_before) < start:
                continue
            names = record.players_at(index, cards_before)
            player = names[play.seat]
            if names[0] == names[1]:
                player = f"{player} (seat {play.seat})"
            role, stage = role_and_stage(cards_before, record.setup.tricks)
            yield JudgedPlay(
                source=source,
                round=index + 1,
                trick=cards_before // 2 + 1,
                role=role,
                stage=stage,
                player=player,
                review=play,
                cards_before=cards_before,
                deck=record.rounds[index].deck,
            )


def player_losses(plays: Sequence[JudgedPlay]) -> dict[str, dict[str, dict[str, Any]]]:
    """The `average_losses` by player and by kind of decision. Forced plays are left out."""
    decisions = defaultdict(list)
    for play in plays:
        if not play.review.is_forced:
            decisions[play.player].append(play)
    return {player: _losses_by_kind(own) for player, own in decisions.items()}


def _losses_by_kind(plays: Sequence[JudgedPlay]) -> dict[str, dict[str, Any]]:
    """The `average_losses` for each of DECISION_KINDS that occurs among `plays`."""
    losses = {}
    for kind in DECISION_KINDS:
        of_kind = [play for play in plays if kind in ("all", play.role, play.stage)]
        if of_kind:
            losses[kind] = average_losses(of_kind)
    return losses


def average_losses(plays: Sequence[JudgedPlay]) -> dict[str, Any]:
    """The numbers of decisions and of mistakes, and the mean loss in each measure that applies.

    A measure's `_ci` is Student's 95% interval over deals, since the plays of one deck are not
    independent, even in several records. It is None for a single deal.
    """
    averages: dict[str, Any] = {
        "decisions": len(plays),
        "mistakes": sum(play.review.is_mistake for play in plays),
    }
    for measure in MEASURES:
        losses_by_deck = defaultdict(list)
        for play in plays:
            if measure in play.review.losses:
                losses_by_deck[play.deck].append(play.review.losses[measure])
        if losses_by_deck:
            mean, interval = _mean_and_interval(list(losses_by_deck.values()))
            averages[measure] = mean
            averages[f"{measure}_ci"] = interval
    return averages


def _mean_and_interval(deals: list[list[float]]) -> tuple[float, Interval | None]:
    """The mean of all the losses in `deals`, and its 95% interval if there are several deals."""
    totals = np.array([sum(losses) for losses in deals])
    counts = np.array([len(losses) for losses in deals])
    if len(deals) == 1:
        return float(totals[0] / counts[0]), None
    mean, error = ratio_error(totals, counts)
    half_width = float(student_half_width(error, len(deals) - 1))
    return mean, (mean - half_width, mean + half_width)


def worst_plays(plays: Sequence[JudgedPlay], count: int) -> list[JudgedPlay]:
    """The `count` worst mistakes, in descending order of `severity`."""
    mistakes = [play for play in plays if play.review.is_mistake]
    return sorted(mistakes, key=lambda play: severity(play.review), reverse=True)[:count]
