"""The value of a position between tricks, given the cards of both hands."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import lazy_loader
import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from turnover_agents.networks.network import (
    MARGIN_SCALE,
    OUTCOMES,
    Network,
    log_outcomes,
    log_policy,
)
from turnover_agents.networks.row_sums import summed_rows
from turnover_agents.networks.suit_network import MAX_SIZE
from turnover_agents.networks.torch_state import default_torch_state
from turnover_env import Positions, rules
from turnover_env.cards import CARDS, SUITS, TRUMP
from turnover_env.errors import InputError, count
from turnover_env.rules import TRICKS_TO_WIN

if TYPE_CHECKING:
    from turnover_agents.networks import value_features
    from turnover_agents.networks.value_features import RoundDigits
else:  # it loads numba, which other networks can do without
    value_features = lazy_loader.load(f"{__package__}.value_features", suppress_warning=True)

_CPU_CHUNK, _GPU_CHUNK = 4096, 1 << 20  # positions in one forward pass
_OUTCOME_UNITS = 48
# What a secret card is worth before training with secret hands, in tricks for each trick that the
# two players still need. Seeing a hand of two for a whole round is worth about 0.6 tricks.
_SECRET_CARD = 0.3 / (2 * TRICKS_TO_WIN)
_RULES = {"no_trump": rules.NO_TRUMP, "hand_follows": rules.HAND_FOLLOWS}


@dataclass(frozen=True, kw_only=True)
class ValueConfig:
    """All that is needed to rebuild a network around its weights."""

    width: int
    context: int
    blocks: int
    predicts_outcome: bool = False
    sees_rules: bool = False

    @property
    def fewest_weights(self) -> int:
        """A lower bound on the network's weights."""
        return self.width**2 + self.blocks * self.context**2

    def continuing(self, stored: "ValueConfig") -> "ValueConfig":
        """This shape, with the weights for other rules if the first network, `stored`, has them."""
        return replace(self, sees_rules=self.sees_rules or stored.sees_rules)


class Value(NamedTuple):
    """What a `ValueNetwork` gives for N positions, from the leader's side."""

    margin: Tensor  # (N,): the expected final margin
    outcome: Tensor | None = None  # (N, 29): log-probabilities of that margin, if asked for


class _RuleCorrections(nn.ParameterDict):
    """For each of some rule options, a table that is added to an embedding under that option.

    The tables start at zero, so adding them to a trained network changes none of its values.
    """

    def __init__(self, embedding: Tensor, names: Iterable[str]) -> None:
        super().__init__({name: torch.zeros_like(embedding) for name in names})

    def stacked(self, embeddings: Sequence[Tensor]) -> Tensor:
        """The `embeddings` (R, C) of the variants, corrected and joined: (VARIANTS * R, C)."""
        tables = []
        for variant, table in enumerate(embeddings):
            for name, correction in self.items():
                if variant & _RULES[name]:
                    table = table + correction
            tables.append(table)
        return torch.cat(tables)


class _SuitEncoder(nn.Module):
    """Maps suits to their terms in the sum that describes a position."""

    def __init__(self, width: int, context: int, rule_names: Iterable[str]) -> None:
        super().__init__()
        embedding = 0.15 * torch.randn(value_features.SUIT_FEATURES, width)
        embedding[value_features.SECRETS :] = 0  # play with hands shown never trains these
        self.embedding = nn.Parameter(embedding)
        self.inner, self.outer = nn.Linear(width, width), nn.Linear(width, context, bias=False)
        self.rules = _RuleCorrections(embedding, rule_names)

    def forward(self, keys: np.ndarray) -> tuple[Tensor, np.ndarray]:
        """The terms (U, context) of the distinct suits among `keys` (M,), and each key's (M,)."""
        keys, index = value_features.distinct(keys)
        keys, merged = value_features.distinct(value_features.packed(keys))
        features, starts = value_features.suit_features(keys)
        if len(self.rules):
            summed = summed_rows(self._embedding_by_variant(), features, starts)
        else:
            summed = summed_rows(self.embedding, features % len(self.embedding), starts)
        return self.outer(self.inner(summed.relu()).add_(summed).relu_()), merged[index]

    def _embedding_by_variant(self) -> Tensor:
        # Where only the hand follows suit, being in the hand means far more than being secret. So
        # those variants do not share the rows for hand cards with the others.
        shared = self.embedding.clone()
        shared[value_features.SECRETS :] = 0
        return self.rules.stacked(
            [shared if v & rules.HAND_FOLLOWS else self.embedding for v in range(rules.VARIANTS)]
        )


