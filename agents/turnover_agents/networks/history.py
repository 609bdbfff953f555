"""A round's history as tokens, for networks that read sequences."""

from typing import NamedTuple

import torch
from torch import Tensor

from turnover_env import LAYOUT, rules
from turnover_env.cards import CARDS
from turnover_env.observation import TIME_SCALE

MAX_TOKENS = CARDS + 2 * rules.MAX_PILES
_NEVER = 4 * TIME_SCALE


class History(NamedTuple):
    """Each play and each turned card of N rounds, oldest first, and padded at the end to 78."""

    cards: Tensor
    """int64 (N, 78): the card, or 52 for padding."""
    kinds: Tensor
    """int64 (N, 78): 0 for padding. The observer's card was played from the row (1), played from
    the hand (2), or turned up (3). For the opponent's, add 3."""


def history_tokens(observations: Tensor) -> History:
    """The history in `observations` (N, D), on their device.

    Of two cards that are turned after a trick, the observer's comes first.
    """
    field = {name: observations[:, part] for name, part in LAYOUT.items()}
    is_theirs = (field["opponent_row"] + field["opponent_played"] > 0).long()
    played, turned = (
        (field[name] * TIME_SCALE).round().long() for name in ("played_at", "turned_at")
    )
    times = torch.cat(
        [
            (3 * played).where(played > 0, _NEVER),
            (3 * turned + 1 + is_theirs).where(turned > 0, _NEVER),
        ],
        dim=1,
    )
    kinds = torch.cat([1 + field["from_hand"].long() + 3 * is_theirs, 3 + 3 * is_theirs], dim=1)
    times, events = times.topk(MAX_TOKENS, dim=1, largest=False)
    is_event = times < _NEVER
    return History((events % CARDS).where(is_event, CARDS), kinds.gather(1, events) * is_event)
