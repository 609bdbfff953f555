"""The input features of `SuitNetwork`, computed from observations.

Only the order of the cards still in play matters, and not their ranks. So those cards are packed
into 13 slots for each suit, with the highest in slot 0. Each card has a kind, which says where the
observer sees it, and a code, which describes the cards around it.

Counting and packing are done in integers, which autocast and TF32 cannot round. `feature_kernels`
computes the same features faster on a CPU, and a test checks that the two agree bit for bit.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from turnover_env import LAYOUT, RULE_FLAGS, rules
from turnover_env.cards import CARDS, RANKS, SUITS, TRUMP, Ints
from turnover_env.engine.startup import WorkMeter
from turnover_env.errors import one_of
from turnover_env.observation import encode_points
from turnover_env.options import CHOICES
from turnover_env.rules import TRICKS_TO_WIN

# The kinds of card. Kind 0 is a card that is out of play, or an empty slot.
_HAND = 1
_ROW, _ROW_COVERING = 2, 3  # a covering card lies on a face-down card
_OPPONENT_ROW, _OPPONENT_ROW_COVERING = 4, 5
_LED = 6
UNSEEN = 7
KINDS = 7  # not counting kind 0
_OWN_KINDS = _HAND, _ROW, _ROW_COVERING
_OPPONENT_KINDS = _OPPONENT_ROW, _OPPONENT_ROW_COVERING

# A card's kind is UNSEEN plus the offset of each plane of the observation that has the card.
KIND_OFFSETS = {
    "hand": _HAND - UNSEEN,
    "row": _ROW - UNSEEN,
    "opponent_row": _OPPONENT_ROW - UNSEEN,
    "covering": 1,
    "led": _LED,  # the card led is also in one of the next two planes
    "played": -UNSEEN,
    "opponent_played": -UNSEEN,
}

# A card's code is an int64 with twelve hexadecimal digits. From the lowest, they are:
#   0 to 2   the numbers of own, opponent's and unseen cards above it in its suit
#   3 and 4  the numbers of own and opponent's cards below it
#   5 to 9   the kinds in five slots, from two above its own slot to two below
#   10       1 if it beats the card led
#   11       its slot
_COUNTED_KINDS = _OWN_KINDS, _OPPONENT_KINDS, (UNSEEN,), _OWN_KINDS, _OPPONENT_KINDS
_NEARBY_SHIFT = 4 * 5
WINS_SHIFT = 4 * 10
_SLOT_SHIFT = 4 * 11
_ABOVE_DIGITS = 0xFFF | (0xF << _SLOT_SHIFT)  # the slot is the number of all cards above
_BELOW_DIGITS = 0xFF000
# The length of each digit's one-hot encoding. A larger value is encoded as the last one.
DIGIT_VALUES = [4] * len(_COUNTED_KINDS) + [KINDS + 1] * 5 + [2, RANKS]


def _count_digits(kind: int) -> int:
    """A code with 1 in each digit that counts cards of this `kind`."""
    if kind == 0:
        return 0
    counts = sum(16**digit for digit, kinds in enumerate(_COUNTED_KINDS) if kind in kinds)
    return counts + (1 << _SLOT_SHIFT)


KIND_COUNTS = tuple(_count_digits(kind) for kind in range(KINDS + 1))


def _columns(*names: str) -> list[int]:
    """The indices of these parts of an observation."""
    return [column for name in names for column in range(LAYOUT[name].start, LAYOUT[name].stop)]


# The columns that are copied from an observation to the start of `Features.table`.
_MATCH_COLUMNS = _columns("dealer", "match", "points_needed", "opponent_points_needed")
_ROUND_COLUMNS = _columns(
    "opponent_hand_size", "following", "led_uncovered", "cards_played",
    "tricks_needed", "opponent_tricks_needed",
)  # fmt: skip
_COPIED = len(_MATCH_COLUMNS) + len(_ROUND_COLUMNS)
# Adding this to the match columns of a single round gives those of the first round of a match.
_FIRST_ROUND = [0.0, 1.0, encode_points(100), encode_points(100)]

MATCH_FEATURES = len(_MATCH_COLUMNS)
TRICKS_NEEDED = slice(_COPIED - 2, _COPIED)  # the observer's, then the opponent's
# The copied columns, the number of cards of each kind, and the observer's lead in tricks.
TABLE_FEATURES = _COPIED + KINDS + 1
# The one-hot kind in each slot, the number of cards of each kind, and six summaries of the suit.
SUIT_FEATURES = RANKS * KINDS + KINDS + 6
CARD_FEATURES = sum(DIGIT_VALUES)
HIDDEN_PLACES = 3  # the opponent's hand, and each player's face-down cards
HIDDEN_FEATURES = HIDDEN_PLACES * RANKS

_WORK = WorkMeter("turnover_agents.networks.feature_kernels", calls=1000, rows=512)


class Features(NamedTuple):
    """The input of a `SuitNetwork` for N positions."""

    table: Tensor  # (N, TABLE_FEATURES)
    suits: Tensor  # (N, 4, SUIT_FEATURES)
    cards: Tensor  # int64 (N, 52): each card's code, which `unpack` expands
    hidden: Tensor  # (N, 4, HIDDEN_FEATURES), or (N, 4, 0) when no hidden cards were given
    lead: Tensor  # (N,): the observer's tricks minus the opponent's


class Featurizer(nn.Module):
    """Computes `Features`. It has no weights, so a trainer can compute them once and reuse them.

    Without `sees_score`, a round of a match looks like a single round. With it, a single round
    looks like the first of a match to 100, which is nearer to what the network was trained on.
    """

    def __init__(self, *, sees_score: bool) -> None:
        super().__init__()

        def constant(values: Tensor) -> Tensor:
            return nn.Buffer(values.contiguous(), persistent=False)

        shown = torch.ones(_COPIED)
        if not sees_score:
            shown[:MATCH_FEATURES] = 0
        self.columns = constant(torch.tensor(_MATCH_COLUMNS + _ROUND_COLUMNS))
        self.shown = constant(shown)
        self.first_round = constant(torch.tensor(_FIRST_ROUND + [0.0] * len(_ROUND_COLUMNS)))
        self.one_hot = constant(torch.eye(KINDS + 1)[:, 1:])  # kind 0 is all zeros
        self.kind_counts = constant(torch.tensor(KIND_COUNTS))
        self.spades = constant((torch.arange(SUITS) == TRUMP).float())

    def forward(self, observations: Tensor, hidden_cards: Tensor | None = None) -> Features:
        """The features of `observations` (N, D).

        A trainer may add `BatchEnv.hidden_cards()` (N, 3, 52), which only the values will see.
        """
        if _numba_can_read(observations, torch.float32) and _WORK.wants_numba(len(observations)):
            return _WORK.kernels().encode(self, observations, hidden_cards)

        # These have the shape (N, 4, 13). The last three are codes, with only the counts filled in.
        kinds = _card_kinds(observations)
        itself = self.kind_counts[kinds]
        up_to = itself.cumsum(2)
        above = up_to[:, :, -1:] - up_to
        # A card that is out of play shares the slot of the next lower card, and adds 0 to it.
        slots = above >> _SLOT_SHIFT

        # These have the shape (N, 4, 1), with a hexadecimal digit for each slot or for each kind.
        kind_by_slot = (kinds << (4 * slots)).sum(2, keepdim=True)
        count_by_kind = (1 << (4 * kinds)).sum(2, keepdim=True)
        digit_shifts = 4 * torch.arange(RANKS, device=observations.device)
        slot_kinds = (kind_by_slot >> digit_shifts) & 0xF
        counts = ((count_by_kind >> digit_shifts[1 : KINDS + 1]) & 0xF).float()

        codes = card_code(above, up_to - itself, kind_by_slot, slots).flatten(1)
        tricks = observations[:, LAYOUT["tricks"]]
        lead = TRICKS_TO_WIN * (tricks - observations[:, LAYOUT["opponent_tricks"]])
        return Features(
            table=self._table_features(observations, counts, lead),
            suits=self._suit_features(observations, slot_kinds, counts),
            cards=codes | (_beats_led_card(observations) << WINS_SHIFT),
            hidden=self._centered_hidden_cards(hidden_cards, slots),
            lead=lead[:, 0],
        )

    def _table_features(self, observations: Tensor, counts: Tensor, lead: Tensor) -> Tensor:
        """(N, TABLE_FEATURES), from each suit's `counts` (N, 4, KINDS) and the `lead` (N, 1)."""
        is_single_round = 1 - observations[:, LAYOUT["match"]]
        copied = observations[:, self.columns] + is_single_round * self.first_round
        # The divisors, here and for the suits, bring each feature's spread near 1.
        return torch.cat([copied * self.shown, counts.sum(1) / 8, lead / 5], dim=1)

    def _suit_features(self, observations: Tensor, slot_kinds: Tensor, counts: Tensor) -> Tensor:
        """(N, 4, SUIT_FEATURES), from `slot_kinds` (N, 4, 13) and `counts` (N, 4, KINDS)."""
        hand, row, covering, opponent_row, opponent_covering, _, _ = counts.unbind(2)
        summaries = [
            self.spades * observations[:, RULE_FLAGS["trump"], None],
            observations[:, LAYOUT["voids"]],
            observations[:, LAYOUT["opponent_voids"]],
            (hand + row + covering).clamp(max=1),
            (opponent_row + opponent_covering).clamp(max=1),
            counts.sum(2) / 6,
        ]
        one_hot_slots = nn.functional.embedding(slot_kinds, self.one_hot).flatten(2)
        return torch.cat([one_hot_slots, counts / 2, torch.stack(summaries, dim=2)], dim=2)

    def _centered_hidden_cards(self, hidden_cards: Tensor | None, slots: Tensor) -> Tensor:
        """For each place and slot: 1 if the card is hidden there, minus the chance that it is.

        The result (N, 4, HIDDEN_FEATURES) averages about zero over the deals that fit an
        observation. So a value that is linear in it keeps its meaning when it is left out.
        """
        n = slots.shape[0]
        if hidden_cards is None:
            return self.spades.new_zeros(n, SUITS, 0)
        places = hidden_cards.float()
        sizes = places.sum(2, keepdim=True)
        chances = sizes / sizes.sum(1, keepdim=True).clamp(min=1)
        is_unseen = (places[:, 0] + places[:, 1] + places[:, 2])[:, None]
        places.addcmul_(is_unseen, chances, value=-1)
        by_rank = places.view(n, HIDDEN_PLACES, SUITS, RANKS).transpose(1, 2)
        by_slot = places.new_zeros(n, SUITS, HIDDEN_PLACES, RANKS)
        return by_slot.scatter_add_(3, slots[:, :, None].expand_as(by_slot), by_rank).flatten(2)


