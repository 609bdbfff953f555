"""Observations, rearranged into what a suit-sharing network reads.

Only the order of the cards still in play matters, so each suit is packed into 13 slots from the
top: slot 0 holds its best live card, whatever the rank. `feature_kernels` computes the same
features faster on a CPU, and a test holds the two equal bit for bit.

All that is counted or packed is worked out in integers, which autocast and TF32 cannot round.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from turnover_env import LAYOUT, RULE_FLAGS, rules
from turnover_env.cards import CARDS, RANKS, SUITS, TRUMP
from turnover_env.engine.work_meter import WorkMeter
from turnover_env.errors import one_of
from turnover_env.observation import encode_points
from turnover_env.rules import TRICKS_TO_WIN
from turnover_env.size import CHOICES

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

# A card's surroundings are twelve digits of 4 bits, in one int64: three counts of cards above it
# and two of cards below, the kinds in five nearby slots, whether it wins the trick, and its slot.
_COUNTS = (_OWN, _OPPOSITE, [UNSEEN], _OWN, _OPPOSITE)
DIGIT_VALUES = [4] * len(_COUNTS) + [KINDS + 1] * 5 + [2, RANKS]  # the last: "or more"
NEARBY_SHIFT, WINS_SHIFT, SLOT_SHIFT = 20, 40, 44
NEARBY_DIGITS = (1 << 20) - 1
# The digits that count the cards above, the slot among them, and those that count the cards below.
ABOVE_DIGITS, BELOW_DIGITS = 0xFFF | 0xF << SLOT_SHIFT, 0xFF000
# By kind, what one card adds to the digits of the others in its suit.
KIND_COUNTS = tuple(
    sum(16**digit for digit, kinds in enumerate(_COUNTS) if kind in kinds)
    + ((kind > 0) << SLOT_SHIFT)
    for kind in range(KINDS + 1)
)


def _columns(*names: str) -> list[int]:
    return [column for name in names for column in range(LAYOUT[name].start, LAYOUT[name].stop)]


_MATCH = _columns("dealer", "match", "points_needed", "opponent_points_needed")
# Added to those of a single round.
_FIRST_ROUND = [0.0, 1.0, encode_points(100), encode_points(100)]
_ROUND = _columns(
    "opponent_hand_size", "following", "led_uncovered", "cards_played",
    "tricks_needed", "opponent_tricks_needed",
)  # fmt: skip

MATCH_FEATURES = len(_MATCH)  # these come first in `Features.table`
TRICKS_NEEDED = slice(len(_MATCH + _ROUND) - 2, len(_MATCH + _ROUND))  # own, then the opponent's
TABLE_FEATURES = len(_MATCH) + len(_ROUND) + KINDS + 1
SUIT_FEATURES = RANKS * KINDS + KINDS + 6
CARD_FEATURES = sum(DIGIT_VALUES)
HIDDEN_FEATURES = 3 * RANKS

_WORK = WorkMeter("turnover_agents.networks.feature_kernels", calls=1000, rows=512)


class Features(NamedTuple):
    """A network's input."""

    table: Tensor  # (N, TABLE_FEATURES)
    suits: Tensor  # (N, 4, SUIT_FEATURES)
    cards: Tensor  # int64 (N, 52): each card's surroundings, which `unpack` expands
    hidden: Tensor  # (N, 4, HIDDEN_FEATURES), or (N, 4, 0) when no hidden cards were given
    lead: Tensor  # (N,): the observer's tricks less the opponent's


