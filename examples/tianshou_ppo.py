"""Tianshou's PPO against `greedy`, on the Gymnasium env.

python examples/tianshou_ppo.py
turnover eval examples.tianshou_ppo:Player random
"""

from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import torch
import typer
from torch import Tensor, nn

import turnover_agents  # noqa: F401 (registers the env)
from turnover_env import OBSERVATION_SIZE

try:
    from tianshou.algorithm import PPO
    from tianshou.algorithm.modelfree.reinforce import DiscreteActorPolicy
    from tianshou.algorithm.optim import AdamOptimizerFactory
    from tianshou.data import Collector, VectorReplayBuffer
    from tianshou.env import DummyVectorEnv
    from tianshou.trainer import OnPolicyTrainerParams
except ImportError as error:
    raise ImportError("this example needs the tianshou extra: pip install '.[tianshou]'") from error

WEIGHTS = "runs/tianshou_ppo.pt"
GAMES = 32
BATCH = 1024  # the steps that are collected for each update


class Net(nn.Sequential):
    """A network with one hidden layer, which takes the env's dict of observations."""

    def __init__(self, outputs: int) -> None:
        super().__init__(nn.Linear(OBSERVATION_SIZE, 128), nn.ReLU(), nn.Linear(128, outputs))

    def forward(self, seen: Any) -> Tensor:
        return super().forward(torch.as_tensor(seen["observation"]))


class Actor(nn.Module):
    """Tianshou's PPO ignores masks, so the actor applies them."""

    def __init__(self) -> None:
        super().__init__()
        self.net = Net(52)

    def forward(self, seen: Any, state: None = None, info: Any = None) -> tuple[Tensor, None]:
        is_illegal = torch.as_tensor(seen["action_mask"] == 0)
        return self.net(seen).masked_fill(is_illegal, -1e9), state


def make_env() -> gymnasium.Env:
    return gymnasium.make("turnover/TurnoverBridge-v0", episode="round", reward="tricks")


def main(steps: int = 30_000, seed: int = 0, out: Path = Path(WEIGHTS)) -> None:
    torch.manual_seed(seed)
    np.random.seed(seed)  # noqa: NPY002 (Tianshou shuffles with it)
    actor = Actor()
    envs = DummyVectorEnv([make_env] * GAMES)
    ppo = PPO(
        policy=DiscreteActorPolicy(actor=actor, action_space=envs.action_space[0]),
        critic=Net(1),
        optim=AdamOptimizerFactory(lr=2e-3),
        gamma=1.0,
        gae_lambda=0.5,
    )
    envs.seed(seed * GAMES)  # The envs get consecutive seeds, so runs must be GAMES apart.
    settings = OnPolicyTrainerParams(
        training_collector=Collector(ppo, envs, VectorReplayBuffer(BATCH, GAMES)),
        max_epochs=1,
        epoch_num_steps=steps,
        collection_step_num_env_steps=BATCH,
        batch_size=256,
        update_step_num_repetitions=3,
    )
    ppo.run_training(settings)
    out.parent.mkdir(parents=True, exist_ok=True)
    torch.save(actor.state_dict(), out)


class Player:
    """The trained actor as an agent."""

    def __init__(self, seed: int | None = None, path: str = WEIGHTS) -> None:
        self.actor = Actor()
        self.actor.load_state_dict(torch.load(path, weights_only=True))

    def act(self, observations: np.ndarray, action_masks: np.ndarray) -> np.ndarray:
        logits, _ = self.actor({"observation": observations, "action_mask": action_masks})
        return logits.argmax(dim=1).numpy()


if __name__ == "__main__":
    typer.run(main)
