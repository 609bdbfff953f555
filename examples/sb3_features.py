"""sb3-contrib's MaskablePPO on the batch engine, with our features as its feature extractor.

python examples/sb3_features.py
turnover eval examples.sb3_features:Player random
"""

import gymnasium
import numpy as np
import torch
import typer
from torch import Tensor, nn

from turnover_agents import FeatureEncoder

try:
    from sb3_contrib import MaskablePPO
    from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

    from turnover_agents.sb3 import TurnoverVecEnv
except ImportError as error:
    raise ImportError("this example needs the sb3 extra: pip install '.[sb3]'") from error

MODEL = "runs/sb3_features.zip"


class CardExtractor(BaseFeaturesExtractor):
    """Features (N, 52 + width): a score for each card, followed by a summary of the suits."""

    def __init__(self, observation_space: gymnasium.Space, width: int = 32) -> None:
        super().__init__(observation_space, features_dim=52 + width)
        self.encoder = FeatureEncoder()
        self.table = nn.Linear(self.encoder.table_size, width)
        self.suit = nn.Linear(self.encoder.suit_size, width)
        self.card = nn.Linear(self.encoder.card_size, width)
        self.score = nn.Linear(width, 1)

    def forward(self, observations: Tensor) -> Tensor:
        table, suits, cards = self.encoder(observations)
        suits = self.suit(suits) + self.table(table)[:, None]  # (N, 4, width)
        # All the cards share these layers, so what is learned about one applies to the others.
        cards = self.card(cards) + suits.repeat_interleave(13, dim=1)  # (N, 52, width)
        scores = self.score(cards.relu())[:, :, 0]
        summary = suits.relu().mean(dim=1)
        return torch.cat([scores, summary], dim=1)


def main(steps: int = 30_000, seed: int = 0, out: str = MODEL) -> None:
    model = MaskablePPO(
        "MlpPolicy",
        TurnoverVecEnv(32, flat_observation=True, episode="round", reward="tricks"),
        policy_kwargs={"features_extractor_class": CardExtractor, "net_arch": {"vf": [64]}},
        n_steps=32,
        batch_size=256,
        n_epochs=3,
        learning_rate=2e-3,
        gamma=1.0,
        gae_lambda=0.5,
        seed=seed,
    )
    # SB3 adds a dense last layer. Freezing it as the identity makes each card's score its logit.
    model.policy.action_net.requires_grad_(False)
    nn.init.eye_(model.policy.action_net.weight)
    model.learn(steps).save(out)


class Player:
    """The trained model as an agent. Its file holds a pickle, so load only your own."""

    def __init__(self, seed: int | None = None, path: str = MODEL) -> None:
        self.model = MaskablePPO.load(path)

    def act(self, observations: np.ndarray, action_masks: np.ndarray) -> np.ndarray:
        cards, _ = self.model.predict(observations, action_masks=action_masks, deterministic=True)
        return cards


if __name__ == "__main__":
    typer.run(main)
