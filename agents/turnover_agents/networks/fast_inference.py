"""A `SuitNetwork` rearranged for speed on a CPU, in play and in training.

Its outputs and gradients are the original's, up to rounding, which a test checks.
"""

from typing import Any

import torch
from torch import Tensor

from turnover_agents.networks.fast_features import FastFeaturizer
from turnover_agents.networks.fast_layers import Block, CardScorer, block
from turnover_agents.networks.features import HIDDEN_FEATURES, Features
from turnover_agents.networks.network import Network, Output
from turnover_agents.networks.suit_network import SuitNetwork
from turnover_agents.networks.torch_state import default_torch_state


class FastSuitNetwork(Network):
    """Stands in for `original`, and shares its weights. It has no second derivatives."""

    def __init__(self, original: SuitNetwork) -> None:
        super().__init__()
        self.original, self.config = original, original.config
        self.trained_heads, self.origin = original.trained_heads, original.origin
        self.features = FastFeaturizer(original.features)
        self._blocks: list[list[Tensor]] = [list(each.parameters()) for each in original.blocks]

    def critic_inputs(self, games: Any, hidden_cards: Any) -> Any:
        return hidden_cards

    def logits(self, features: Features, legal: Tensor) -> Tensor:
        return self._score(self._trunk(features)[0], features, legal)

    def predict(
        self, features: Features, legal: Tensor | None = None, *, fixed_shapes: bool = False
    ) -> Output:
        suits, table = self._trunk(features)
        luck = self._luck(suits, features.hidden) if features.hidden.shape[2] else None
        predictions = self.original.value_heads(table, luck, features)
        if legal is None:
            return Output(features.table.new_zeros(features.cards.shape), *predictions)
        return Output(self._score(suits, features, legal), *predictions)

    def _trunk(self, features: Features) -> tuple[Tensor, Tensor]:
        """The suits (N, 4, width) and the table (N, context), after the last block."""
        suits = self.original.suit_in(features.suits).relu_()
        table = self.original.table_in(features.table)
        run = Block.apply if torch.is_grad_enabled() else block
        for weights in self._blocks:
            if suits.dtype != torch.float32:  # autocast passes over in-place products
                weights = [weight.to(suits.dtype) for weight in weights]
            suits, table, *_ = run(suits, table, *weights)
        return suits, table

    def _score(self, suits: Tensor, features: Features, legal: Tensor) -> Tensor:
        original = self.original
        head = original.card_in.weight.T.contiguous(), original.policy.weight[0]
        return CardScorer.apply(original.advice(suits).float(), *head, features.cards, legal)

    def _luck(self, suits: Tensor, hidden: Tensor) -> Tensor:
        worth = self.original.hindsight(suits).unflatten(2, (2, HIDDEN_FEATURES))
        return (worth * hidden.to(worth.dtype)[:, :, None]).sum(1).sum(2).float()


@default_torch_state()
def for_inference(network: Network) -> Network:
    """`network`, or a faster stand-in where there is one."""
    if type(network) is SuitNetwork and network.device.type == "cpu":
        return FastSuitNetwork(network)
    return network
