"""The records that an algorithm receives: a turn to act on, and a rollout to learn from."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from turnover_env.errors import InputError
from turnover_train.rollout.advantages import advantages, outcome_targets

Batch = dict[str, Any]
"""Tensors or numpy arrays (B, ...), or tuples of them, by name."""


class Turn(NamedTuple):
    """N games in which the learner is to move."""

    observations: Tensor
    """float32 (N, D)."""
    action_masks: Tensor
    """bool (N, 52): the legal cards."""
    players: Tensor
    """int64 (N,): the mover's seat."""
    hidden_cards: Tensor
    """int8 (N, 3, 52), as `BatchEnv.hidden_cards` gives them. A policy must not use them."""
    features: Any
    """The network's input, made from the observations: a tuple of tensors (N, ...)."""


class Rollout(NamedTuple):
    """T decisions of the learner in each of N games, in time order, on the training device.

    Every number is from the side of the player who decides. In self-play that is either seat, and
    the same seat may decide twice in a row. Cards played by any other opponent are not listed.

    Fields that describe a position have T + 1 rows. The last is the position that the next rollout
    starts from. The next rollout reuses the memory, so clone what you keep.
    """

    observations: Tensor
    """float32 (T + 1, N, D)."""
    action_masks: Tensor
    """bool (T + 1, N, 52): the legal cards."""
    players: Tensor
    """int64 (T + 1, N): the mover's seat."""
    hidden_cards: Tensor
    """int8 (T + 1, N, 3, 52), as `BatchEnv.hidden_cards` gives them."""
    features: Any
    """The network's input: a tuple of tensors (T + 1, N, ...)."""
    log_probs: Tensor
    """(T + 1, N, 52): the behaviour policy, from which the cards were drawn."""
    values: Tensor
    """(T + 1, N): the predicted sum of the rewards to come."""
    margins: Tensor
    """(T + 1, N): the predicted final margin of the round."""
    outcomes: Tensor | None
    """(T + 1, N, 29): the predicted probabilities of that margin, if the network has the head."""
    actions: Tensor
    """int64 (T, N): the cards played."""
    rewards: Tensor
    """(T, N): the reward until the next decision, in units of `Config.reward_unit`."""
    dones: Tensor
    """bool (T, N): the episode ended before the next decision."""
    final_margins: Tensor
    """int64 (T, N): the round's margin where `round_dones` is set, and else 0."""
    round_dones: Tensor
    """bool (T, N): a round ended before the next decision."""
    trains_critic: Tensor
    """bool (N,): the games that value targets should come from. See `opponents_from`."""

    def advantages(self, gamma: float, gae_lambda: float) -> Tensor:
        """The generalized advantage estimate (T, N) of each decision, to the player who made it."""
        return advantages(
            self.rewards, self.values, self.players, self.dones, gamma=gamma, gae_lambda=gae_lambda
        )

    def critic_targets(self, gamma: float, gae_lambda: float) -> Batch:
        """The λ-returns that `Algorithm.critic_loss` takes.

        Returns:
            `returns` and `margins` (T, N), and `outcomes` (T, N, 29) if the network has that head.
            In games that do not train the critic, each target is the prediction itself.
        """
        value_errors = self.advantages(gamma, gae_lambda)
        # The margin is a second return, whose only reward comes at the end of each round.
        margin_errors = advantages(
            self.final_margins,
            self.margins,
            self.players,
            self.round_dones,
            gamma=1,
            gae_lambda=gae_lambda,
        )
        targets = {
            "returns": self.values[:-1] + value_errors * self.trains_critic,
            "margins": self.margins[:-1] + margin_errors * self.trains_critic,
        }
        if self.outcomes is not None:
            outcomes = outcome_targets(
                self.final_margins,
                self.outcomes,
                self.players,
                self.round_dones,
                gae_lambda=gae_lambda,
            )
            predicted = self.outcomes[:-1]
            targets["outcomes"] = torch.where(self.trains_critic[:, None], outcomes, predicted)
        return targets

    def batch(self, **more: Any) -> Batch:
        """The decisions as T * N rows: `features`, `action_masks`, `actions`, and `more`.

        Each value of `more` is a tensor or an array (T, N, ...) or (T + 1, N, ...), or a tuple of
        them.
        """
        columns = {
            "features": self.features,
            "action_masks": self.action_masks,
            "actions": self.actions,
            **more,
        }
        steps, games = self.actions.shape

        def as_rows(column: Any) -> Any:
            if column.shape[:2] not in ((steps, games), (steps + 1, games)):
                raise InputError(
                    f"rollout.batch() takes columns whose shape starts with ({steps}, {games}) or "
                    f"({steps + 1}, {games}), not {tuple(column.shape)}"
                )
            return column[:steps].reshape(steps * games, *column.shape[2:])

        return tree_map_only((Tensor, np.ndarray), as_rows, columns)
