"""What each play of a recorded round lost, as judged by search."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from turnover_agents.analysis.positions import as_searcher
from turnover_agents.core.names import STRONGEST_NETWORK
from turnover_agents.core.protocol import Agent
from turnover_agents.networks.network_agent import NetworkAgent
from turnover_agents.search.guided import SearchAgent
from turnover_agents.search.objectives import EQUITY, MEASURES, POT
from turnover_agents.search.sampled_deals import legal_masks
from turnover_env import Record
from turnover_env.cards import CARDS

_PLAYS_AT_ONCE = 13  # between two reports of progress
_MAX_MARKED = 3  # the most mistakes that are marked for each seat
_MIN_MISTAKE = 0.25  # tricks, or what they are worth in the objective
_ROUNDING = 1e-6  # two cards whose values are this close are equally good


class PlayReview(NamedTuple):
    """The assessment of one play, based only on what its player could see.

    `losses` and `errors` have a key for each of the `objectives.MEASURES` that applies: "margin",
    then "pot" and "winnings" with an outcome head, and with it "equity" in a match.
    """

    seat: int
    card: int
    is_forced: bool  # it was the only legal card
    margin: float  # the network's estimate of that player's final margin, before the play
    pot: float | None  # the same for its chance of winning the round
    equity: float | None  # the same for its chance of winning the match
    best: int  # a card that search finds better, or else the card played
    measure: str  # the one in which `best` is better: "margin", "winnings" or "equity"
    loss: float  # `losses["margin"]`, in tricks; it can be negative if `measure` is another
    losses: dict[str, float]  # the value of `best`, minus that of the card played
    errors: dict[str, float]  # the standard errors of `losses`
    is_mistake: bool  # the loss is two standard errors, and worth a quarter of a trick, or more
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
        agent: `search` or a network. For any other agent, the strongest network judges.
        record: The game.
        index: The round.
        seed: Fixes the sampled deals.
        progress: Called with the number of plays that have just been assessed.
    """
    has_network = isinstance(agent, SearchAgent | NetworkAgent)
    searcher = as_searcher(agent if has_network else STRONGEST_NETWORK)
    game, cards = record.game_at(index, 0), record.rounds[index].cards
    rng = np.random.default_rng(seed)
    reviews: list[PlayReview] = []
    for start in range(0, len(cards), _PLAYS_AT_ONCE):
        part, seats, rows = cards[start : start + _PLAYS_AT_ONCE], [], []
        for card in part:
            seats.append(game.position.mover)
            rows.append(game.observe(seats[-1]))
            game.play(card)
        reviews += _assess(searcher, record, np.stack(rows), seats, np.array(part), rng)
        if progress:
            progress(len(part))
    for seat in (0, 1):
        mistakes = [i for i, play in enumerate(reviews) if play.seat == seat and play.is_mistake]
        for i in sorted(mistakes, key=lambda i: -objective_loss(reviews[i]))[:_MAX_MARKED]:
            reviews[i] = reviews[i]._replace(is_marked=True)
    return reviews


def objective_loss(play: PlayReview) -> float:
    """What `play` lost in the measure that it was judged by. It is never negative."""
    return play.losses[play.measure]


def _assess(
    searcher: SearchAgent,
    record: Record,
    rows: np.ndarray,
    seats: list[int],
    played: np.ndarray,
    rng: np.random.Generator,
) -> Iterator[PlayReview]:
    """Assess the cards `played` (N,) in the observations `rows` (N, D)."""
    model, objective, legal = searcher.model, searcher.search.objective, legal_masks(rows)
    policy, goals = model.probabilities(rows, legal), objective.measures(rows)
    utilities, every = objective.utilities(rows, record.size), np.arange(len(rows))
    best = searcher.search.choose(rows, policy, legal, searcher.width, rng)

    # Measured again in new deals, since the highest of several noisy means is too high.
    losses, errors = np.zeros((2, len(rows), utilities.shape[1]))
    if len(other := np.flatnonzero(best != played)):
        pairs = np.stack([best[other], played[other]], axis=1)
        wanted = (pairs[:, :, None] == np.arange(CARDS)).any(axis=1)
        found = searcher.search.for_analysis().evaluate(rows[other], policy[other], wanted, rng)
        places = np.arange(len(other))[:, None], pairs
        losses[other] = found.means[places][:, 0] - found.means[places][:, 1]
        errors[other] = found.gap_errors[places].max(axis=1)
    is_worse = losses[every, goals] > _ROUNDING
    losses[~is_worse] = errors[~is_worse] = 0
    floors = _MIN_MISTAKE * objective.trick_values(rows, utilities[every, goals])
    is_mistake = losses[every, goals] >= np.maximum(floors, 2 * errors[every, goals])

    names = MEASURES if record.terms.is_match else MEASURES[:EQUITY]
    margins, estimates = model.expected_margin(rows), np.empty((len(rows), 0))
    if objective.has_outcomes:
        estimates = np.einsum("nqm,nm->nq", utilities, model.outcome_probabilities(rows))
    for row, seat in enumerate(seats):
        before = dict(zip(names, estimates[row].tolist(), strict=False))
        yield PlayReview(
            seat=seat,
            card=int(played[row]),
            is_forced=bool(legal[row].sum() == 1),
            margin=float(margins[row]),
            pot=before.get(MEASURES[POT]),
            equity=before.get(MEASURES[EQUITY]),
            best=int(best[row] if is_worse[row] else played[row]),
            measure=MEASURES[goals[row]],
            loss=float(losses[row, 0]),
            losses=dict(zip(names, losses[row].tolist(), strict=False)),
            errors=dict(zip(names, errors[row].tolist(), strict=False)),
            is_mistake=bool(is_mistake[row]),
        )