class Featurizer(nn.Module):
    """Has no weights, so a trainer can compute its output once and reuse it.

    Without `sees_score`, a round of a match looks like a single round. With it, a single round
    looks like the first of a match to 100, which is nearer to what the network was trained on.
    """

    def __init__(self, *, sees_score: bool) -> None:
        super().__init__()

        def constant(values: Tensor) -> Tensor:
            return nn.Buffer(values.contiguous(), persistent=False)

        self.columns = constant(torch.tensor(_MATCH + _ROUND))
        self.shown = constant(torch.tensor([float(sees_score)] * len(_MATCH) + [1.0] * len(_ROUND)))
        self.first_round = constant(torch.tensor(_FIRST_ROUND + [0.0] * len(_ROUND)))
        self.one_hot = constant(torch.eye(KINDS + 1)[:, 1:])
        self.kind_counts = constant(torch.tensor(KIND_COUNTS))
        self.spades = constant((torch.arange(SUITS) == TRUMP).float())

    def forward(self, observations: Tensor, hidden_cards: Tensor | None = None) -> Features:
        """The features of `observations` (N, D).

        A trainer may add `BatchEnv.hidden_cards()` (N, 3, 52), which only the values will see.
        """
        if _is_plain(observations, torch.float32) and _WORK.wants_numba(len(observations)):
            return _WORK.kernels().encode(self, observations, hidden_cards)
        n, device = observations.shape[0], observations.device

        def field(name: str) -> Tensor:
            return observations[:, LAYOUT[name]]

        def in_deck(name: str) -> Tensor:
            # Every deck has spades and aces.
            return nn.functional.pad(field(name)[:, :-1], (0, 1), value=1.0)

        has_trump = observations[:, RULE_FLAGS["trump"], None]
        kinds = (UNSEEN * in_deck("deck_suits"))[:, :, None] * in_deck("deck_ranks")[:, None]
        for name, shift in PLANE_SHIFTS.items():
            kinds.view(n, CARDS).add_(field(name), alpha=shift)
        kinds = kinds.long()
        own = self.kind_counts[kinds]
        up_to = own.cumsum(2)
        above = up_to[:, :, -1:] - up_to
        # A dead card shares the slot of the next live one, and adds nothing to it.
        slots = above >> SLOT_SHIFT
        digit_places = 4 * torch.arange(RANKS, device=device)
        packed = (kinds << 4 * slots).sum(2, keepdim=True)  # a digit for each slot
        filled = nn.functional.embedding(packed >> digit_places & 15, self.one_hot).flatten(2)
        tally = (1 << 4 * kinds).sum(2, keepdim=True)  # a digit for each kind
        counts = (tally >> digit_places[1 : KINDS + 1] & 15).float()  # (N, 4, 7), by kind less one
        marks = [
            self.spades * has_trump,
            field("voids"),
            field("opponent_voids"),
            (counts[..., 0] + counts[..., 1] + counts[..., 2]).clamp(max=1),  # has the suit
            (counts[..., 3] + counts[..., 4]).clamp(max=1),  # the opposite row has it
            counts.sum(2) / 6,
        ]
        lead = TRICKS_TO_WIN * (field("tricks") - field("opponent_tricks"))
        gauges = observations[:, self.columns] + (1 - field("match")) * self.first_round
        # The divisors bring each feature's spread near 1.
        table = [gauges * self.shown, counts.sum(1) / 8, lead / 5]
        suits = [filled, counts / 2, torch.stack(marks, dim=2)]

        nearby = packed << 8 >> 4 * slots & NEARBY_DIGITS
        cards = above & ABOVE_DIGITS | (up_to - own) & BELOW_DIGITS | nearby << NEARBY_SHIFT
        numbers = torch.arange(CARDS, device=device)
        led = (field("led") * numbers).sum(1, keepdim=True).long()
        beaters = torch.where(
            has_trump > 0, rules.beaters(led, rules.STANDARD), rules.beaters(led, rules.NO_TRUMP)
        )
        wins = beaters * field("following").long() >> numbers & 1
        return Features(
            table=torch.cat(table, dim=1),
            suits=torch.cat(suits, dim=2),
            cards=cards.view(n, CARDS) | wins << WINS_SHIFT,
            hidden=self._centered_hidden_cards(hidden_cards, slots),
            lead=lead[:, 0],
        )

    def _centered_hidden_cards(self, hidden_cards: Tensor | None, slots: Tensor) -> Tensor:
        """Where each unseen card is, less the chance of its being there, by slot.

        This averages about zero over the deals that fit an observation, so a value that is linear
        in it still means the same when it is left out.
        """
        n = slots.shape[0]
        if hidden_cards is None:
            return self.spades.new_zeros(n, SUITS, 0)
        places = hidden_cards.float()
        sizes = places.sum(2, keepdim=True)
        unseen = (places[:, 0] + places[:, 1] + places[:, 2])[:, None]
        places.addcmul_(unseen, sizes / sizes.sum(1, keepdim=True).clamp(min=1), value=-1)
        by_suit = places.view(n, 3, SUITS, RANKS).transpose(1, 2)
        by_slot = places.new_zeros(n, SUITS, 3, RANKS)
        return by_slot.scatter_add_(3, slots[:, :, None].expand_as(by_slot), by_suit).flatten(2)


def unpack(cards: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
    """Some cards' surroundings (M,), with each digit one-hot (M, CARD_FEATURES)."""
    if _is_plain(cards, torch.int64) and _WORK.is_loaded:
        return _WORK.kernels().unpack(cards, dtype)
    digits = [
        (cards[:, None] >> 4 * place & 15).clamp(max=size - 1)
        == torch.arange(size, device=cards.device)
        for place, size in enumerate(DIGIT_VALUES)
    ]
    return torch.cat(digits, dim=1).to(dtype)


def _is_plain(tensor: Tensor, dtype: torch.dtype) -> bool:
    """Whether numba may read `tensor`: it is on the CPU, and torch need not trace its use."""
    if torch.compiler.is_compiling() or torch.jit.is_tracing() or type(tensor) is not Tensor:
        return False
    is_traced = tensor.requires_grad or torch._C._functorch.is_functorch_wrapped_tensor(tensor)
    return tensor.is_cpu and tensor.dtype == dtype and not is_traced


class FeatureEncoder(nn.Module):
    """Computes the input features of `SuitNetwork` from observations. It has no weights.

    The features describe cards by their order among the cards still in play, and not by their
    ranks. All suits have the same features, and so do all cards, so layers can be shared.

    Args:
        sees_score: Whether the table's features include the score of a match.
        trump: Has no effect, since each observation shows its own. The modules of stored
            checkpoints may pass it.
    """

    table_size = TABLE_FEATURES
    """The number of features of the table."""
    suit_size = SUIT_FEATURES
    """The number of features of each suit."""
    card_size = CARD_FEATURES
    """The number of features of each card."""

    def __init__(self, *, sees_score: bool = False, trump: str = "spades") -> None:
        super().__init__()
        one_of("trump", trump, CHOICES["trump"])
        self._featurizer = Featurizer(sees_score=sees_score)

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The features of the table, of each suit and of each card.

        Args:
            observations: float32 (N, 560), each from the player to move.

        Returns:
            float32 tensors (N, table_size), (N, 4, suit_size) and (N, 52, card_size). The last is
            indexed by card number, so card `c` belongs to suit `c // 13`.
        """
        features = self._featurizer(observations)
        cards = unpack(features.cards.flatten())
        return features.table, features.suits, cards.unflatten(0, features.cards.shape)
