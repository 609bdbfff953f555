"""What each play of a recorded round lost, as judged by search."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from turnover_agents.analysis.mistakes import MIN_LOSS, is_clear, measures_at_stake
from turnover_agents.analysis.positions import as_searcher, can_judge
from turnover_agents.core.protocol import Agent
from turnover_agents.search.card_values import CardSearch
from turnover_agents.search.objectives import EQUITY, MARGIN, MEASURES, POT
from turnover_agents.search.sampled_deals import legal_masks
from turnover_env import Record
from turnover_env.cards import CARDS

_PLAYS_AT_ONCE = 13  # between two reports of progress
_MAX_MARKED = 3  # the most mistakes that are marked for each seat
_ROUNDING = 1e-6  # two cards whose values are this close are equally good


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
    margin: float  # the network's estimate of that player's final margin, before the play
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
    agent: Agent,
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
        agent: `search` or a network. For any other agent, `search` judges.
        record: The game.
        index: The round.
        seed: Fixes the sampled deals.
        progress: Called with the number of plays that have just been assessed.
    """
    searcher = as_searcher(agent if can_judge(agent) else "search")
    searcher.check_game(record.size)
    search = searcher.search_for(record.size)
    game, cards = record.game_at(index, 0), record.rounds[index].cards
    rng = np.random.default_rng(seed)
    search.model.seed(seed)
    reviews: list[PlayReview] = []
    for start in range(0, len(cards), _PLAYS_AT_ONCE):
        part, seats, rows = cards[start : start + _PLAYS_AT_ONCE], [], []
        for card in part:
            seats.append(game.position.mover)
            rows.append(game.observe(seats[-1]))
            game.play(card)
        reviews += _assess(search, record, np.stack(rows), seats, np.array(part), rng)
        if progress:
            progress(len(part))
    for seat in (0, 1):
        mistakes = [i for i, play in enumerate(reviews) if play.seat == seat and play.is_mistake]
        for i in sorted(mistakes, key=lambda i: severity(reviews[i]), reverse=True)[:_MAX_MARKED]:
            reviews[i] = reviews[i]._replace(is_marked=True)
    return reviews


def severity(play: PlayReview) -> tuple[bool, str, float]:
    """The key that ranks mistakes: those in tricks come first, and then each by its own loss."""
    return play.measure == "margin", play.measure, play.losses[play.measure]


def _assess(
    search: CardSearch,
    record: Record,
    rows: np.ndarray,
    seats: list[int],
    played: np.ndarray,
    rng: np.random.Generator,
) -> Iterator[PlayReview]:
    """Assess the cards `played` (N,) in the observations `rows` (N, D)."""
    model, objective, legal = search.model, search.objective, legal_masks(rows)
    policy, utilities = model.priors(rows, legal), objective.utilities(rows, record.size)
    names = (MEASURES if record.terms.is_match else MEASURES[:EQUITY])[: utilities.shape[1]]
    counted = [*measures_at_stake(record), MEASURES[objective.measures(rows)[0]]]
    at_stake = [names.index(name) for name in dict.fromkeys(counted) if name in names[1:]]
    best, gaps, errors = _compare(search, rows, policy, played, len(names), rng)

    margins, estimates = model.expected_margin(rows), np.empty((len(rows), 0))
    if objective.has_outcomes:
        estimates = np.einsum("nqm,nm->nq", utilities, model.outcome_probabilities(rows))
    for row, seat in enumerate(seats):
        before = dict(zip(names, estimates[row].tolist(), strict=False))
        is_worse = gaps[row].diagonal() > _ROUNDING
        cards, losses, spreads = (
            dict(zip(names, np.where(is_worse, values, default).tolist(), strict=True))
            for values, default in (
                (best[row], played[row]),
                (gaps[row].diagonal(), 0),
                (errors[row].diagonal(), 0),
            )
        )
        mistake = mistaken_measure(gaps[row], errors[row], at_stake)
        yield PlayReview(
            seat=seat,
            card=int(played[row]),
            is_forced=bool(legal[row].sum() == 1),
            margin=float(margins[row]),
            pot=before.get(MEASURES[POT]),
            equity=before.get(MEASURES[EQUITY]),
            best=cards[mistake or "margin"],
            measure=mistake or "margin",
            loss=losses["margin"],
            best_cards=cards,
            losses=losses,
            errors=spreads,
            is_mistake=mistake is not None,
        )


def _compare(
    search: CardSearch,
    rows: np.ndarray,
    policy: np.ndarray,
    played: np.ndarray,
    measures: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The best card (N, Q) in each measure, its gaps (N, Q, Q) to `played`, and their errors.

    `gaps[n, a, b]` is how much the best card in measure a gains in measure b.
    """
    legal = legal_masks(rows)
    best, (gaps, errors) = (
        played[:, None].repeat(measures, 1),
        np.zeros((2, len(rows), measures, measures)),
    )
    if len(free := np.flatnonzero(legal.sum(axis=1) > 1)):
        first = replace(search, budget=(search.budget + 1) // 2)
        best[free] = first.best_by_measure(rows[free], policy[free], legal[free], rng)[:, :measures]
    # Measured again in new deals, since the highest of several noisy means is too high.
    if len(other := np.flatnonzero((best != played[:, None]).any(axis=1))):
        cards, every = np.column_stack([played, best])[other], np.arange(len(other))[:, None]
        wanted = (cards[:, :, None] == np.arange(CARDS)).any(axis=1)
        found = search.for_analysis().evaluate(
            rows[other], policy[other], wanted, rng, played[other]
        )
        means = found.means[every, cards, :measures]
        gaps[other] = means[:, 1:] - means[:, :1]
        errors[other] = found.gap_errors[every, cards[:, 1:], :measures]
    return best, gaps, errors


def mistaken_measure(gaps: np.ndarray, errors: np.ndarray, at_stake: list[int]) -> str | None:
    """The first measure in which a play is a mistake, from its `gaps` and `errors` (Q, Q)."""

    def exceeds(sign: int, a: int, b: int) -> bool:
        return is_clear(sign * gaps[a, b], errors[a, b], MIN_LOSS[MEASURES[b]])

    for measure in MARGIN, *at_stake:
        if exceeds(1, measure, measure) and not any(exceeds(-1, measure, b) for b in at_stake):
            return MEASURES[measure]
    return None
