"""Finds the mistakes in a recorded round, as judged by an agent's network."""

from typing import Any, NamedTuple

import numpy as np

from turnover_agents.core.names import STRONGEST_NETWORK, checkpoint_file
from turnover_agents.networks.network_agent import NetworkAgent, load_network_agent
from turnover_agents.search.guided import SearchAgent
from turnover_agents.search.lookahead import try_cards
from turnover_env import Record
from turnover_env.cards import card_mask
from turnover_env.engine.sampling import ANY_HAND, sample_worlds

_ALTERNATIVES = 3  # cards that the played one is compared with
_DEALS = 48
_DEPTH = 8  # cards played ahead; with fewer, errors of the value head are reported as mistakes
_MAX_MARKED = 3  # the most mistakes that are marked for each seat
_MIN_GAIN = 0.25  # tricks


class PlayReview(NamedTuple):
    """The assessment of one play, based only on what its player could see."""

    seat: int
    margin: float  # that player's expected final margin, before the play
    best: int  # a card that is clearly better, or else the card played
    loss: float  # the expected margin lost by not playing `best`
    is_marked: bool  # among that player's worst plays


def _model_of(agent: Any) -> NetworkAgent:
    if isinstance(agent, SearchAgent):
        return agent.model
    if isinstance(agent, NetworkAgent):
        return agent
    return load_network_agent(checkpoint_file(STRONGEST_NETWORK))


def _better_card(
    model: NetworkAgent, seen: np.ndarray, mask: np.ndarray, card: int
) -> tuple[int, float]:
    """The best alternative to `card` and its gain, or `card` and 0 if none is clearly better."""
    rng, policy = np.random.default_rng(0), model.probabilities(seen[None], mask[None])[0]

    def gains(others: np.ndarray) -> np.ndarray:
        deals = sample_worlds(seen[None], np.full((1, _DEALS), ANY_HAND), rng)
        margins = try_cards(model.network, deals, np.append(card, others), _DEPTH)
        return margins[1:] - margins[0]

    likeliest = np.argsort(-policy, kind="stable")[: _ALTERNATIVES + 1]
    others = likeliest[(likeliest != card) & (policy[likeliest] >= 0.01)][:_ALTERNATIVES]
    if not len(others) or (means := gains(others).mean(axis=1)).max() < _MIN_GAIN / 2:
        return card, 0.0
    # Measured again on fresh deals, since the best of several noisy means is too high.
    best = others[[means.argmax()]]
    (gain,) = gains(best)
    if gain.mean() < max(_MIN_GAIN, 2 * gain.std() / np.sqrt(_DEALS)):
        return card, 0.0
    return int(best[0]), float(gain.mean())


def review(agent: Any, record: Record, index: int) -> list[PlayReview]:
    """Assess each play in round `index`. `agent` must have `expected_margin`.

    Cards are compared in sampled deals that are consistent with the player's observation, so bad
    luck does not count as a mistake.
    """
    model, game, reviews = _model_of(agent), record.game_at(index, 0), []
    for card in record.rounds[index].cards:
        seat = game.position.mover
        seen = game.observe(seat)
        best, loss = _better_card(model, seen, card_mask(game.legal), card)
        margin = float(agent.expected_margin(seen[None])[0])
        reviews.append(PlayReview(seat, margin, best, loss, False))
        game.play(card)
    for seat in (0, 1):
        mistakes = [i for i, play in enumerate(reviews) if play.seat == seat and play.loss]
        for i in sorted(mistakes, key=lambda i: -reviews[i].loss)[:_MAX_MARKED]:
            reviews[i] = reviews[i]._replace(is_marked=True)
    return reviews
