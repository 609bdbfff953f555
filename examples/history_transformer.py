"""A transformer that reads the round's history, and learns to predict the opponent's hand.

turnover train examples/history_transformer.toml
"""

import torch
from torch import Tensor, nn

from turnover_agents import FeatureEncoder, history_tokens
from turnover_train import Minibatch

# The sizes of what `history_tokens` returns. The counts of cards and kinds include the padding.
TOKENS = 78
TOKEN_CARDS = 53
TOKEN_KINDS = 7


class HistoryReader(nn.Module):
    """A transformer layer in which the four suits (N, 4, width) attend to the round's tokens.

    Attention among the tokens themselves would take several times as long.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.card = nn.Embedding(TOKEN_CARDS, width)
        self.kind = nn.Embedding(TOKEN_KINDS, width)
        self.place = nn.Parameter(0.1 * torch.randn(1, TOKENS, width))
        self.layer = nn.TransformerDecoderLayer(
            width, nhead=2, dim_feedforward=2 * width, dropout=0, batch_first=True, norm_first=True
        )

    def forward(self, suits: Tensor, observations: Tensor) -> Tensor:
        cards, kinds = history_tokens(observations)
        tokens = self.card(cards) + self.kind(kinds) + self.place  # (N, TOKENS, width)
        is_padding = kinds == 0
        is_padding[:, 0] = False  # so that no sequence is empty
        return self.layer(suits, tokens, memory_key_padding_mask=is_padding)


class Net(nn.Module):
    """A policy and a value. With `history` false, it leaves out the transformer, for comparison."""

    def __init__(self, width: int = 32, history: bool = True) -> None:
        super().__init__()
        self.encoder = FeatureEncoder()
        self.reader = HistoryReader(width) if history else None
        self.suit = nn.Linear(self.encoder.suit_size, width)
        self.card = nn.Linear(self.encoder.card_size, width)
        self.table = nn.Linear(self.encoder.table_size + 2 * width, width)
        self.mix = nn.Linear(2 * width, width)
        self.score = nn.Linear(width, 1)
        self.value = nn.Linear(width, 1)
        self.hand = nn.Linear(width, 52)

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        """Unmasked logits (N, 52), and the observer's value (N, 1)."""
        table, suits, cards = self.encoder(observations)
        suits = self.suit(suits).relu()  # (N, 4, width)
        if self.reader:
            suits = self.reader(suits, observations)
        # The three side suits are interchangeable, so they are summed.
        side_suits = suits[:, :3].sum(dim=1)
        trumps = suits[:, 3]
        context = self.table(torch.cat([table, side_suits, trumps], dim=1)).relu()  # (N, width)
        self.context = context  # The trainer calls `extra_loss` next, on the same rows.
        suits = self.mix(torch.cat([suits, context[:, None].expand_as(suits)], dim=2))
        cards = self.card(cards) + suits.repeat_interleave(13, dim=1)  # (N, 52, width)
        return self.score(cards.relu())[:, :, 0], self.value(context)

    def extra_loss(self, batch: Minibatch) -> Tensor:
        """The loss of a prediction of the opponent's hand."""
        opponents_hand = batch.hidden_cards[:, 0].float()
        logits = self.hand(self.context)
        return nn.functional.binary_cross_entropy_with_logits(logits, opponents_hand)