class _OutcomeHead(nn.Module):
    """The distribution of the final margin, given its mean."""

    def __init__(self, context: int) -> None:
        super().__init__()
        self.needed = nn.Embedding((TRICKS_TO_WIN + 1) ** 2, _OUTCOME_UNITS)
        self.inner = nn.Linear(context + 1, _OUTCOME_UNITS)
        self.outer = nn.Linear(_OUTCOME_UNITS, OUTCOMES + 1)
        nn.init.zeros_(self.needed.weight)

    def forward(self, hidden: Tensor, margin: Tensor, rounds: "RoundDigits") -> Tensor:
        inputs = torch.cat([hidden, margin[:, None] / MARGIN_SCALE], dim=1)
        pairs = rounds.needed * (TRICKS_TO_WIN + 1) + rounds.other_needed
        units = self.inner(inputs) + self.needed(pairs)
        needed = torch.stack([rounds.needed, rounds.other_needed], dim=1)
        # Once the round is over, these limits leave only its margin.
        limits = torch.where(rounds.is_over[:, None] > 0, needed - needed.flip(1), needed)
        return log_outcomes(self.outer(units.relu()), margin, limits)


class ValueNetwork(Network):
    """Predicts the leader's final margin between tricks, before or after the cards are turned.

    Trumps have one encoder, and the side suits share another. The suits' terms and one for the
    round are summed, and pass through `blocks` layers.

    Args:
        width: Units that describe each suit.
        context: Units that describe the whole position.
        blocks: The hidden layers after the sum.
        predicts_outcome: Whether it has a head for the distribution of the final margin.
        sees_rules: Whether it has the further weights with which one network learns many games.
    """

    kind = "value"

    def __init__(
        self,
        *,
        width: int = 64,
        context: int = 64,
        blocks: int = 1,
        predicts_outcome: bool = False,
        sees_rules: bool = False,
    ) -> None:
        super().__init__()
        for name, units in ("width", width), ("context", context), ("blocks", blocks):
            count(name, units, 1, MAX_SIZE)
        self.config = ValueConfig(
            width=width,
            context=context,
            blocks=blocks,
            predicts_outcome=predicts_outcome,
            sees_rules=sees_rules,
        )
        rule_names = list(_RULES) if sees_rules else []
        self.side_suits = _SuitEncoder(width, context, rule_names)
        self.trumps = _SuitEncoder(width, context, [n for n in rule_names if n != "no_trump"])
        self.round = nn.Parameter(0.1 * torch.randn(value_features.ROUND_FEATURES, context))
        self.round_rules = _RuleCorrections(self.round, rule_names)
        self.odd_round = nn.Parameter(torch.zeros(context)) if sees_rules else None
        self.blocks = nn.ModuleList(nn.Linear(context, context) for _ in range(blocks))
        self.margin = nn.Linear(context, 1)
        with torch.no_grad():
            self.margin.weight *= 0.1
        self.outcome = _OutcomeHead(context) if predicts_outcome else None

    def features(self, positions: Positions) -> Tensor:
        """The input for `positions` between tricks: int64 (N, 5), on the CPU."""
        if not positions.is_leading.all():
            raise InputError("a ValueNetwork values only positions between tricks")
        size = positions.size
        keys = value_features.keys_of(positions.fields, size.deck, size.tricks, size.variant)
        return torch.from_numpy(keys)

    def forward(self, features: Tensor, *, with_outcome: bool = False) -> Value:
        """The leader's prospects. They are exact where the round is over."""
        keys, device = features.cpu().numpy(), self.device
        round_keys, round_index = value_features.distinct(keys[:, SUITS].copy())
        digits = round_keys[:, None] >> 4 * np.arange(value_features.ROUND_DIGITS) & 15
        rounds = value_features.RoundDigits(*digits.T)
        hidden = self._summed_terms(keys[:, :SUITS], rounds, round_index).relu_()
        for block in self.blocks:
            hidden = block(hidden).relu_() + hidden

        lead = rounds.other_needed - rounds.needed
        known = np.stack([lead + self._secrecy(rounds), 1 - rounds.is_over]).astype(np.float32)
        base, is_open = torch.from_numpy(known.take(round_index, axis=1)).to(device)
        with torch.autocast(device.type, enabled=False):
            hidden = hidden.float()
            margin = base + MARGIN_SCALE * self.margin(hidden)[:, 0] * is_open
            if not (with_outcome and self.outcome):
                return Value(margin)
            rounds = value_features.RoundDigits(*torch.from_numpy(digits[round_index]).to(device).T)
            # The head learns from the luck of real rounds, which would add noise to the margin.
            outcome = self.outcome(hidden.detach(), margin.detach(), rounds)
            if self.config.sees_rules:
                # A round of odd length is never drawn, and one of even length never won by 1.
                sizes = (torch.arange(OUTCOMES, device=device) - TRICKS_TO_WIN).abs()
                outcome = log_policy(outcome, sizes != 1 - rounds.is_odd[:, None])
            return Value(margin, outcome)

    def _secrecy(self, rounds: "RoundDigits") -> np.ndarray:
        """A first guess (U,) of what the secret cards are worth to the leader, in tricks."""
        secrets, other_secrets = rounds.secrets, rounds.other_secrets
        if self.config.sees_rules:  # a large hand is worth little more than one of two cards
            secrets, other_secrets = np.minimum([secrets, other_secrets], rules.HAND_CARDS)
        applies = (rounds.is_over == 0) & (rounds.variant & rules.HAND_FOLLOWS == 0)
        worth = _SECRET_CARD * (rounds.needed + rounds.other_needed)
        return worth * (secrets - other_secrets) * applies

    def _summed_terms(
        self, suits: np.ndarray, rounds: "RoundDigits", round_index: np.ndarray
    ) -> Tensor:
        """The sum (N, context) of the terms of the keys `suits` (N, 4) and of each one's round.

        `round_index` (N,) is the place of that round among the distinct `rounds`.
        """
        is_trump = np.zeros(suits.shape, bool)
        is_trump[:, TRUMP] = (rounds.variant & rules.NO_TRUMP == 0)[round_index]
        side, side_index = self.side_suits(suits[~is_trump])
        trumps, trump_index = self.trumps(suits[is_trump])
        index = np.empty(suits.shape, np.int64)
        index[~is_trump] = side_index
        index[is_trump] = trump_index + len(side)
        terms = torch.cat([side, trumps, self._round_terms(rounds)])
        return summed_rows(terms, np.column_stack([index, round_index + len(side) + len(trumps)]))

    def _round_terms(self, rounds: "RoundDigits") -> Tensor:
        """The terms (U, context) of the distinct `rounds`."""
        places = np.arange(value_features.FEATURE_DIGITS)
        rows = 16 * places + np.column_stack(rounds[: len(places)])
        if self.odd_round is None:
            return summed_rows(self.round, rows)
        table = self.round_rules.stacked([self.round] * rules.VARIANTS)
        terms = summed_rows(table, rows + len(self.round) * rounds.variant[:, None])
        return terms + torch.from_numpy(rounds.is_odd[:, None]).to(self.device) * self.odd_round

    def margins(self, positions: Positions, seats: ArrayLike) -> np.ndarray:
        """The expected final margins (N,) of `seats`. A player who is to follow plays its best."""
        if (is_between := positions.is_leading).all():
            movers = self._predict(positions, with_outcome=False).margin.cpu().numpy()
        else:
            movers, between = np.empty(len(positions), np.float32), positions[is_between]
            movers[is_between] = self.margins(between, between.player)
            movers[~is_between] = self._best_replies(positions[~is_between])[1]
        return np.where(positions.player == seats, movers, -movers)

    def outcomes(self, positions: Positions, seats: ArrayLike) -> np.ndarray:
        """The same as `margins`, as the chance (N, 29) of each final margin from -14 to 14."""
        found, is_between = np.empty((len(positions), OUTCOMES), np.float32), positions.is_leading
        replied = self._best_replies(positions[~is_between])[0]
        for rows, ends in (is_between, positions[is_between]), (~is_between, replied):
            outcome = self._predict(ends, with_outcome=True).outcome
            assert outcome is not None
            leaders = outcome.exp().cpu().numpy()
            is_leader = ends.player == np.broadcast_to(seats, len(positions))[rows]
            found[rows] = np.where(is_leader[:, None], leaders, leaders[:, ::-1])
        return found

    def card_values(self, positions: Positions) -> np.ndarray:
        """The mover's `margins` (N, 52) after each card.

        Of equivalent cards, only the lowest has a value. The others, and illegal cards, have NaN.
        """
        parents, cards, after = positions.children(distinct=True)
        values = np.full((len(positions), CARDS), np.nan, np.float32)
        values[parents, cards] = self.margins(after, positions.player[parents])
        return values

    def _best_replies(self, positions: Positions) -> tuple[Positions, np.ndarray]:
        """The positions after each follower's best card, and that follower's margin (N,)."""
        parents, _, ends = positions.children(distinct=True)
        margins = self.margins(ends, positions.player[parents])
        best = value_features.highest_of_each(margins, parents, len(positions))
        return ends[best], margins[best]

    @default_torch_state()
    @torch.no_grad()
    def _predict(self, positions: Positions, *, with_outcome: bool) -> Value:
        chunks = self.features(positions).split(
            _CPU_CHUNK if self.device.type == "cpu" else _GPU_CHUNK
        )
        margins, outcomes = zip(*(self(x, with_outcome=with_outcome) for x in chunks), strict=True)
        return Value(torch.cat(margins), None if outcomes[0] is None else torch.cat(outcomes))

    def hidden_matrices(self) -> list[nn.Parameter]:
        parts = self.side_suits, self.trumps, self.round_rules, self.blocks
        return [self.round, *(w for part in parts for w in part.parameters() if w.ndim == 2)]

    def head_weights(self) -> dict[str, Tensor]:
        outcome = {"outcome": self.outcome.outer.weight} if self.outcome else {}
        return {"margin": self.margin.weight, **outcome}
