"""Observations, rearranged into what a suit-sharing network reads.

Only the order of the cards still in play matters, so each suit is packed into 13 slots from the
top: slot 0 holds its best live card, whatever the rank. A change here needs the same change in
`search.frozen_features`.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from turnover_agents.baselines import BEATS
from turnover_env import LAYOUT
from turnover_env.cards import CARDS, RANKS, SUITS, TRUMP
from turnover_env.observation import points_gauge
from turnover_env.rules import TRICKS_TO_WIN

# The kinds of card that a slot can hold; 0 is none. A row card that covers another counts one more.
_HAND, _ROW, _OPPONENT_ROW, _LED, UNSEEN = 1, 2, 4, 6, 7
KINDS = 7
_OWN, _OPPOSITE = [_HAND, _ROW, _ROW + 1], [_OPPONENT_ROW, _OPPONENT_ROW + 1]
# Every card of the deck starts as unseen, and each plane that it is in moves its kind.
PLANE_SHIFTS = {
    "hand": _HAND - UNSEEN,
    "row": _ROW - UNSEEN,
    "opponent_row": _OPPONENT_ROW - UNSEEN,
    "covering": 1,
    "led": _LED,
    "played": -UNSEEN,
    "opponent_played": -UNSEEN,
}

# A card's surroundings are twelve digits of 4 bits, in one int64: five counts of cards above (-1)
# or below (+1) it, the kinds in five nearby slots, whether it wins the trick, and its slot.
_COUNTS = ((_OWN, -1), (_OPPOSITE, -1), ([UNSEEN], -1), (_OWN, 1), (_OPPOSITE, 1))
_NEARBY = (-2, -1, 0, 1, 2)
_DIGIT_VALUES = [4] * len(_COUNTS) + [KINDS + 1] * len(_NEARBY) + [2, RANKS]  # the last: "or more"


def _columns(*names: str) -> list[int]:
    return [column for name in names for column in range(LAYOUT[name].start, LAYOUT[name].stop)]


_MATCH = _columns("dealer", "match", "points_needed", "opponent_points_needed")
_FIRST_ROUND = [0.0, 1.0, points_gauge(100), points_gauge(100)]  # added to those of a single round
_ROUND = _columns(
    "opponent_hand_size", "following", "led_uncovered", "cards_played",
    "tricks_needed", "opponent_tricks_needed",
)  # fmt: skip

MATCH_FEATURES = len(_MATCH)  # these come first in `Features.table`
TABLE_FEATURES = len(_MATCH) + len(_ROUND) + KINDS + 1
SUIT_FEATURES = RANKS * KINDS + KINDS + 6
CARD_FEATURES = sum(_DIGIT_VALUES)
HIDDEN_FEATURES = 3 * RANKS


class Features(NamedTuple):
    """A network's input."""

    table: Tensor  # (N, TABLE_FEATURES)
    suits: Tensor  # (N, 4, SUIT_FEATURES)
    cards: Tensor  # int64 (N, 52): each card's surroundings, which `Featurizer.unpack` spells out
    hidden: Tensor  # (N, 4, HIDDEN_FEATURES), or (N, 4, 0) when no hidden cards were given
    lead: Tensor  # (N,): the observer's tricks less the opponent's


def _digit_sums() -> Tensor:
    """The linear map (91, 26) from a suit's one-hot slots to each slot's counts and nearby kinds.

    Five digits make 20 bits, which float32 holds exactly.
    """
    sums = torch.zeros(RANKS, KINDS + 1, 2, RANKS)
    offset = torch.arange(RANKS)[:, None] - torch.arange(RANKS)  # [other slot, slot]
    for digit, (kinds, side) in enumerate(_COUNTS):
        sums[:, kinds, 0] += 16**digit * (offset.sign() == side)[:, None]
    for digit, distance in enumerate(_NEARBY):
        sums[:, :, 1] += (
            16**digit * (offset == distance)[:, None] * torch.arange(KINDS + 1)[:, None]
        )
    return sums[:, 1:].reshape(RANKS * KINDS, 2 * RANKS)


