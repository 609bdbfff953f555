"""The built-in policy and value network. Training, play, search and export all run this code.

An argument of `SuitNetwork` that is also a field of `NetworkConfig` is stored in checkpoints, and
can be set through a config's `module_options`. A new head puts its result in `Output.extras`.
"""

from dataclasses import dataclass
from typing import Any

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

MAX_SIZE = 1 << 16
_CARD_WIDTH = 32
_PADDED_CARDS = 512
# Hidden layers give it a tensor that nothing else needs, so it may work in place.
activation = torch.relu_


@dataclass(frozen=True, kw_only=True)
class NetworkConfig:
    """All that is needed to rebuild a network around its weights."""

    width: int = 64
    context: int = 64
    blocks: int = 2
    sees_score: bool = False
    predicts_outcome: bool = False
    deterministic: bool = False

    @property
    def fewest_weights(self) -> int:
        """A lower bound on the network's weights."""
        return self.blocks * (self.width**2 + self.context**2)

    def continuing(self, stored: "NetworkConfig") -> "NetworkConfig":
        """This shape, for training that starts from a network of the shape `stored`."""
        return self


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
        """`suits` is (4 * N, width) and `context` is (N, context), in and out."""
        clubs, diamonds, hearts, trumps = _by_game(suits).unbind(1)
        # Summing the side suits makes the network invariant to their order.
        pooled = torch.cat([(clubs + diamonds).add_(hearts), trumps], dim=1)
        context = self.think(activation(self.gather(pooled).add_(context))).add_(context)
        hidden = activation(_by_game(self.inner(suits)) + self.spread(context)[:, None])
        return self.outer(hidden.flatten(0, 1)).add_(suits), context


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
        self.values = nn.Linear(config.context, 2)
        self.hindsight = nn.Linear(config.width, 2 * HIDDEN_FEATURES)
        self.outcome = nn.Linear(config.context, OUTCOMES + 1) if config.predicts_outcome else None
        with torch.no_grad():
            # A strong head on weak inputs: the policy starts near uniform, but moves quickly.
            self.policy.weight *= 4
            self.card_in.weight *= 0.3
            self.advice.weight *= 0.3
            self.advice.bias.zero_()
            self.hindsight.weight.zero_()
            self.hindsight.bias.zero_()
            # So that weights trained on rounds play the same when they first see a score.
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
        places = torch.arange(features.cards.numel(), device=observations.device)
        logits = self._logits(suits, features, places // RANKS, places)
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
        """Logits are worked out only for the `legal` cards, bool (N, 52), if any are given."""
        suits, context = self.trunk(features)
        if legal is None:
            logits = features.table.new_zeros(features.cards.shape)
        else:
            padded_to = rules.MAX_LEGAL if fixed_shapes else 0
            logits = self._logits(suits, features, *_listed(legal, padded_to))
            logits = logits * legal if fixed_shapes else logits
        return self.heads(suits, context, features, logits)

    def logits(self, features: Features, legal: Tensor) -> Tensor:
        return self._logits(self.trunk(features)[0], features, *_listed(legal, 0))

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
        hidden = self.card_in(cards).float().add_(self.advice(suits).index_select(0, suit_of))
        return _in_float32(self.policy, activation(hidden))[:, 0]

    def heads(self, suits: Tensor, context: Tensor, features: Features, logits: Tensor) -> Output:
        """The whole output, from the trunk's and from the `logits` (N, 52)."""
        summary = activation(self.critic(context))
        values, outcome = _in_float32(self.values, summary), None
        if self.outcome is not None:
            expected = features.lead + MARGIN_SCALE * values[:, 1].detach()
            needed = (features.table[:, TRICKS_NEEDED] * rules.TRICKS_TO_WIN).round()
            outcome = log_outcomes(_in_float32(self.outcome, summary), expected, needed)
        if features.hidden.shape[2]:
            values = values + self._hindsight(suits, features.hidden.flatten(1)) / MARGIN_SCALE
        value, to_come = values.unbind(1)
        return Output(logits, value, features.lead + MARGIN_SCALE * to_come, outcome)

    def hidden_matrices(self) -> list[nn.Parameter]:
        heads = self.policy, self.values, self.hindsight, self.outcome
        layers = (layer for layer in self.modules() if isinstance(layer, nn.Linear))
        return [
            w for layer in layers if layer not in heads for w in layer.parameters() if w.ndim == 2
        ]

    def head_weights(self) -> dict[str, Tensor]:
        outcome = {} if self.outcome is None else {"outcome": self.outcome.weight}
        return {"margin": self.values.weight[1], **outcome}

    def critic_inputs(self, games: BatchEnv | TorchBatchEnv, hidden_cards: Any) -> Any:
        return hidden_cards

    def _hindsight(self, suits: Tensor, hidden: Tensor) -> Tensor:
        """Terms (N, 2) for the value and the margin that are linear in `hidden` (N, 4 * K).

        They explain the part of a return that is due to the deal. So a trainer's advantages vary
        less.
        """
        halves = zip(self.hindsight.weight.chunk(2), self.hindsight.bias.chunk(2), strict=True)
        slopes = (nn.functional.linear(suits, *half).view_as(hidden) for half in halves)
        return torch.stack([(each * hidden).sum(dim=1) for each in slopes], dim=1)

    def _logits(self, suits: Tensor, features: Features, suit_of: Tensor, places: Tensor) -> Tensor:
        """Logits (N, 52) at the flat indices `places` (M,), and 0 elsewhere."""
        cards = features.cards.flatten()
        listed = cards.index_select(0, places)
        if _uses_cpu_bfloat16(suits):
            # oneDNN compiles a kernel for each new shape, and M differs in every call.
            padding = 0, -len(places) % _PADDED_CARDS
            listed, suit_of = (nn.functional.pad(each, padding) for each in (listed, suit_of))
            scores = self.score_cards(suits, suit_of, unpack(listed, torch.bfloat16))[: len(places)]
        else:
            scores = self.score_cards(suits, suit_of, unpack(listed))
        return scores.new_zeros(cards.shape).scatter_(0, places, scores).view_as(features.cards)


def _uses_cpu_bfloat16(suits: Tensor) -> bool:
    return suits.is_cpu and suits.dtype == torch.bfloat16 and torch.is_autocast_enabled("cpu")


def _by_game(suits: Tensor) -> Tensor:
    """`suits` (4 * N, K) as (N, 4, K)."""
    return suits.view(suits.shape[0] // SUITS, SUITS, suits.shape[1])


def _listed(legal: Tensor, padded_to: int) -> tuple[Tensor, Tensor]:
    """The `legal` cards (N, 52), as indices (M,) of their suits in 4 * N and of them in N * 52.

    Unless `padded_to` is 0, other cards pad each row to that many.
    """
    if padded_to:
        cards = legal.byte().topk(padded_to, dim=1, sorted=False).indices
        places = cards + CARDS * torch.arange(len(cards), device=cards.device)[:, None]
        return places.flatten() // RANKS, places.flatten()
    suit_of, ranks = legal.reshape(-1, RANKS).nonzero(as_tuple=True)
    return suit_of.contiguous(), ranks.add(suit_of, alpha=RANKS)


def _in_float32(head: nn.Linear, inputs: Tensor) -> Tensor:
    """`head(inputs)` in float32 even under autocast, whose rounding would hide small gaps."""
    with torch.autocast(inputs.device.type, enabled=False):
        return head(inputs.float())
