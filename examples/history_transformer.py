"""A transformer that reads the round's history, and learns to predict the opponent's hand.

turnover train examples/history_transformer.toml
"""

import torch
from torch import Tensor, nn

from turnover_agents import FeatureEncoder, history_tokens
from turnover_train import Minibatch


class HistoryReader(nn.Module):
    """A transformer layer in which the four suits (N, 4, width) attend to the round's tokens.

    Attention among the 78 tokens themselves would take several times as long.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.card, self.kind = nn.Embedding(53, width), nn.Embedding(7, width)
        self.place = nn.Parameter(0.1 * torch.randn(1, 78, width))
        self.layer = nn.TransformerDecoderLayer(
            width, 2, 2 * width, dropout=0, batch_first=True, norm_first=True
        )

    def forward(self, suits: Tensor, observations: Tensor) -> Tensor:
        cards, kinds = history_tokens(observations)
        tokens = self.card(cards) + self.kind(kinds) + self.place
        is_padding = kinds == 0
        is_padding[:, 0] = False  # so that no sequence is empty
        return self.layer(suits, tokens, memory_key_padding_mask=is_padding)


class Net(nn.Module):
    """With `history` false, it is the same network without the transformer."""

    def __init__(self, width: int = 32, history: bool = True) -> None:
        super().__init__()
        self.encoder = encoder = FeatureEncoder()
        self.reader = HistoryReader(width) if history else None
        self.suit, self.card = (nn.Linear(n, width) for n in (encoder.suit_size, encoder.card_size))
        self.table = nn.Linear(encoder.table_size + 2 * width, width)
        self.mix = nn.Linear(2 * width, width)
        self.score, self.value = nn.Linear(width, 1), nn.Linear(width, 1)
        self.hand = nn.Linear(width, 52)

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        table, suits, cards = self.encoder(observations)
        suits = self.suit(suits).relu()
        if self.reader:
            suits = self.reader(suits, observations)
        context = self.table(torch.cat([table, suits[:, :3].sum(dim=1), suits[:, 3]], dim=1))
        self.context = context = context.relu()  # kept for `extra_loss`, which has the same rows
        suits = self.mix(torch.cat([suits, context[:, None].expand_as(suits)], dim=2))
        cards = self.card(cards) + suits.repeat_interleave(13, dim=1)
        return self.score(cards.relu())[:, :, 0], self.value(context)

    def extra_loss(self, batch: Minibatch) -> Tensor:
        held = batch.hidden_cards[:, 0].float()
        return nn.functional.binary_cross_entropy_with_logits(self.hand(self.context), held)