def _card_kinds(observations: Tensor) -> Tensor:
    """The kind of each card, int64 (N, 4, 13)."""

    def in_deck(name: str) -> Tensor:
        # Every deck has spades and aces, and the observation uses their flags for the rules.
        flags = observations[:, LAYOUT[name]]
        return nn.functional.pad(flags[:, :-1], (0, 1), value=1.0)

    kinds = (UNSEEN * in_deck("deck_suits"))[:, :, None] * in_deck("deck_ranks")[:, None]
    for name, offset in KIND_OFFSETS.items():
        kinds.view(observations.shape[0], CARDS).add_(observations[:, LAYOUT[name]], alpha=offset)
    return kinds.long()


def card_code(above: Ints, below: Ints, kind_by_slot: Ints, slot: Ints) -> Ints:
    """A card's code, without the digit for beating the card led. It runs in torch and in numba.

    Args:
        above: The sum of `KIND_COUNTS` over the higher cards of its suit.
        below: The same over the lower cards.
        kind_by_slot: The kinds in its suit, with a hexadecimal digit for each slot.
        slot: Its slot.
    """
    # The first shift puts two empty slots above the highest card.
    nearby = ((kind_by_slot << 8) >> (4 * slot)) & 0xFFFFF
    return (above & _ABOVE_DIGITS) | (below & _BELOW_DIGITS) | (nearby << _NEARBY_SHIFT)


