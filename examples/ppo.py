"""Self-play PPO on `BatchEnv` in one file, to copy and change.

python examples/ppo.py
turnover eval runs/ppo.safetensors random
"""

from pathlib import Path

import numpy as np
import torch
import typer
from torch import Tensor, nn
from torch.distributions import Categorical

from turnover_agents import SuitNetwork, save_agent
from turnover_env import OBSERVATION_SIZE, BatchEnv


def predict(network: nn.Module, observations: Tensor, masks: Tensor) -> tuple[Categorical, Tensor]:
    """The policy over the legal cards, and the mover's value (N,)."""
    logits, values = network(observations)
    return Categorical(logits=logits.masked_fill(masks == 0, -1e9), validate_args=False), values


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

    observations = torch.zeros(horizon, games, OBSERVATION_SIZE)
    masks = torch.zeros(horizon, games, 52)
    cards = torch.zeros(horizon, games, dtype=torch.int64)
    log_probs, rewards, signs = torch.zeros(3, horizon, games)
    values = torch.zeros(horizon + 1, games)
    updates = max(steps // (games * horizon), 1)
    for update in range(updates):
        optimizer.param_groups[0]["lr"] = learning_rate * (1 - update / updates)

        # One network plays both seats. Every figure is from the side of the player to move.
        with torch.no_grad():
            for t in range(horizon):
                observations[t] = torch.from_numpy(step.observation)
                masks[t] = torch.from_numpy(step.action_mask)
                policy, values[t] = predict(network, observations[t], masks[t])
                cards[t] = policy.sample()
                log_probs[t] = policy.log_prob(cards[t])
                mover, step = step.player, env.step(cards[t].numpy())
                rewards[t] = torch.from_numpy(step.reward[np.arange(games), mover])
                # A follower who wins moves again, so the side does not change at every step.
                signs[t] = torch.from_numpy(np.where(step.player == mover, 1, -1) * ~step.done)
            _, values[-1] = network(torch.from_numpy(step.observation))

        advantages = torch.zeros(horizon + 1, games)
        for t in reversed(range(horizon)):
            to_come = values[t + 1] + gae_lambda * advantages[t + 1]
            advantages[t] = rewards[t] + signs[t] * to_come - values[t]
        returns, advantages = (advantages + values)[:-1], advantages[:-1]
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)

        batch = [
            x.flatten(0, 1) for x in (observations, masks, cards, log_probs, advantages, returns)
        ]
        for _ in range(epochs):
            for rows in torch.randperm(games * horizon).split(minibatch):
                seen, legal, card, old_log_prob, advantage, target = (x[rows] for x in batch)
                policy, value = predict(network, seen, legal)
                ratio = (policy.log_prob(card) - old_log_prob).exp()
                gain = torch.min(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage)
                entropy, error = policy.entropy().mean(), (value - target).square().mean()
                loss = -gain.mean() - entropy_weight * entropy + value_weight * error
                optimizer.zero_grad()
                loss.backward()
                nn.utils.clip_grad_norm_(network.parameters(), 1.0)
                optimizer.step()
        if update % 10 == 0:
            print(f"update {update}/{updates}: entropy {entropy:.2f}, value loss {error:.2f}")

    save_agent(network, out)


if __name__ == "__main__":
    typer.run(main)
