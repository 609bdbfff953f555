"""The interface through which the trainer, the agents and search use a network."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from turnover_agents.core.checkpoint_header import warn_of_other_game
from turnover_env import BatchEnv, TorchBatchEnv
from turnover_env.errors import InputError
from turnover_env.options import Setup
from turnover_env.rules import TRICKS_TO_WIN

MARGIN_SCALE = 4.0  # in tricks: roughly the spread of the margin still to come in a round
OUTCOMES = 2 * TRICKS_TO_WIN + 1  # a round's final margins, from -14 to 14


class Output(NamedTuple):
    """What a network gives for N positions, each from the side of the player to move."""

    logits: Tensor  # (N, 52); those of illegal cards mean nothing
    value: Tensor  # (N,): the observer's expected return, on the trainer's scale
    margin: Tensor  # (N,): the observer's final margin in this round
    outcome: Tensor | None = None  # (N, 29): log-probabilities of that margin, if there is a head
    extras: Mapping[str, Tensor] | None = None  # the results of any further heads, for a loss


class Origin(NamedTuple):
    """The checkpoint that a network was loaded from."""

    name: str
    weights: str  # the checksum of the weights when they were loaded
    training: dict[str, Any]  # the `config` and the `step`, if a run wrote it


class Network(nn.Module):
    """The base class of the networks.

    A policy network is used as `network.predict(network.features(observations, critic_inputs),
    legal)`. The features are a NamedTuple of tensors (N, ...) that no weight affects, so a trainer
    can reuse them. `critic_inputs` may be left out, and affect only the values.
    """

    features: Any
    config: Any  # a dataclass with all that is needed to rebuild the network, except its weights
    trained_heads: tuple[str, ...] = ()  # may hold "margin" and "outcome"
    origin: Origin | None = None
    has_extra_loss = False
    kind = "policy"  # or "value"; it decides which agent and which search model use the network
    reads_hidden_cards = False  # whether `features` takes `BatchEnv.hidden_cards()`

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def warn_of_other_game(self, setup: Setup) -> None:
        """Warn if the network's checkpoint says that it was trained for another game."""
        if self.origin:
            warn_of_other_game(self.origin.name, self.origin.training.get("config"), setup)

    def predict(
        self, features: Any, legal: Tensor | None = None, *, fixed_shapes: bool = False
    ) -> Output:
        """The outputs for `features`. Without `legal`, bool (N, 52), the logits may be zeros.

        With `fixed_shapes`, the shapes of intermediate tensors must not depend on the data, and
        each row of `legal` has at most `rules.MAX_LEGAL` cards.
        """
        raise NotImplementedError

    def logits(self, features: Any, legal: Tensor) -> Tensor:
        """The logits (N, 52) alone. A subclass may skip the work for the other outputs."""
        return self.predict(features, legal).logits

    def hidden_matrices(self) -> list[nn.Parameter]:
        """The weight matrices of the hidden layers, which leaves out those of the heads."""
        raise NotImplementedError

    def head_weights(self) -> dict[str, Tensor]:
        """For each head, weights that change only when that head is trained."""
        raise NotImplementedError

    def require_trained(self, head: str, purpose: str) -> None:
        """Raises an InputError unless the "margin" or the "outcome" `head` has been trained."""
        if head in self.trained_heads:
            return
        owner = self.origin.name if self.origin else "this network"
        if head == "outcome" and head not in self.head_weights():
            raise InputError(
                f"{purpose} needs an outcome head, and {owner} has none: train one with "
                "outcome_weight"
            )
        raise InputError(
            f"{purpose} needs the {head} head of {owner}, which was not trained: train it in a run "
            f"with start_from and {head}_weight, or pass trained_heads if your own code has "
            "trained it"
        )

    def critic_inputs(self, games: BatchEnv | TorchBatchEnv, hidden_cards: Any) -> Any:
        """What the critic sees of `games` and their `hidden_cards` (N, 3, 52), or None."""
        raise NotImplementedError


def joined(outputs: Sequence[Output], join: Callable[[Any], Tensor]) -> Output:
    """Several `outputs` joined into one, without extras. `join` concatenates or stacks tensors."""
    logits, values, margins, outcomes, _ = zip(*outputs, strict=True)
    outcome = None if outcomes[0] is None else join(outcomes)
    return Output(join(logits), join(values), join(margins), outcome)


def log_policy(logits: Tensor, legal: Tensor) -> Tensor:
    """Log-probabilities (N, 52) over the `legal` cards, bool (N, 52)."""
    # Finite, since 0 * -inf would make the entropy and the KL terms NaN.
    return torch.where(legal, logits, -1e9).log_softmax(dim=1)


def log_outcomes(head: Tensor, expected: Tensor, needed: Tensor) -> Tensor:
    """Log-probabilities (N, 29) over the final margins that the tricks so far allow.

    The first 29 columns of `head` (N, 30) correct a normal curve around the `expected` margin (N,).
    The last sets that curve's width. `needed` (N, 2) has the tricks that each player still needs.
    """
    margins = torch.arange(OUTCOMES, device=head.device) - TRICKS_TO_WIN
    logits, sharpness = head.split(OUTCOMES, dim=1)
    distances = (margins - expected[:, None]) / MARGIN_SCALE
    logits = logits - nn.functional.softplus(sharpness) * distances.square()
    # The winner's margin is the number of tricks that the loser still needed.
    own_needed, other_needed = needed.split(1, dim=1)
    is_possible = (-own_needed <= margins) & (margins <= other_needed)
    return log_policy(logits, is_possible)
