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
else:
    # That module loads numba, which the other networks do not need.
    value_features = lazy_loader.load(f"{__package__}.value_features", suppress_warning=True)

_CPU_CHUNK, _GPU_CHUNK = 4096, 1 << 20  # positions in one forward pass
_OUTCOME_UNITS = 48
# A fixed estimate of what a card gains by being secret, which the trained weights then correct.
# It is in tricks, for each trick that the two players still need. Checkpoints depend on its value.
_SECRET_CARD = 0.3 / (2 * TRICKS_TO_WIN)
_RULE_FLAGS = {"no_trump": rules.NO_TRUMP, "hand_follows": rules.HAND_FOLLOWS}


@dataclass(frozen=True, kw_only=True)
class ValueConfig:
    """The arguments of a `ValueNetwork`, which a checkpoint stores beside the weights."""

    width: int
    context: int
    blocks: int
    predicts_outcome: bool = False
    sees_rules: bool = False

    @property
    def fewest_weights(self) -> int:
        """A lower bound on the number of weights."""
        return self.width**2 + self.blocks * self.context**2

    def continuing(self, stored: "ValueConfig") -> "ValueConfig":
        """The config for a run that starts from `stored`, whose weights for rules it keeps."""
        return replace(self, sees_rules=self.sees_rules or stored.sees_rules)


class Value(NamedTuple):
    """What a `ValueNetwork` gives for N positions, from the leader's side."""

    margin: Tensor  # (N,): the expected final margin
    outcome: Tensor | None = None  # (N, 29): log-probabilities of that margin, if asked for


class _RuleCorrections(nn.ParameterDict):
    """A table for each named rule option, which is added to an embedding under that option.

    The tables start at zero, so adding them to a trained network changes none of its values.
    """

    def __init__(self, embedding: Tensor, names: Iterable[str]) -> None:
        super().__init__({name: torch.zeros_like(embedding) for name in names})

    def stacked(self, embeddings: Sequence[Tensor]) -> Tensor:
        """One table (VARIANTS * R, C) of the corrected `embeddings` (R, C) of all variants."""
        tables = []
        for variant, table in enumerate(embeddings):
            for name, correction in self.items():
                if variant & _RULE_FLAGS[name]:
                    table = table + correction
            tables.append(table)
        return torch.cat(tables)


class _SuitEncoder(nn.Module):
    """Maps suits to their terms in the sum that describes a position."""

    def __init__(self, width: int, context: int, rule_names: Iterable[str]) -> None:
        super().__init__()
        embedding = 0.15 * torch.randn(value_features.SUIT_FEATURES, width)
        embedding[value_features.SECRETS :] = 0  # Play with open hands never trains these rows.
        self.embedding = nn.Parameter(embedding)
        self.inner = nn.Linear(width, width)
        self.outer = nn.Linear(width, context, bias=False)
        self.rules = _RuleCorrections(embedding, rule_names)

    def forward(self, keys: np.ndarray) -> tuple[Tensor, np.ndarray]:
        """The terms (U, context) of the distinct suit `keys` (M,), and each key's row (M,)."""
        # Equal keys are merged twice, so that the gaps are removed only once for each of them.
        distinct_keys, key_index = value_features.distinct(keys)
        packed_keys = value_features.without_gaps(distinct_keys)
        suits, suit_index = value_features.distinct(packed_keys)
        features, starts = value_features.suit_features(suits)
        if len(self.rules):
            summed = summed_rows(self._embedding_by_variant(), features, starts)
        else:  # All variants share one embedding.
            summed = summed_rows(self.embedding, features % len(self.embedding), starts)
        hidden = self.inner(summed.relu()).add_(summed).relu_()
        return self.outer(hidden), suit_index[key_index]

    def _embedding_by_variant(self) -> Tensor:
        # Where only the hand follows suit, being in the hand means far more than being secret. So
        # those variants do not share the rows for hand cards with the others.
        without_secrets = self.embedding.clone()
        without_secrets[value_features.SECRETS :] = 0
        embeddings = [
            without_secrets if variant & rules.HAND_FOLLOWS else self.embedding
            for variant in range(rules.VARIANTS)
        ]
        return self.rules.stacked(embeddings)


