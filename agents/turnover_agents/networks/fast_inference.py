"""A `SuitNetwork` rearranged for the many small batches of a search.

It gives the same outputs, up to rounding, which a test checks. It takes no gradients, so it can
work in place, and the steps that are no matrix product are compiled.
"""

import numpy as np
import torch
from torch import Tensor, nn

from turnover_agents.networks.fast_features import FastFeaturizer
from turnover_agents.networks.features import Features
from turnover_agents.networks.network import Network, Output
from turnover_agents.networks.suit_network import SuitNetwork
from turnover_agents.networks.torch_state import default_torch_state
from turnover_env.cards import CARDS, RANKS, SUITS
from turnover_env.engine.jit import compiled


@compiled
def _logits(
    advice: np.ndarray,
    cards: np.ndarray,
    legal: np.ndarray,
    card_in: np.ndarray,
    policy: np.ndarray,
    limits: np.ndarray,
    starts: np.ndarray,
) -> np.ndarray:
    """Logits (N, 52) of the `legal` cards, from `advice` (4 * N, W) and surroundings (N, 52)."""
    n, width = len(cards), len(policy)
    logits, inner = np.zeros((n, CARDS), np.float32), np.empty(width, np.float32)
    for row in range(n):
        for card in range(CARDS):
            if legal[row, card]:
                for unit in range(width):
                    inner[unit] = advice[card // RANKS * n + row, unit]
                for digit in range(len(starts)):
                    one = starts[digit] + min(cards[row, card] >> 4 * digit & 15, limits[digit])
                    for unit in range(width):
                        inner[unit] += card_in[one, unit]
                total = np.float32(0)
                for unit in range(width):
                    total += max(inner[unit], np.float32(0)) * policy[unit]
                logits[row, card] = total
    return logits


class _Layer:
    """A linear layer, with its weights laid out as small products prefer them."""

    def __init__(self, layer: nn.Linear) -> None:
        self.weights = layer.weight.detach().T.contiguous()
        self.bias = torch.zeros(layer.out_features) if layer.bias is None else layer.bias.detach()

    def __call__(self, inputs: Tensor) -> Tensor:
        return torch.addmm(self.bias, inputs, self.weights)


class FastSuitNetwork(Network):
    """Stands in for `original`, on the CPU, for as long as its weights stay as they are."""

    def __init__(self, original: SuitNetwork) -> None:
        super().__init__()
        self.original, self.config = original, original.config
        self.features = FastFeaturizer(original.features)
        self._suit_in, self._table_in = _Layer(original.suit_in), _Layer(original.table_in)
        self._advice = _Layer(original.advice)
        self._blocks = [
            [_Layer(getattr(block, n)) for n in ("gather", "think", "spread", "inner", "outer")]
            for block in original.blocks
        ]
        digits = original.features.digit_limits, original.features.digit_starts
        head = _Layer(original.card_in).weights, original.policy.weight.detach()[0], *digits
        self._head = [tensor.numpy() for tensor in head]

    def _trunk(self, features: Features) -> tuple[Tensor, Tensor]:
        """The suits (4 * N, width) and the table (N, context), after the last block."""
        suits = self._suit_in(features.suits.transpose(0, 1).flatten(0, 1)).relu_()
        table, inside = self._table_in(features.table), torch.empty_like(suits)
        by_suit = SUITS, len(table), self.config.width
        clubs, diamonds, hearts, trumps = suits.view(by_suit).unbind(0)
        for gather, think, spread, inner, outer in self._blocks:
            pooled = torch.cat([(clubs + diamonds).add_(hearts), trumps], dim=1)
            thought = (table + gather.bias).addmm_(pooled, gather.weights).relu_()
            table.addmm_(thought, think.weights).add_(think.bias)
            torch.mm(suits, inner.weights, out=inside).view(by_suit).add_(spread(table)).relu_()
            suits.addmm_(inside, outer.weights)
        return suits, table

    def logits(self, features: Features, legal: Tensor) -> Tensor:
        return self._score(self._trunk(features)[0], features, legal)

    @torch.no_grad()
    def predict(
        self, features: Features, legal: Tensor | None = None, *, fixed_shapes: bool = False
    ) -> Output:
        suits, table = self._trunk(features)
        by_suit = suits.view(SUITS, len(table), self.config.width)
        if legal is None:
            legal = torch.zeros(len(table), CARDS, dtype=torch.bool)
        logits = self._score(suits, features, legal)
        return Output(logits, *self.original.judge(by_suit, table, features))

    def _score(self, suits: Tensor, features: Features, legal: Tensor) -> Tensor:
        inputs = self._advice(suits), features.cards, legal
        return torch.from_numpy(_logits(*(tensor.numpy() for tensor in inputs), *self._head))


@default_torch_state()
def for_inference(network: Network) -> Network:
    """`network`, or a faster stand-in where there is one."""
    if isinstance(network, SuitNetwork) and network.device.type == "cpu":
        return FastSuitNetwork(network)
    return network
