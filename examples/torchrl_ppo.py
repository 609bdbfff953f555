"""TorchRL's PPO against `greedy`, on the native Gymnasium vector env.

python examples/torchrl_ppo.py
turnover eval examples.torchrl_ppo:Player random
"""

from pathlib import Path

import gymnasium
import numpy as np
import torch
import typer
from torch import nn

import turnover_agents  # noqa: F401 (registers the env)
from turnover_env import OBSERVATION_SIZE

try:
    from tensordict.nn import TensorDictModule, TensorDictSequential
    from torchrl.collectors import Collector
    from torchrl.envs import GymWrapper
    from torchrl.modules import MaskedCategorical, ProbabilisticActor, ValueOperator
    from torchrl.objectives import ClipPPOLoss
    from torchrl.objectives.value import GAE
except ImportError as error:
    raise ImportError("this example needs the torchrl extra: pip install '.[torchrl]'") from error

WEIGHTS = "runs/torchrl_ppo.pt"
GAMES = 64
BATCH = 1024  # the steps that are collected for each update
MINIBATCH = 256
EPOCHS = 3


def make_net(outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(OBSERVATION_SIZE, 128), nn.ReLU(), nn.Linear(128, outputs))


def main(steps: int = 51_200, seed: int = 0, out: Path = Path(WEIGHTS)) -> None:
    torch.manual_seed(seed)
    # TorchRL resets finished games itself.
    options = {"episode": "round", "reward": "tricks", "autoreset_mode": "Disabled"}
    games = gymnasium.make_vec("turnover/TurnoverBridge-v0", GAMES, **options)  # type: ignore[arg-type]
    env = GymWrapper(games, categorical_action_encoding=True)
    env.set_seed(seed)
    net = make_net(52)
    actor = ProbabilisticActor(
        TensorDictSequential(
            TensorDictModule(net, ["observation"], ["logits"]),
            TensorDictModule(lambda mask: mask.bool(), ["action_mask"], ["mask"]),
        ),
        in_keys=["logits", "mask"],
        distribution_class=MaskedCategorical,
        return_log_prob=True,
    )
    critic = ValueOperator(make_net(1), in_keys=["observation"])
    add_advantages = GAE(gamma=1.0, lmbda=0.5, value_network=critic, average_gae=True)
    ppo = ClipPPOLoss(actor, critic)
    optimizer = torch.optim.Adam(ppo.parameters(), 2e-3)
    rollouts = Collector(
        env,
        actor,
        frames_per_batch=BATCH,
        total_frames=steps,
        auto_register_policy_transforms=False,
    )
    for rollout in rollouts:
        with torch.no_grad():
            decisions = add_advantages(rollout).reshape(-1)
        for _ in range(EPOCHS):
            for rows in torch.randperm(len(decisions)).split(MINIBATCH):
                losses = ppo(decisions[rows])
                loss = losses["loss_objective"] + losses["loss_critic"] + losses["loss_entropy"]
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
    out.parent.mkdir(parents=True, exist_ok=True)
    torch.save(net.state_dict(), out)


class Player:
    """The trained policy as an agent."""

    def __init__(self, seed: int | None = None, path: str = WEIGHTS) -> None:
        self.net = make_net(52)
        self.net.load_state_dict(torch.load(path, weights_only=True))

    def act(self, observations: np.ndarray, action_masks: np.ndarray) -> np.ndarray:
        logits = self.net(torch.as_tensor(observations)).detach().numpy()
        return np.where(action_masks, logits, -np.inf).argmax(axis=1)


if __name__ == "__main__":
    typer.run(main)
