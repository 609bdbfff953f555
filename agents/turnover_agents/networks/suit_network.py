"""Our policy and value network. Its weights are shared between the suits.

A change to what it computes needs the same change in `fast_inference`.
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
)
from turnover_agents.networks.network import MARGIN_SCALE, OUTCOMES, Network, Output
from turnover_env import BatchEnv, TorchBatchEnv, rules
from turnover_env.cards import CARDS, RANKS, SUITS
from turnover_env.errors import count

MAX_SIZE = 1 << 16
_CARD_WIDTH = 32
_MOST_LEGAL = rules.PILES + rules.HAND_CARDS
_SUIT_SHIFT = 48  # past the digits of a card's surroundings


@dataclass(frozen=True, kw_only=True)
class NetworkConfig:
    """All that is needed to rebuild a network around its weights."""

    width: int
    context: int
    blocks: int
    sees_score: bool
    predicts_outcome: bool = False
    deterministic: bool = False


class _Block(nn.Module):
    """The suits inform the table's context, and the context informs each suit."""

    def __init__(self, width: int, context: int) -> None:
        super().__init__()
        self.gather = nn.Linear(2 * width, context)
        self.think = nn.Linear(context, context)
        self.spread = nn.Linear(context, width)
        self.inner = nn.Linear(width, width, bias=False)
        self.outer = nn.Linear(width, width, bias=False)

    def forward(self, suits: Tensor, table: Tensor) -> tuple[Tensor, Tensor]:
        """`suits` is (4, N, width) and `table` is (N, context), in and out."""
        clubs, diamonds, hearts, trumps = suits.unbind(0)
        # Summing the side suits makes the network blind to their names.
        pooled = torch.cat([clubs + diamonds + hearts, trumps], dim=1)
        table = table + self.think((self.gather(pooled) + table).relu_())
        return suits + self.outer((self.inner(suits) + self.spread(table)).relu_()), table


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
        self.advice = nn.Linear(config.width, _CARD_WIDTH)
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
        suits, table = self._trunk(features)
        cards = self.card_in(self.features.unpack_all(features.cards)).unflatten(1, (SUITS, RANKS))
        hidden = cards + self.advice(suits).transpose(0, 1)[:, :, None].float()
        return _exact(self.policy, hidden.relu()).flatten(1), self.value_heads(
            table, None, features
        )[0]

    def encode(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        """The last block's output, for the heads that a subclass adds. `forward` does not call it.

        Args:
            observations: float32 (N, 560).

        Returns:
            A vector for each suit (N, 4, width), and one for the table (N, context).
        """
        suits, table = self._trunk(self.features(observations))
        return suits.transpose(0, 1), table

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

    def predict(
        self, features: Features, legal: Tensor | None = None, *, fixed_shapes: bool = False
    ) -> Output:
        """Logits are worked out only for the `legal` cards, bool (N, 52), if any are given."""
        suits, table = self._trunk(features)
        luck = None
        if features.hidden.shape[2]:
            # What each hidden card's place is worth. It takes luck out of a trainer's advantages.
            worth = self.hindsight(suits).unflatten(2, (2, HIDDEN_FEATURES))
            luck = (worth * features.hidden.transpose(0, 1)[:, :, None]).sum(0).sum(2)
        predictions = self.value_heads(table, luck, features)
        if legal is None:
            return Output(features.table.new_zeros(features.cards.shape), *predictions)
        score = self._score_padded if fixed_shapes else self._score_legal
        return Output(score(self.advice(suits), features.cards, legal), *predictions)

    def _trunk(self, features: Features) -> tuple[Tensor, Tensor]:
        """The suits (4, N, width) and the table (N, context), after the last block."""
        suits = self.suit_in(features.suits.transpose(0, 1).contiguous()).relu()
        table = self.table_in(features.table)
        for block in self.blocks:
            suits, table = block(suits, table)
        return suits, table

    def _score_legal(self, advice: Tensor, cards: Tensor, legal: Tensor) -> Tensor:
        """Logits (N, 52), from `advice` (4, N, W) and the surroundings `cards` (N, 52)."""
        row, card = legal.nonzero(as_tuple=True)
        advice = advice.flatten(0, 1).index_select(0, card // RANKS * legal.shape[0] + row)
        surroundings = self.card_in(self.features.unpack(cards[row, card]))
        logits = self.policy.weight.new_zeros(legal.shape)
        logits[row, card] = _exact(self.policy, (advice.float() + surroundings).relu_())[:, 0]
        return logits

    def _score_padded(self, advice: Tensor, cards: Tensor, legal: Tensor) -> Tensor:
        """The same logits, from a list of 14 cards in each row with the legal ones first."""
        places = torch.where(legal, legal.cumsum(1) - 1, _MOST_LEGAL)
        marked = cards | torch.arange(CARDS, device=cards.device) // RANKS << _SUIT_SHIFT
        listed = cards.new_zeros(cards.shape[0], _MOST_LEGAL + 1).scatter(1, places, marked)[:, :-1]
        ones = self.features.unpack_padded(listed).float()
        weight = nn.functional.pad(self.card_in.weight, (0, ones.shape[2] - CARD_FEATURES))
        hidden = nn.functional.linear(ones, weight).float()
        suit = listed[:, :, None] >> _SUIT_SHIFT
        for index, by_suit in enumerate(advice.float().unbind()):
            hidden = hidden + by_suit[:, None] * (suit == index)
        scores = (hidden.relu() * self.policy.weight).sum(2)
        return scores.gather(1, places * legal) * legal

    def value_heads(
        self, table: Tensor, luck: Tensor | None, features: Features
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        """An `Output`'s value, margin and outcome, from the last table and the `luck` (N, 2)."""
        summary = self.critic(table).relu_()
        values = _exact(self.values, summary)
        outcome = None
        if self.outcome is not None:
            expected = features.lead + MARGIN_SCALE * values[:, 1].detach()
            outcome = _outcome(_exact(self.outcome, summary), expected, features)
        value, to_come = (values if luck is None else values + luck / MARGIN_SCALE).unbind(1)
        return value, features.lead + MARGIN_SCALE * to_come, outcome


def _outcome(head: Tensor, expected: Tensor, features: Features) -> Tensor:
    """Log-probabilities (N, 29) over the final margins that the tricks so far allow.

    The first 29 columns of `head` (N, 30) correct a normal curve around the `expected` margin (N,).
    The last sets that curve's width.
    """
    margins = torch.arange(OUTCOMES, device=head.device) - rules.TRICKS_TO_WIN
    logits, sharpness = head.split(OUTCOMES, dim=1)
    distances = (margins - expected[:, None]) / MARGIN_SCALE
    logits = logits - nn.functional.softplus(sharpness) * distances.square()
    # The winner's margin is the number of tricks that the loser still needed.
    own, other = (features.table[:, TRICKS_NEEDED] * rules.TRICKS_TO_WIN).round().split(1, dim=1)
    return torch.where((-own <= margins) & (margins <= other), logits, -1e9).log_softmax(1)


def _exact(head: nn.Linear, inputs: Tensor) -> Tensor:
    """`head(inputs)` in float32 even under autocast, whose rounding would swamp small gaps."""
    with torch.autocast(inputs.device.type, enabled=False):
        return head(inputs.float())