class Featurizer(nn.Module):
    """Has no weights, so a trainer can compute its output once and reuse it.

    Without `sees_score`, a round of a match looks like a single round. With it, a single round
    looks like the first of a match to 100, which is nearer to what the network was trained on.
    """

    def __init__(self, *, sees_score: bool) -> None:
        super().__init__()

        def constant(values: Tensor) -> Tensor:
            return nn.Buffer(values.contiguous(), persistent=False)

        sizes = torch.tensor(_DIGIT_VALUES)
        self.columns = constant(torch.tensor(_MATCH + _ROUND))
        self.shown = constant(torch.tensor([float(sees_score)] * len(_MATCH) + [1.0] * len(_ROUND)))
        self.first_round = constant(torch.tensor(_FIRST_ROUND + [0.0] * len(_ROUND)))
        self.one_hot = constant(torch.eye(KINDS + 1)[:, 1:])
        self.higher = constant(torch.ones(RANKS, RANKS).tril(-1))
        self.tally = constant(torch.eye(KINDS).repeat(RANKS, 1))
        self.trump = constant((torch.arange(SUITS) == TRUMP).float())
        self.beats = constant(torch.from_numpy(BEATS).float())
        self.digit_sums = constant(_digit_sums())
        self.digit_shifts = constant(4 * torch.arange(len(sizes)))
        self.digit_limits = constant(sizes - 1)
        self.digit_starts = constant(sizes.cumsum(0) - sizes)

    def forward(self, observations: Tensor, hidden_cards: Tensor | None = None) -> Features:
        """The features of `observations` (N, D).

        A trainer may add `BatchEnv.hidden_cards()` (N, 3, 52), which only the values will see.
        """
        n = len(observations)

        def field(name: str) -> Tensor:
            return observations[:, LAYOUT[name]]

        kinds = (UNSEEN * field("deck_suits"))[:, :, None] * field("deck_ranks")[:, None]
        for name, shift in PLANE_SHIFTS.items():
            kinds.view(n, CARDS).add_(field(name), alpha=shift)
        live = kinds.clamp(max=1)
        # A dead card shares the slot of the next live one, and adds nothing to it.
        slots = (live @ self.higher).long()
        packed = torch.zeros_like(kinds).scatter_add_(2, slots, kinds).long()
        filled = nn.functional.embedding(packed, self.one_hot).view(n, SUITS, RANKS * KINDS)
        counts = filled @ self.tally  # (N, 4, 7), by kind less one
        marks = [
            self.trump.expand(n, SUITS),
            field("voids"),
            field("opponent_voids"),
            (counts[..., 0] + counts[..., 1] + counts[..., 2]).clamp(max=1),  # has the suit
            (counts[..., 3] + counts[..., 4]).clamp(max=1),  # the opposite row has it
            live.sum(2) / 6,
        ]
        lead = TRICKS_TO_WIN * (field("tricks") - field("opponent_tricks"))
        gauges = observations[:, self.columns] + (1 - field("match")) * self.first_round
        # The divisors bring each feature's spread near 1.
        table = [gauges * self.shown, counts.sum(1) / 8, lead / 5]
        suits = [filled, counts / 2, torch.stack(marks, dim=2)]

        tallies, nearby = (filled @ self.digit_sums).long().split(RANKS, dim=2)
        wins = (field("led") @ self.beats).long()
        cards = tallies.add(nearby, alpha=16**5).gather(2, slots).add_(slots, alpha=16**11)
        return Features(
            table=torch.cat(table, dim=1),
            suits=torch.cat(suits, dim=2),
            cards=cards.view(n, CARDS).add_(wins, alpha=16**10),
            hidden=self.surprises(hidden_cards, slots),
            lead=lead[:, 0],
        )

    def unpack(self, cards: Tensor) -> Tensor:
        """Some cards' surroundings (M,), with each digit one-hot: (M, CARD_FEATURES)."""
        digits = (cards[:, None] >> self.digit_shifts).bitwise_and_(15)
        ones = digits.clamp_(max=self.digit_limits).add_(self.digit_starts)
        return self.trump.new_zeros(len(cards), CARD_FEATURES).scatter_(1, ones, 1.0)

    def surprises(self, hidden_cards: Tensor | None, slots: Tensor) -> Tensor:
        """Where each unseen card is, less the chance of its being there, by slot.

        This averages about zero over the deals that fit an observation, so a value that is linear
        in it still means the same when it is left out.
        """
        n = len(slots)
        if hidden_cards is None:
            return self.trump.new_zeros(n, SUITS, 0)
        places = hidden_cards.float()
        sizes = places.sum(2, keepdim=True)
        unseen = (places[:, 0] + places[:, 1] + places[:, 2])[:, None]
        places.addcmul_(unseen, sizes / sizes.sum(1, keepdim=True).clamp(min=1), value=-1)
        by_suit = places.view(n, 3, SUITS, RANKS).transpose(1, 2)
        by_slot = places.new_zeros(n, SUITS, 3, RANKS)
        return by_slot.scatter_add_(3, slots[:, :, None].expand_as(by_slot), by_suit).flatten(2)
