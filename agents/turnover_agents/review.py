"""An agent's opinion of the plays in a recorded round."""

from typing import Any, NamedTuple

import numpy as np

from turnover_agents.search.worlds import ANY_HAND, sample_worlds
from turnover_env import Record, rules
from turnover_env.cards import members

_DEALS = 32
_MARKED = 3  # for each seat
_NOTICEABLE = 0.4  # tricks; a smaller loss is within the error of the estimates


class Opinion(NamedTuple):
    """Of one play, from what its player could see."""

    seat: int
    margin: float  # that player's expected final margin, before the play
    best: int  # the card that the agent values most
    loss: float  # the expected margin given up by not playing it
    is_marked: bool  # among that player's worst plays


def _card_values(agent: Any, seen: np.ndarray, cards: list[int]) -> np.ndarray:
    """The observer's expected margin (K,) after each of `cards`, over the same sampled deals."""
    deals = sample_worlds(seen[None], np.full((1, _DEALS), ANY_HAND), np.random.default_rng(0))
    worlds = deals.take(np.tile(np.arange(_DEALS), len(cards)))
    worlds.play(np.repeat(cards, _DEALS))
    p = worlds.position
    margins = (p.tricks0 - p.tricks1).astype(float)
    if (live := ~rules.round_over(p.tricks0, p.tricks1, worlds.size.tricks)).any():
        margins[live] = agent.expected_margin(worlds.observe()[0][live]) * (1 - 2 * p.mover[live])
    return margins.reshape(len(cards), _DEALS).mean(axis=1)


def review(agent: Any, record: Record, index: int) -> list[Opinion]:
    """An opinion of each play in round `index`. `agent` must have `expected_margin`.

    Cards are compared in deals that fit what the player saw, so bad luck is no fault.
    """
    game, opinions = record.game_at(index, 0), []
    for card in record.rounds[index].cards:
        seat, cards = game.position.mover, members(game.legal)
        seen = game.observe(seat)
        values = _card_values(agent, seen, cards) if cards[1:] else np.zeros(1)
        margin = float(agent.expected_margin(seen[None])[0])
        loss = float(values.max() - values[cards.index(card)])
        opinions.append(Opinion(seat, margin, cards[values.argmax()], loss, False))
        game.play(card)
    for seat in (0, 1):
        slips = [i for i, o in enumerate(opinions) if o.seat == seat and o.loss >= _NOTICEABLE]
        for i in sorted(slips, key=lambda i: -opinions[i].loss)[:_MARKED]:
            opinions[i] = opinions[i]._replace(is_marked=True)
    return opinions
