"""The built-in network's input features, for use in other networks."""

from torch import Tensor, nn

from turnover_agents.networks.features import (
    CARD_FEATURES,
    SUIT_FEATURES,
    TABLE_FEATURES,
    Featurizer,
)


class FeatureEncoder(nn.Module):
    """Computes the input features of `SuitNetwork` from observations. It has no weights.

    The features describe cards by their order among the cards still in play, and not by their
    ranks. All suits have the same features, and so do all cards, so layers can be shared.

    Args:
        sees_score: Whether the table's features include the score of a match.
    """

    table_size = TABLE_FEATURES
    """The number of features of the table."""
    suit_size = SUIT_FEATURES
    """The number of features of each suit."""
    card_size = CARD_FEATURES
    """The number of features of each card."""

    def __init__(self, *, sees_score: bool = False) -> None:
        super().__init__()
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
        return features.table, features.suits, self._featurizer.unpack_all(features.cards)
