"""The built-in policy and value network. Training, play, search and export all run this code.

An argument of `SuitNetwork` that is also a field of `NetworkConfig` is stored in checkpoints, and
can be set through a config's `module_options`. A new head puts its result in `Output.extras`.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from turnover_agents.networks.features import (
    CARD_FEATURES,
    HIDDEN_FEATURES,
    MATCH_FEATURES,
    SUIT_FEATURES,
    TABLE_FEATURES,
    TRICKS_NEEDED,
    Features,
    Featurizer,
    unpack,
)
from turnover_agents.networks.network import MARGIN_SCALE, OUTCOMES, Network, Output, log_outcomes
from turnover_env import BatchEnv, TorchBatchEnv, rules
from turnover_env.cards import CARDS, RANKS, SUITS
from turnover_env.errors import count

MAX_SIZE = 1 << 16  # the limit on each of `width`, `context` and `blocks`
_CARD_WIDTH = 32  # the hidden units that score a card
_PADDING_MULTIPLE = 512  # in bfloat16 on a CPU, the list of cards is padded to a multiple of this
# It may work in place, because it is applied only to tensors that are not used again.
activation = torch.relu_


@dataclass(frozen=True, kw_only=True)
class NetworkConfig:
    """The arguments of a `SuitNetwork`, which a checkpoint stores beside the weights."""

    width: int = 64
    context: int = 64
    blocks: int = 2
    sees_score: bool = False
    predicts_outcome: bool = False
    deterministic: bool = False

    @property
    def fewest_weights(self) -> int:
        """A lower bound on the number of weights."""
        return self.blocks * (self.width**2 + self.context**2)

    def continuing(self, stored: "NetworkConfig") -> "NetworkConfig":
        """The config for a run that starts from a network with the config `stored`."""
        return self


class _CardList(NamedTuple):
    """M cards to score, from a batch of N games."""

    cards: Tensor  # (M,): 52 * game + card
    suits: Tensor  # (M,): 4 * game + the card's suit


def _legal_cards(legal: Tensor) -> _CardList:
    """The cards that are marked in `legal` (N, 52)."""
    suits, ranks = legal.reshape(-1, RANKS).nonzero(as_tuple=True)
    return _CardList(ranks.add(suits, alpha=RANKS), suits.contiguous())


def _padded_legal_cards(legal: Tensor) -> _CardList:
    """The cards of `legal` (N, 52), and enough others to make `MAX_LEGAL` in each game."""
    cards = legal.byte().topk(rules.MAX_LEGAL, dim=1, sorted=False).indices
    games = torch.arange(len(cards), device=cards.device)[:, None]
    indices = (cards + CARDS * games).flatten()
    return _CardList(indices, indices // RANKS)


class _Block(nn.Module):
    """A residual update of the context from the suits, and then of each suit from the context."""

    def __init__(self, width: int, context: int) -> None:
        super().__init__()
        # Checkpoints store these names.
        self.gather = nn.Linear(2 * width, context)
        self.think = nn.Linear(context, context)
        self.spread = nn.Linear(context, width)
        self.inner = nn.Linear(width, width, bias=False)
        self.outer = nn.Linear(width, width, bias=False)

    def forward(self, suits: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
        """The updated `suits` (4 * N, width) and `context` (N, context)."""
        clubs, diamonds, hearts, trumps = _by_game(suits).unbind(1)
        # Summing the side suits makes the network invariant to their order.
        pooled = torch.cat([(clubs + diamonds).add_(hearts), trumps], dim=1)
        context_hidden = activation(self.gather(pooled).add_(context))
        context = self.think(context_hidden).add_(context)
        suit_hidden = activation(_by_game(self.inner(suits)) + self.spread(context)[:, None])
        suits = self.outer(suit_hidden.flatten(0, 1)).add_(suits)
        return suits, context


class SuitNetwork(Network):
    """The built-in policy and value network: one encoder for all suits, one scorer for all cards.

    It follows the contract for users' modules, so it can be subclassed and used in any trainer.

    Args:
        width: Units that describe each suit.
        context: Units that describe the whole table.
        blocks: The number of residual blocks, in which the suits and the table inform each other.
        sees_score: Whether the score of a match is an input.
        predicts_outcome: Whether there is a head for the distribution of the final margin.
        deterministic: Whether an agent always plays the highest logit, as for action values.
    """

    reads_hidden_cards = True

    def __init__(
        self,
        *,
        width: int = 64,
        context: int = 64,
        blocks: int = 2,
        sees_score: bool = False,
        predicts_outcome: bool = False,
        deterministic: bool = False,
    ) -> None:
        super().__init__()
        self.config = config = NetworkConfig(
            width=count("width", width, 1, MAX_SIZE),
            context=count("context", context, 1, MAX_SIZE),
            blocks=count("blocks", blocks, 1, MAX_SIZE),
            sees_score=bool(sees_score),
            predicts_outcome=bool(predicts_outcome),
            deterministic=bool(deterministic),
        )
        self.features = Featurizer(sees_score=config.sees_score)
        self.table_in = nn.Linear(TABLE_FEATURES, config.context)
        self.suit_in = nn.Linear(SUIT_FEATURES, config.width)
        self.blocks = nn.ModuleList(
            _Block(config.width, config.context) for _ in range(config.blocks)
        )
        self.card_in = nn.Linear(CARD_FEATURES, _CARD_WIDTH, bias=False)
        self.advice = nn.Linear(config.width, _CARD_WIDTH)  # from a suit to each of its cards
        self.policy = nn.Linear(_CARD_WIDTH, 1, bias=False)
        self.critic = nn.Linear(config.context, config.context)
        self.values = nn.Linear(config.context, 2)  # the value, and the margin still to come
        self.hindsight = nn.Linear(config.width, 2 * HIDDEN_FEATURES)
        self.outcome = nn.Linear(config.context, OUTCOMES + 1) if config.predicts_outcome else None
        with torch.no_grad():
            # With small inputs the policy starts near uniform, and large output weights let it
            # change quickly.
            self.policy.weight *= 4
            self.card_in.weight *= 0.3
            self.advice.weight *= 0.3
            self.advice.bias.zero_()
            self.hindsight.weight.zero_()
            self.hindsight.bias.zero_()
            # A network trained on single rounds then plays the same when it first sees a score.
            self.table_in.weight[:, :MATCH_FEATURES] = 0

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        """The policy and the value.

        Args:
            observations: float32 (N, 560), each from the player to move.

        Returns:
            Unmasked logits (N, 52), and the observer's value (N,).
        """
        features = self.features(observations)
        suits, context = self.trunk(features)
        all_cards = torch.arange(features.cards.numel(), device=observations.device)
        logits = self._logits(suits, features, _CardList(all_cards, all_cards // RANKS))
        return logits, self.heads(suits, context, features, logits).value

    def encode(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        """The trunk's output, for the heads that a subclass adds.

        Args:
            observations: float32 (N, 560).

        Returns:
            A vector for each suit (N, 4, width), and one for the table (N, context).
        """
        suits, context = self.trunk(self.features(observations))
        return _by_game(suits), context

    def predict(
        self, features: Features, legal: Tensor | None = None, *, fixed_shapes: bool = False
    ) -> Output:
        """The outputs. Only the `legal` cards, bool (N, 52), are scored. Other logits are 0."""
        suits, context = self.trunk(features)
        if legal is None:
            logits = features.table.new_zeros(features.cards.shape)
        elif fixed_shapes:
            logits = self._logits(suits, features, _padded_legal_cards(legal)) * legal
        else:
            logits = self._logits(suits, features, _legal_cards(legal))
        return self.heads(suits, context, features, logits)

    def logits(self, features: Features, legal: Tensor) -> Tensor:
        suits, _ = self.trunk(features)
        return self._logits(suits, features, _legal_cards(legal))

    def trunk(self, features: Features) -> tuple[Tensor, Tensor]:
        """The suits (4 * N, width), game by game, and the context (N, context)."""
        suits = activation(self.suit_in(features.suits.flatten(0, 1)))
        context = self.table_in(features.table)
        for block in self.blocks:
            suits, context = block(suits, context)
        return suits, context

    def score_cards(self, suits: Tensor, suit_of: Tensor, cards: Tensor) -> Tensor:
        """The logits (M,) of M cards, from their features `cards` (M, CARD_FEATURES).

        `suit_of` (M,) is the row of `suits` (4 * N, width) that each card belongs to.
        """
        hidden = self.card_in(cards).float()
        hidden.add_(self.advice(suits).index_select(0, suit_of))
        return _in_float32(self.policy, activation(hidden))[:, 0]

    def heads(self, suits: Tensor, context: Tensor, features: Features, logits: Tensor) -> Output:
        """The whole output, from the results of `trunk` and the `logits` (N, 52)."""
        summary = activation(self.critic(context))
        values = _in_float32(self.values, summary)
        outcome = None
        if self.outcome is not None:
            expected = features.lead + MARGIN_SCALE * values[:, 1].detach()
            needed = (features.table[:, TRICKS_NEEDED] * rules.TRICKS_TO_WIN).round()
            outcome = log_outcomes(_in_float32(self.outcome, summary), expected, needed)
        has_hidden_cards = features.hidden.shape[2] > 0
        if has_hidden_cards:
            values = values + self._hindsight(suits, features.hidden.flatten(1)) / MARGIN_SCALE
        value, margin_to_come = values.unbind(1)
        return Output(logits, value, features.lead + MARGIN_SCALE * margin_to_come, outcome)

    def hidden_matrices(self) -> list[nn.Parameter]:
        heads = self.policy, self.values, self.hindsight, self.outcome
        matrices = []
        for layer in self.modules():
            if isinstance(layer, nn.Linear) and layer not in heads:
                matrices += [weight for weight in layer.parameters() if weight.ndim == 2]
        return matrices

    def head_weights(self) -> dict[str, Tensor]:
        weights = {"margin": self.values.weight[1]}
        if self.outcome is not None:
            weights["outcome"] = self.outcome.weight
        return weights

    def critic_inputs(self, games: BatchEnv | TorchBatchEnv, hidden_cards: Any) -> Any:
        return hidden_cards

    def _hindsight(self, suits: Tensor, hidden: Tensor) -> Tensor:
        """Corrections (N, 2) to the value and the margin, linear in `hidden`.

        `hidden` (N, 4 * HIDDEN_FEATURES) describes the hidden cards. The corrections explain the
        part of a return that is due to the deal, which lowers the variance of the advantages.
        """
        weights, biases = self.hindsight.weight.chunk(2), self.hindsight.bias.chunk(2)
        corrections = []
        for weight, bias in zip(weights, biases, strict=True):
            slopes = nn.functional.linear(suits, weight, bias).view_as(hidden)
            corrections.append((slopes * hidden).sum(dim=1))
        return torch.stack(corrections, dim=1)

    def _logits(self, suits: Tensor, features: Features, listed: _CardList) -> Tensor:
        """Logits (N, 52) for the `listed` cards, and 0 for the others."""
        all_codes = features.cards.flatten()
        codes = all_codes.index_select(0, listed.cards)
        if _uses_cpu_bfloat16(suits):
            # oneDNN compiles a kernel for each new shape, and the list's length varies by call.
            length = len(codes)
            padding = 0, -length % _PADDING_MULTIPLE
            cards = unpack(nn.functional.pad(codes, padding), torch.bfloat16)
            suit_of = nn.functional.pad(listed.suits, padding)
            scores = self.score_cards(suits, suit_of, cards)[:length]
        else:
            scores = self.score_cards(suits, listed.suits, unpack(codes))
        logits = scores.new_zeros(all_codes.shape).scatter_(0, listed.cards, scores)
        return logits.view_as(features.cards)


def _uses_cpu_bfloat16(suits: Tensor) -> bool:
    return suits.is_cpu and suits.dtype == torch.bfloat16 and torch.is_autocast_enabled("cpu")


def _by_game(suits: Tensor) -> Tensor:
    """`suits` (4 * N, K) as (N, 4, K)."""
    return suits.view(suits.shape[0] // SUITS, SUITS, suits.shape[1])


def _in_float32(head: nn.Linear, inputs: Tensor) -> Tensor:
    """`head(inputs)` in float32 even under autocast, which would round off small differences."""
    with torch.autocast(inputs.device.type, enabled=False):
        return head(inputs.float())
