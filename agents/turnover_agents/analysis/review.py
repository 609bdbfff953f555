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
_BEYOND_NOISE = 4  # standard errors: no card gets so far ahead of another by chance


class PlayReview(NamedTuple):
    """The assessment of one play, based only on what its player could see.

    The dicts have a key for each of the `objectives.MEASURES` that applies: "margin", then "pot"
    and "winnings" with an outcome head, and with it "equity" in a match.

    A play is a mistake if it clearly loses tricks, unless it clearly gains in the match or in the
    money. It is one too if it clearly loses in either of those, and gains in neither.
    """

    seat: int
    card: int
    is_forced: bool  # it was the only legal card
    margin: float  # that player's expected final margin before the play, with the judge's best card
    pot: float | None  # the same for its chance of winning the round
    equity: float | None  # the same for its chance of winning the match
    best: int  # `best_cards[measure]`
    measure: str  # "margin", or "winnings" or "equity" for a mistake that is none in tricks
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
        judge: What `as_searcher` gives.
        record: The game.
        index: The round.
        seed: Fixes the sampled deals.
        progress: Called with the number of plays that have just been assessed.
    """
    judge.check_game(record.size)
    game, reviews = record.game_at(index, 0), []
    rng = np.random.default_rng([seed, 1])  # for deals other than the judgement's
    for card in record.rounds[index].cards:
        seat = game.position.mover
        seen = game.observe(seat)
        judgement = judge_position(judge, record, seen, seed=seed, played=card)
        better = _better_cards(judge.search_for(record.size), seen, judgement, card, rng)
        reviews.append(_assess(judgement, seat, card, better, record.terms.is_match))
        game.play(card)
        if progress:
            progress(1)
    for seat in (0, 1):
        mistakes = [i for i, play in enumerate(reviews) if play.seat == seat and play.is_mistake]
        for i in sorted(mistakes, key=lambda i: severity(reviews[i]), reverse=True)[:_MAX_MARKED]:
            reviews[i] = reviews[i]._replace(is_marked=True)
    return reviews


def severity(play: PlayReview) -> tuple[bool, str, float]:
    """The key that ranks mistakes: those in tricks come first, and then each by its own loss."""
    return play.measure == "margin", play.measure, play.losses[play.measure]


def _better_cards(
    search: CardSearch,
    seen: np.ndarray,
    judgement: Judgement,
    played: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """The card (Q,) with which `played` is compared in each measure.

    The highest of several noisy means is too high. So where the judgement's best card may be ahead
    by chance, a search in other deals chooses the card.
    """
    found, means = judgement.analysis, judgement.values.means[0]
    measures = np.arange(means.shape[1])
    best = np.nanargmax(means, axis=0)
    gaps = means[best, measures] - means[played]
    errors = judgement.values.reference_errors[0, best, measures]
    may_be_chance = (gaps > _ROUNDING) & (gaps < _BEYOND_NOISE * errors)
    if not may_be_chance.any():
        return best
    second = replace(search, budget=(search.budget + 1) // 2)
    chosen = second.best_by_measure(seen[None], found.policy, found.legal, rng)[0]
    return np.where(may_be_chance, chosen, best)


def _assess(
    judgement: Judgement, seat: int, played: int, better: np.ndarray, is_match: bool
) -> PlayReview:
    """Compare `played` with the card of `better` (Q,) in each measure."""
    names = (MEASURES if is_match else MEASURES[:EQUITY])[: len(better)]
    means = judgement.values.means[0]
    gaps, errors = means[better] - means[played], judgement.values.reference_errors[0, better]
    cards, losses, spreads = dict.fromkeys(names, played), {}, {}
    for measure, name in enumerate(names):
        losses[name] = spreads[name] = 0.0
        if gaps[measure, measure] > _ROUNDING:
            cards[name] = int(better[measure])
            losses[name] = float(gaps[measure, measure])
            spreads[name] = float(errors[measure, measure])
    mistake = mistaken_measure(gaps, errors, [names.index(name) for name in judgement.at_stake])
    before = judgement.prospect(judgement.best)
    return PlayReview(
        seat=seat,
        card=played,
        is_forced=bool(judgement.analysis.legal.sum() == 1),
        margin=before.margin,
        pot=before.pot,
        equity=before.equity,
        best=cards[mistake or "margin"],
        measure=mistake or "margin",
        loss=losses["margin"],
        best_cards=cards,
        losses=losses,
        errors=spreads,
        is_mistake=mistake is not None,
    )


def mistaken_measure(gaps: np.ndarray, errors: np.ndarray, at_stake: list[int]) -> str | None:
    """The first measure in which a play is a mistake, from its `gaps` and `errors` (Q, Q).

    `gaps[a, b]` is how much the better card in measure a gains in measure b.
    """

    def exceeds(sign: int, a: int, b: int) -> bool:
        return is_clear(sign * gaps[a, b], errors[a, b], MIN_LOSS[MEASURES[b]])

    for measure in MARGIN, *at_stake:
        if exceeds(1, measure, measure) and not any(exceeds(-1, measure, b) for b in at_stake):
            return MEASURES[measure]
    return None
