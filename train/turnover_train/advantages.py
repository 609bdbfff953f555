"""Generalized advantage estimation for a zero-sum game in which the turn need not alternate."""

import numpy as np


def advantages(
    rewards: np.ndarray,
    values: np.ndarray,
    players: np.ndarray,
    dones: np.ndarray,
    *,
    gamma: float,
    gae_lambda: float,
) -> np.ndarray:
    """The advantage (T, N) of each decision, to the player who made it.

    `rewards` (T, N) and `values` (T + 1, N) are from the side of `players` (T + 1, N). `dones`
    (T, N) marks each episode's last decision. With s = 0 at an episode's end, else +1 if the same
    player decides next and -1 if the other does:

        A[t] = r[t] - V[t] + gamma * s[t] * (V[t + 1] + lambda * A[t + 1])
    """
    carry = gamma * np.where(players[1:] == players[:-1], 1, -1) * ~dones
    result = np.zeros_like(values)
    for t in reversed(range(len(rewards))):
        result[t] = rewards[t] - values[t] + carry[t] * (values[t + 1] + gae_lambda * result[t + 1])
    return result[:-1]
