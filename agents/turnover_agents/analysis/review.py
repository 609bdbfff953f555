"""What each play of a recorded round lost, as judged by search."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from turnover_agents.analysis.judgement import Judgement, judge_position
from turnover_agents.analysis.mistakes import MIN_LOSS, is_clear
from turnover_agents.search.card_values import CardSearch
from turnover_agents.search.guided import SearchAgent
from turnover_agents.search.objectives import EQUITY, MARGIN, MEASURES
from turnover_env import Record

_MAX_MARKED = 3  # the most mistakes that are marked for each seat
_ROUNDING = 1e-6  # two cards whose values are this close are equally good
_BEYOND_NOISE = 4  # a card that is ahead by this many standard errors is not ahead by chance


class PlayReview(NamedTuple):
    """The assessment of one play, based only on what its player could see.

    The dicts have a key for each measure that applies. "margin" always does, "pot" and "winnings"
    need an outcome head, and "equity" needs that head and a match.

    A play is a mistake if it clearly loses in the tricks, the match or the money, unless it clearly
    gains in the match or the money.
    """

    seat: int
    card: int
    is_forced: bool  # it was the only legal card
    margin: float  # that player's expected final margin before the play, with the judge's best card
    pot: float | None  # the same for its chance of winning the round
    equity: float | None  # the same for its chance of winning the match
    best: int  # `best_cards[measure]`
    measure: str  # "margin", unless the play is a mistake only in "winnings" or "equity"
    loss: float  # `losses["margin"]`, in tricks
    best_cards: dict[str, int]  # in each measure, a better card or else the card played
    losses: dict[str, float]  # the value of that card, minus that of the card played
    errors: dict[str, float]  # the standard errors of `losses`
    is_mistake: bool
    is_marked: bool = False  # among that player's three worst mistakes in the round


def review(
    judge: SearchAgent,
    record: Record,
    index: int,
    *,
    seed: int = 0,
    progress: Callable[[int], object] | None = None,
) -> list[PlayReview]:
    """Assess each play in round `index`, counted from 0. The round may be unfinished.

    Cards are compared in sampled deals that are consistent with the player's observation, so bad
    luck does not count as a loss.

    Args:
        judge: A `search` agent, such as one from `as_searcher`.
        record: The game.
        index: The round.
        seed: Fixes the sampled deals.
        progress: Called with the number of plays that have just been assessed.
    """
    judge.check_game(record.setup)
    search = judge.search_for(record.setup)
    game = record.game_at(index, 0)
    # This stream differs from the judgement's, so that `_better_cards` samples other deals.
    rng = np.random.default_rng([seed, 1])
    reviews = []
    for card in record.rounds[index].cards:
        seat = game.position.mover
        seen = game.observe(seat)
        judgement = judge_position(judge, record, seen, seed=seed, played=card)
        better = _better_cards(search, seen, judgement, card, rng)
        reviews.append(_assess(judgement, seat, card, better, record.terms.is_match))
        game.play(card)
        if progress:
            progress(1)
    _mark_worst_mistakes(reviews)
    return reviews


def _mark_worst_mistakes(reviews: list[PlayReview]) -> None:
    """Set `is_marked` on each seat's worst mistakes, in place."""
    for seat in (0, 1):
        mistakes = [i for i, play in enumerate(reviews) if play.seat == seat and play.is_mistake]
        mistakes.sort(key=lambda i: severity(reviews[i]), reverse=True)
        for i in mistakes[:_MAX_MARKED]:
            reviews[i] = reviews[i]._replace(is_marked=True)


def severity(play: PlayReview) -> tuple[bool, str, float]:
    """A sort key that is larger for a worse mistake.

    Mistakes in tricks rank above all others. Mistakes in the same measure rank by their loss in it.
    """
    return play.measure == "margin", play.measure, play.losses[play.measure]


def _better_cards(
    search: CardSearch,
    seen: np.ndarray,
    judgement: Judgement,
    played: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """The card (Q,) with which `played` is compared in each measure.

    The highest of several noisy means is biased upwards. So where the judgement's best card may be
    ahead by chance, a second search in other deals chooses the card.
    """
    means = judgement.values.means[0]  # (52, Q)
    measures = np.arange(means.shape[1])
    best = np.nanargmax(means, axis=0)
    gaps = means[best, measures] - means[played]
    errors = judgement.values.reference_errors[0, best, measures]
    may_be_chance = (gaps > _ROUNDING) & (gaps < _BEYOND_NOISE * errors)
    if not may_be_chance.any():
        return best
    analysis = judgement.analysis
    second_search = replace(search, budget=(search.budget + 1) // 2)
    second_pick = second_search.best_by_measure(seen[None], analysis.policy, analysis.legal, rng)[0]
    return np.where(may_be_chance, second_pick, best)


def _assess(
    judgement: Judgement, seat: int, played: int, better: np.ndarray, is_match: bool
) -> PlayReview:
    """Compare `played` with the card of `better` (Q,) in each measure."""
    names = MEASURES[: len(better)]
    if not is_match:
        names = names[:EQUITY]
    means = judgement.values.means[0]
    gaps = means[better] - means[played]  # (Q, Q), as in `mistaken_measure`
    gap_errors = judgement.values.reference_errors[0, better]

    best_cards = dict.fromkeys(names, played)
    losses = dict.fromkeys(names, 0.0)
    errors = dict.fromkeys(names, 0.0)
    for measure, name in enumerate(names):
        if gaps[measure, measure] > _ROUNDING:
            best_cards[name] = int(better[measure])
            losses[name] = float(gaps[measure, measure])
            errors[name] = float(gap_errors[measure, measure])

    at_stake = [names.index(name) for name in judgement.at_stake]
    mistake = mistaken_measure(gaps, gap_errors, at_stake)
    reported_measure = mistake or "margin"
    before = judgement.prospect(judgement.best)
    return PlayReview(
        seat=seat,
        card=played,
        is_forced=bool(judgement.analysis.legal.sum() == 1),
        margin=before.margin,
        pot=before.pot,
        equity=before.equity,
        best=best_cards[reported_measure],
        measure=reported_measure,
        loss=losses["margin"],
        best_cards=best_cards,
        losses=losses,
        errors=errors,
        is_mistake=mistake is not None,
    )


def mistaken_measure(gaps: np.ndarray, errors: np.ndarray, at_stake: list[int]) -> str | None:
    """The first measure in which a play is a mistake, or None if it is not a mistake.

    Args:
        gaps: (Q, Q). `gaps[a, b]` is how much the card that is better in measure a gains over the
            card played, in measure b.
        errors: The standard errors (Q, Q) of `gaps`.
        at_stake: The indices of the measures that matter besides the margin.
    """

    def is_clear_in(measure: int, gap: float, error: float) -> bool:
        return is_clear(gap, error, MIN_LOSS[MEASURES[measure]])

    for measure in (MARGIN, *at_stake):
        gains = gaps[measure]
        gain_errors = errors[measure]
        is_better = is_clear_in(measure, gains[measure], gain_errors[measure])
        is_worse_elsewhere = any(
            is_clear_in(other, -gains[other], gain_errors[other]) for other in at_stake
        )
        if is_better and not is_worse_elsewhere:
            return MEASURES[measure]
    return None
