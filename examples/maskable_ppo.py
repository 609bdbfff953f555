"""sb3-contrib's MaskablePPO against `greedy`, on the Gymnasium env.

python examples/maskable_ppo.py
turnover eval examples.maskable_ppo:Player random
"""

import gymnasium
import numpy as np
import typer

import turnover_agents  # noqa: F401 (registers the env)

try:
    from sb3_contrib import MaskablePPO
    from stable_baselines3.common.env_util import make_vec_env
except ImportError as error:
    raise ImportError("this example needs the sb3 extra: pip install '.[sb3]'") from error

MODEL = "runs/maskable_ppo.zip"


def make_env() -> gymnasium.Env:
    # A reward at every trick is much easier to learn from than one at the end.
    return gymnasium.make("turnover/TurnoverBridge-v0", episode="round", reward="tricks")


def main(steps: int = 30_000, seed: int = 0, out: str = MODEL) -> None:
    model = MaskablePPO(
        "MultiInputPolicy",
        make_vec_env(make_env, n_envs=32, seed=seed),
        n_steps=32,
        batch_size=256,
        n_epochs=3,
        learning_rate=2e-3,
        gamma=1.0,
        gae_lambda=0.5,
        seed=seed,
    )
    model.learn(steps).save(out)


class Player:
    """The trained model as an agent. Its file holds a pickle, so load only your own."""

    def __init__(self, seed: int | None = None, path: str = MODEL) -> None:
        self.model = MaskablePPO.load(path)

    def act(self, observations: np.ndarray, action_masks: np.ndarray) -> np.ndarray:
        seen = {"observation": observations, "action_mask": action_masks}
        cards, _ = self.model.predict(seen, action_masks=action_masks, deterministic=True)
        return cards


if __name__ == "__main__":
    typer.run(main)