class _OutcomeHead(nn.Module):
    """The distribution of the final margin, given its mean."""

    def __init__(self, context: int) -> None:
        super().__init__()
        self.needed = nn.Embedding((TRICKS_TO_WIN + 1) ** 2, _OUTCOME_UNITS)
        self.inner = nn.Linear(context + 1, _OUTCOME_UNITS)
        self.outer = nn.Linear(_OUTCOME_UNITS, OUTCOMES + 1)
        nn.init.zeros_(self.needed.weight)

    def forward(self, hidden: Tensor, margin: Tensor, rounds: "RoundDigits") -> Tensor:
        """Log-probabilities (N, 29), from `hidden` (N, context) and the expected `margin` (N,)."""
        inputs = torch.cat([hidden, margin[:, None] / MARGIN_SCALE], dim=1)
        needed_pair = rounds.needed * (TRICKS_TO_WIN + 1) + rounds.other_needed
        units = self.inner(inputs) + self.needed(needed_pair)
        needed = torch.stack([rounds.needed, rounds.other_needed], dim=1)
        # Once the round is over, these limits allow only the margin that it ended with.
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
        sees_rules: Whether it has weights for the rule options, so that it can learn many games.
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
        count("width", width, 1, MAX_SIZE)
        count("context", context, 1, MAX_SIZE)
        count("blocks", blocks, 1, MAX_SIZE)
        self.config = ValueConfig(
            width=width,
            context=context,
            blocks=blocks,
            predicts_outcome=predicts_outcome,
            sees_rules=sees_rules,
        )
        rule_names = list(_RULE_FLAGS) if sees_rules else []
        trump_rule_names = [name for name in rule_names if name != "no_trump"]
        self.side_suits = _SuitEncoder(width, context, rule_names)
        self.trumps = _SuitEncoder(width, context, trump_rule_names)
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
        setup = positions.setup
        keys = value_features.keys_of(positions.fields, setup.deck, setup.tricks, setup.variant)
        return torch.from_numpy(keys)

    def forward(self, features: Tensor, *, with_outcome: bool = False) -> Value:
        """The leader's value for `features` (N, 5). It is exact where the round is over."""
        keys, device = features.cpu().numpy(), self.device
        round_keys, round_index = value_features.distinct(keys[:, SUITS].copy())
        digits = value_features.round_digits(round_keys)
        rounds = value_features.RoundDigits(*digits.T)
        hidden = self._summed_terms(keys[:, :SUITS], rounds, round_index).relu_()
        for block in self.blocks:
            hidden = block(hidden).relu_() + hidden

        # The network predicts only what the rest of the round adds to this baseline.
        lead = rounds.other_needed - rounds.needed
        baselines = lead + self._secrecy_bonus(rounds)
        by_round = np.stack([baselines, 1 - rounds.is_over]).astype(np.float32)
        baseline, goes_on = torch.from_numpy(by_round.take(round_index, axis=1)).to(device)
        with torch.autocast(device.type, enabled=False):
            hidden = hidden.float()
            margin = baseline + MARGIN_SCALE * self.margin(hidden)[:, 0] * goes_on
            if not with_outcome:
                return Value(margin)
            return Value(margin, self._log_outcomes(hidden, margin, digits[round_index]))

    def _log_outcomes(self, hidden: Tensor, margin: Tensor, digits: np.ndarray) -> Tensor | None:
        """The outcome head's result (N, 29), if there is one, for rounds with `digits` (N, 11)."""
        if self.outcome is None:
            return None
        device = margin.device
        rounds = value_features.RoundDigits(*torch.from_numpy(digits).to(device).T)
        # The head learns from the results of real rounds, whose noise must not reach the margin.
        outcome = self.outcome(hidden.detach(), margin.detach(), rounds)
        if not self.config.sees_rules:
            return outcome
        # A round of odd length is never drawn, and one of even length is never won by 1.
        impossible_gap = 1 - rounds.is_odd[:, None]
        gaps = (torch.arange(OUTCOMES, device=device) - TRICKS_TO_WIN).abs()
        return log_policy(outcome, gaps != impossible_gap)

    def _secrecy_bonus(self, rounds: "RoundDigits") -> np.ndarray:
        """A fixed estimate (U,) of what the secret cards are worth to the leader, in tricks."""
        secrets, other_secrets = rounds.secrets, rounds.other_secrets
        if self.config.sees_rules:
            # A large hand is worth little more than a hand of two cards.
            secrets, other_secrets = np.minimum([secrets, other_secrets], rules.HAND_CARDS)
        applies = (rounds.is_over == 0) & ((rounds.variant & rules.HAND_FOLLOWS) == 0)
        card_worth = _SECRET_CARD * (rounds.needed + rounds.other_needed)
        return card_worth * (secrets - other_secrets) * applies

    def _summed_terms(
        self, suit_keys: np.ndarray, rounds: "RoundDigits", round_index: np.ndarray
    ) -> Tensor:
        """For each position, the sum (N, context) of the terms of its four suits and its round.

        Args:
            suit_keys: The keys (N, 4) of the suits.
            rounds: The distinct rounds.
            round_index: The index (N,) of each position's round in `rounds`.
        """
        has_trump = (rounds.variant & rules.NO_TRUMP) == 0
        is_trump = np.zeros(suit_keys.shape, bool)
        is_trump[:, TRUMP] = has_trump[round_index]
        side_terms, side_index = self.side_suits(suit_keys[~is_trump])
        trump_terms, trump_index = self.trumps(suit_keys[is_trump])
        terms = torch.cat([side_terms, trump_terms, self._round_terms(rounds)])

        suit_rows = np.empty(suit_keys.shape, np.int64)
        suit_rows[~is_trump] = side_index
        suit_rows[is_trump] = trump_index + len(side_terms)
        round_rows = round_index + len(side_terms) + len(trump_terms)
        return summed_rows(terms, np.column_stack([suit_rows, round_rows]))

    def _round_terms(self, rounds: "RoundDigits") -> Tensor:
        """The terms (U, context) of the distinct `rounds`."""
        features = value_features.round_features(rounds)
        if self.odd_round is None:  # The network does not see the rules.
            return summed_rows(self.round, features)
        by_variant = self.round_rules.stacked([self.round] * rules.VARIANTS)
        terms = summed_rows(by_variant, features + len(self.round) * rounds.variant[:, None])
        is_odd = torch.from_numpy(rounds.is_odd[:, None]).to(self.device)
        return terms + is_odd * self.odd_round

    def margins(self, positions: Positions, seats: ArrayLike) -> np.ndarray:
        """The expected final margins (N,) of `seats`. A player who is to follow plays its best."""
        is_leading = positions.is_leading
        if is_leading.all():
            for_mover = self._predict(positions, with_outcome=False).margin.cpu().numpy()
        else:
            for_mover = np.empty(len(positions), np.float32)
            leading = positions[is_leading]
            for_mover[is_leading] = self.margins(leading, leading.player)
            _, for_mover[~is_leading] = self._best_replies(positions[~is_leading])
        return np.where(positions.player == seats, for_mover, -for_mover)

    def outcomes(self, positions: Positions, seats: ArrayLike) -> np.ndarray:
        """The same as `margins`, as the chance (N, 29) of each final margin from -14 to 14."""
        seats = np.broadcast_to(seats, len(positions))
        is_leading = positions.is_leading
        after_replies, _ = self._best_replies(positions[~is_leading])
        chances = np.empty((len(positions), OUTCOMES), np.float32)
        chances[is_leading] = self._outcomes_at_lead(positions[is_leading], seats[is_leading])
        chances[~is_leading] = self._outcomes_at_lead(after_replies, seats[~is_leading])
        return chances

    def _outcomes_at_lead(self, positions: Positions, seats: np.ndarray) -> np.ndarray:
        """`outcomes` for positions that are all between tricks."""
        outcome = self._predict(positions, with_outcome=True).outcome
        assert outcome is not None
        for_leader = outcome.exp().cpu().numpy()
        is_leader = positions.player == seats
        return np.where(is_leader[:, None], for_leader, for_leader[:, ::-1])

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
        parents, _, after = positions.children(distinct=True)
        margins = self.margins(after, positions.player[parents])
        best = value_features.highest_of_each(margins, parents, len(positions))
        return after[best], margins[best]

    @default_torch_state()
    @torch.no_grad()
    def _predict(self, positions: Positions, *, with_outcome: bool) -> Value:
        """`forward` without gradients, in chunks that bound the memory."""
        chunk_size = _CPU_CHUNK if self.device.type == "cpu" else _GPU_CHUNK
        chunks = self.features(positions).split(chunk_size)
        values = [self(chunk, with_outcome=with_outcome) for chunk in chunks]
        margins, outcomes = zip(*values, strict=True)
        return Value(torch.cat(margins), None if outcomes[0] is None else torch.cat(outcomes))

    def hidden_matrices(self) -> list[nn.Parameter]:
        matrices = [self.round]
        for part in self.side_suits, self.trumps, self.round_rules, self.blocks:
            matrices += [weight for weight in part.parameters() if weight.ndim == 2]
        return matrices

    def head_weights(self) -> dict[str, Tensor]:
        weights: dict[str, Tensor] = {"margin": self.margin.weight}
        if self.outcome is not None:
            weights["outcome"] = self.outcome.outer.weight
        return weights