def _beats_led_card(observations: Tensor) -> Tensor:
    """int64 (N, 52): 1 for each card that beats the card led. A leader's row is all zeros."""
    cards = torch.arange(CARDS, device=observations.device)
    led = (observations[:, LAYOUT["led"]] * cards).sum(1, keepdim=True).long()
    has_trump = observations[:, RULE_FLAGS["trump"], None] > 0
    beaters = torch.where(
        has_trump, rules.beaters(led, rules.STANDARD), rules.beaters(led, rules.NO_TRUMP)
    )
    is_following = observations[:, LAYOUT["following"]].long()
    return ((beaters * is_following) >> cards) & 1


def unpack(cards: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
    """The features (M, CARD_FEATURES) of the card codes `cards` (M,): each digit, one-hot."""
    if _numba_can_read(cards, torch.int64) and _WORK.is_loaded:
        return _WORK.kernels().unpack(cards, dtype)
    one_hots = []
    for place, values in enumerate(DIGIT_VALUES):
        digit = (cards[:, None] >> (4 * place)) & 0xF
        one_hots.append(digit.clamp(max=values - 1) == torch.arange(values, device=cards.device))
    return torch.cat(one_hots, dim=1).to(dtype)


def _numba_can_read(tensor: Tensor, dtype: torch.dtype) -> bool:
    """Whether `tensor` is on the CPU and has this `dtype`, and torch need not trace its use."""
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
        trump: Has no effect, since each observation shows the trump suit. It is accepted because
            the modules of older checkpoints may pass it.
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
