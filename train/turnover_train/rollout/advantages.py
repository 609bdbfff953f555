"""λ-returns for a zero-sum game in which the turn need not alternate."""

import torch
from torch import Tensor


def advantages(
    rewards: Tensor,
    values: Tensor,
    players: Tensor,
    dones: Tensor,
    *,
    gamma: float,
    gae_lambda: float,
) -> Tensor:
    """The generalized advantage estimate (T, N) of each decision, to the player who made it.

    `rewards` (T, N) and `values` (T + 1, N) are from the side of `players` (T + 1, N). `dones`
    (T, N) marks each episode's last decision. With s = 0 at an episode's end, else +1 if the same
    player decides next and -1 if the other does:

        A[t] = r[t] - V[t] + gamma * s[t] * (V[t + 1] + lambda * A[t + 1])
    """
    signs = torch.where(players[1:] == players[:-1], 1, -1) * ~dones
    discounts = gamma * signs.double()
    errors = rewards.double() - values[:-1]
    result = torch.zeros_like(values)
    for t in reversed(range(len(rewards))):
        result[t] = errors[t] + discounts[t] * (values[t + 1] + gae_lambda * result[t + 1])
    return result[:-1]


def outcome_targets(
    margins: Tensor, predictions: Tensor, players: Tensor, ends: Tensor, *, gae_lambda: float
) -> Tensor:
    """The λ-return (T, N, K) of the distribution over a round's K final margins, centred on 0.

    `predictions` (T + 1, N, K) are probabilities. They and the final `margins` (T, N) are from the
    side of `players` (T + 1, N). `ends` (T, N) marks each round's last decision.
    """
    outcomes = predictions.shape[2]
    possible_margins = torch.arange(outcomes, device=margins.device) - outcomes // 2
    one_hot_margins = margins[:, :, None] == possible_margins
    same_player = (players[1:] == players[:-1])[:, :, None]
    result = predictions.clone()
    for t in reversed(range(len(margins))):
        later = predictions[t + 1].lerp(result[t + 1], gae_lambda)
        # Flipping the distribution negates the margin, which turns it to the other player's side.
        later = torch.where(same_player[t], later, later.flip(1))
        result[t] = torch.where(ends[t, :, None], one_hot_margins[t], later)
    return result[:-1]
