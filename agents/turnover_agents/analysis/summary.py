"""The reviews of many plays, summed up by player and by kind of decision."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from turnover_agents.analysis.decisions import KINDS, role_and_stage
from turnover_agents.analysis.review import PlayReview, severity
from turnover_agents.evaluation.intervals import ratio_error
from turnover_agents.search.objectives import MEASURES
from turnover_env import Record


class JudgedPlay(NamedTuple):
    """A play's review, and where the play was made."""

    source: str  # names the record
    round: int  # counted from 1
    trick: int  # counted from 1
    role: str
    stage: str
    player: str
    review: PlayReview
    cards_before: int  # in its round
    deck: tuple[int, ...]


def judge_record(
    record: Record,
    source: str,
    review_round: Callable[[int], list[PlayReview]],
    start: tuple[int, int] = (0, 0),
) -> Iterator[JudgedPlay]:
    """The plays of `record`, in order, with the reviews that `review_round(index)` gives.

    `start` is a round, counted from 0, and a number of its cards. Earlier plays are left out.
    """
    for index in range(start[0], len(record.rounds)):
        for count, play in enumerate(review_round(index)):
            if (index, count) < start:
                continue
            trick, names = count // 2, record.players_at(index, count)
            player = f"{names[0]} (seat {play.seat})" if names[0] == names[1] else names[play.seat]
            role, stage = role_and_stage(count, record.size.tricks)
            deck = record.rounds[index].deck
            yield JudgedPlay(source, index + 1, trick + 1, role, stage, player, play, count, deck)


def player_losses(plays: Sequence[JudgedPlay]) -> dict[str, dict[str, dict[str, Any]]]:
    """The `average_losses` of each player's decisions: of "all", and of each role and stage."""
    decisions = defaultdict(list)
    for play in plays:
        if not play.review.is_forced:
            decisions[play.player].append(play)
    return {
        player: {
            kind: average_losses(chosen)
            for kind in KINDS
            if (chosen := [play for play in own if kind in ("all", play.role, play.stage)])
        }
        for player, own in decisions.items()
    }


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
        deals = defaultdict(list)
        for play in plays:
            if measure in play.review.losses:
                deals[play.deck].append(play.review.losses[measure])
        if not deals:
            continue
        totals, counts = np.array([(sum(losses), len(losses)) for losses in deals.values()]).T
        mean, interval = float(totals.sum() / counts.sum()), None
        if len(deals) > 1:
            half = float(stdtrit(len(deals) - 1, 0.975)) * ratio_error(totals, counts)[1]
            interval = mean - half, mean + half
        averages |= {measure: mean, f"{measure}_ci": interval}
    return averages


def worst_plays(plays: Sequence[JudgedPlay], count: int) -> list[JudgedPlay]:
    """The `count` largest mistakes, by the tricks that they lost."""
    mistakes = [play for play in plays if play.review.is_mistake]
    return sorted(mistakes, key=lambda play: severity(play.review), reverse=True)[:count]
