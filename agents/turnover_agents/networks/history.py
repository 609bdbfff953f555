"""A round's history as tokens, for networks that read sequences."""

from typing import NamedTuple

import torch
from torch import Tensor

from turnover_env import LAYOUT, rules
from turnover_env.cards import CARDS
from turnover_env.observation import TIME_SCALE

MAX_TOKENS = CARDS + 2 * rules.MAX_PILES
# The terms of `History.kinds`.
_PLAYED = 1  # plus 1 if the card was in the hand
_TURNED = 3
_OPPONENTS = 3
_NEVER = 4 * TIME_SCALE  # a sort key above that of any event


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
    is_opponents = (field["opponent_row"] + field["opponent_played"] > 0).long()
    played_at = (field["played_at"] * TIME_SCALE).round().long()
    turned_at = (field["turned_at"] * TIME_SCALE).round().long()

    # There are 104 possible events: the play of each card, and then the turning of each card.
    # Up to three have the same time, so the sort key has three values for each time.
    play_keys = torch.where(played_at > 0, 3 * played_at, _NEVER)
    turn_keys = torch.where(turned_at > 0, 3 * turned_at + 1 + is_opponents, _NEVER)
    sort_keys = torch.cat([play_keys, turn_keys], dim=1)
    owner = _OPPONENTS * is_opponents
    play_kinds = _PLAYED + field["from_hand"].long()
    kinds = torch.cat([play_kinds + owner, _TURNED + owner], dim=1)

    first_keys, events = sort_keys.topk(MAX_TOKENS, dim=1, largest=False)
    has_happened = first_keys < _NEVER
    return History(
        cards=torch.where(has_happened, events % CARDS, CARDS),
        kinds=kinds.gather(1, events) * has_happened,
    )
