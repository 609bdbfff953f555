"""Self-play PPO on `BatchEnv` in one file, to copy and change.

python examples/ppo.py
turnover eval runs/ppo.safetensors random
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import typer
from torch import Tensor, nn
from torch.distributions import Categorical

from turnover_agents import SuitNetwork, save_agent
from turnover_env import OBSERVATION_SIZE, BatchEnv, BatchStep


class Rollout(NamedTuple):
    """T cards in each of N games. Values and rewards are for the player who played the card."""

    observations: Tensor  # (T, N, D)
    masks: Tensor  # (T, N, 52)
    cards: Tensor  # (T, N)
    log_probs: Tensor  # (T, N)
    rewards: Tensor  # (T, N)
    signs: Tensor  # (T, N): 1 if the same player moves next, -1 if the other does, 0 at the end
    values: Tensor  # (T + 1, N): the last row is for the position after the rollout


def predict(network: nn.Module, observations: Tensor, masks: Tensor) -> tuple[Categorical, Tensor]:
    """The policy over the legal cards, and the mover's value (N,)."""
    logits, values = network(observations)
    # Finite, since 0 * -inf would make the entropy NaN.
    logits = logits.masked_fill(masks == 0, -1e9)
    return Categorical(logits=logits, validate_args=False), values


@torch.no_grad()
def collect(
    network: nn.Module, env: BatchEnv, step: BatchStep, horizon: int
) -> tuple[Rollout, BatchStep]:
    """Let the network play both seats, from `step`. Returns the rollout and the env's last step."""
    games = env.num_games
    observations = torch.zeros(horizon, games, OBSERVATION_SIZE)
    masks = torch.zeros(horizon, games, 52)
    cards = torch.zeros(horizon, games, dtype=torch.int64)
    log_probs, rewards, signs = torch.zeros(3, horizon, games)
    values = torch.zeros(horizon + 1, games)
    for t in range(horizon):
        observations[t] = torch.from_numpy(step.observation)
        masks[t] = torch.from_numpy(step.action_mask)
        policy, values[t] = predict(network, observations[t], masks[t])
        cards[t] = policy.sample()
        log_probs[t] = policy.log_prob(cards[t])
        mover = step.player
        step = env.step(cards[t].numpy())
        rewards[t] = torch.from_numpy(step.reward[np.arange(games), mover])
        # A follower who wins moves again, so the side does not change at every step.
        signs[t] = torch.from_numpy(np.where(step.player == mover, 1, -1) * ~step.done)
    _, values[-1] = network(torch.from_numpy(step.observation))
    return Rollout(observations, masks, cards, log_probs, rewards, signs, values), step


def advantages_of(rollout: Rollout, gae_lambda: float) -> Tensor:
    """Generalized advantage estimates (T, N), without discounting."""
    advantages = torch.zeros_like(rollout.values)
    for t in reversed(range(len(rollout.rewards))):
        next_return = rollout.values[t + 1] + gae_lambda * advantages[t + 1]
        advantages[t] = rollout.rewards[t] + rollout.signs[t] * next_return - rollout.values[t]
    return advantages[:-1]


def main(
    steps: int = 200_000,
    games: int = 256,
    horizon: int = 16,
    epochs: int = 2,
    minibatch: int = 512,
    learning_rate: float = 2e-3,
    gae_lambda: float = 0.5,
    clip: float = 0.2,
    entropy_weight: float = 0.01,
    value_weight: float = 0.25,
    seed: int = 0,
    out: Path = Path("runs/ppo.safetensors"),
) -> None:
    torch.manual_seed(seed)
    network = SuitNetwork(width=32, context=32, blocks=1)  # or any module with the same outputs
    optimizer = torch.optim.Adam(network.parameters(), learning_rate)
    env = BatchEnv(games, episode="round", reward="tricks")
    step = env.reset(seed=seed)

    updates = max(steps // (games * horizon), 1)
    for update in range(updates):
        optimizer.param_groups[0]["lr"] = learning_rate * (1 - update / updates)
        rollout, step = collect(network, env, step, horizon)
        advantages = advantages_of(rollout, gae_lambda)
        returns = advantages + rollout.values[:-1]
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)

        # From here on, each decision is one of T * N rows.
        observations = rollout.observations.flatten(0, 1)
        masks = rollout.masks.flatten(0, 1)
        cards = rollout.cards.flatten()
        old_log_probs = rollout.log_probs.flatten()
        advantages = advantages.flatten()
        returns = returns.flatten()
        for _ in range(epochs):
            for rows in torch.randperm(games * horizon).split(minibatch):
                policy, values = predict(network, observations[rows], masks[rows])
                ratio = (policy.log_prob(cards[rows]) - old_log_probs[rows]).exp()
                advantage = advantages[rows]
                gain = torch.min(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage)
                entropy = policy.entropy().mean()
                value_loss = (values - returns[rows]).square().mean()
                loss = -gain.mean() - entropy_weight * entropy + value_weight * value_loss
                optimizer.zero_grad()
                loss.backward()
                nn.utils.clip_grad_norm_(network.parameters(), 1.0)
                optimizer.step()
        if update % 10 == 0:
            print(f"update {update}/{updates}: entropy {entropy:.2f}, value loss {value_loss:.2f}")

    save_agent(network, out)


if __name__ == "__main__":
    typer.run(main)
