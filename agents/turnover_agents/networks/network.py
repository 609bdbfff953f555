"""What the trainer, the players and search need of a network."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from turnover_env import BatchEnv, TorchBatchEnv
from turnover_env.rules import TRICKS_TO_WIN

MARGIN_SCALE = 4.0  # tricks; about the spread of what a round still has to pay
OUTCOMES = 2 * TRICKS_TO_WIN + 1  # a round's final margins, from -14 to 14


class Output(NamedTuple):
    logits: Tensor  # (N, 52); those of illegal cards mean nothing
    value: Tensor  # (N,): the observer's reward to come, on the trainer's scale
    margin: Tensor  # (N,): the observer's final margin in this round
    outcome: Tensor | None = None  # (N, 29): log-probabilities of that margin, if there is a head


class Network(nn.Module):
    """Used as `network.predict(network.features(observations, critic_inputs), legal)`.

    Features are a NamedTuple of tensors (N, ...) that no weight affects, so a trainer can keep
    them. `critic_inputs` may be left out, and reach only the values.
    """

    features: Any
    config: Any  # a dataclass: all that is needed to rebuild the network around its weights

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def predict(
        self, features: Any, legal: Tensor | None = None, *, fixed_shapes: bool = False
    ) -> Output:
        """The outputs for `features`. Without `legal`, bool (N, 52), the logits may be zeros.

        With `fixed_shapes`, no shape may depend on a value, and `legal` has no more cards in a row
        than a player can have.
        """
        raise NotImplementedError

    def logits(self, features: Any, legal: Tensor) -> Tensor:
        """The logits (N, 52) alone, for which a network may have a shorter way."""
        return self.predict(features, legal).logits

    def hidden_matrices(self) -> list[nn.Parameter]:
        """The 2-D weights whose outputs do not leave the network."""
        raise NotImplementedError

    def critic_inputs(self, games: BatchEnv | TorchBatchEnv, hidden_cards: Any) -> Any:
        """What the critic sees of `games` and their `hidden_cards` (N, 3, 52), or None."""
        raise NotImplementedError


def log_policy(logits: Tensor, legal: Tensor) -> Tensor:
    """Log-probabilities (N, 52) over the `legal` cards, bool (N, 52)."""
    # Finite, since 0 * -inf would make the entropy and the KL terms NaN.
    return torch.where(legal, logits, -1e9).log_softmax(dim=1)
