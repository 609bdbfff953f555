"""sb3-contrib's MaskablePPO on this game, in the most favourable setup that we found.

It gets our batch engine, a reward at every trick, no discount, and `greedy` itself to train on.
Its settings are the best of four that were each tried for 45 seconds.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from sb3_contrib import MaskablePPO
from stable_baselines3.common.vec_env import VecEnv

from turnover_agents import load_agent
from turnover_env import BatchEnv
from turnover_env.cards import CARDS
from turnover_env.observation import observation_space


class AgainstGreedy(VecEnv):
    """A vector env of rounds in which the learner has seat 0 and `greedy` has seat 1."""

    def __init__(self, games: int, seed: int) -> None:
        self._env = BatchEnv(games, episode="round", reward="tricks")
        self._step = self._env.reset(seed=seed)
        self._greedy = load_agent("greedy")
        self.cards_played = 0
        super().__init__(games, observation_space()["observation"], spaces.Discrete(CARDS))

    def reset(self) -> np.ndarray:
        self._let_greedy_play()
        return self._step.observation

    def step_async(self, actions: np.ndarray) -> None:
        self._step = self._env.step(actions)
        self.cards_played += len(actions)

    def step_wait(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[dict[str, Any]]]:
        reward, done = self._let_greedy_play()
        return self._step.observation, reward, done, [{} for _ in done]

    def _let_greedy_play(self) -> tuple[np.ndarray, np.ndarray]:
        """Step until the learner is to move in every game. Return its rewards and endings (N,)."""
        reward = self._step.reward[:, 0]
        done = self._step.done
        while (turn := self._step.player == 1).any():
            cards = self._greedy.act(self._step.observation, self._step.action_mask)
            self._step = self._env.step(cards, where=turn)
            self.cards_played += int(turn.sum())
            reward = reward + self._step.reward[:, 0]
            done = done | self._step.done
        return reward, done

    def env_method(self, method_name: str, *_: Any, **__: Any) -> np.ndarray:
        if method_name != "action_masks":
            raise AttributeError(method_name)
        return self._step.action_mask

    def get_attr(self, attr_name: str, indices: Any = None) -> list[None]:
        return [None] * self.num_envs

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        raise AttributeError(attr_name)

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> Sequence[bool]:
        return [False] * self.num_envs

    def close(self) -> None:
        """There is nothing to release."""


class Player:
    """Makes a model an agent, which plays its likeliest card."""

    def __init__(self, model: MaskablePPO) -> None:
        self._model = model

    def act(self, observations: np.ndarray, action_masks: np.ndarray) -> np.ndarray:
        return self._model.predict(observations, action_masks=action_masks, deterministic=True)[0]


def make(seed: int) -> tuple[MaskablePPO, AgainstGreedy]:
    torch.set_num_threads(1)
    torch.distributions.Distribution.set_default_validate_args(False)
    games = AgainstGreedy(64, seed)
    settings: dict[str, Any] = {
        "n_steps": 128,
        "batch_size": 1024,
        "n_epochs": 2,
        "learning_rate": 2e-3,
        "gamma": 1.0,
        "gae_lambda": 0.5,
        "ent_coef": 0.01,
        "policy_kwargs": {"net_arch": [128, 128], "activation_fn": torch.nn.ReLU},
    }
    return MaskablePPO("MlpPolicy", games, seed=seed, device="cpu", **settings), games
