"""A Stable-Baselines3 `VecEnv` on the batch engine. It needs the `sb3` extra."""

from typing import Any

import numpy as np

from turnover_agents.gym_vector import Arrays, TurnoverVectorEnv
from turnover_env.errors import InputError

try:
    from stable_baselines3.common.vec_env import VecEnv
except ImportError as error:
    raise ImportError("turnover_agents.sb3 needs the sb3 extra: pip install '.[sb3]'") from error

__all__ = ["TurnoverVecEnv"]


class TurnoverVecEnv(VecEnv):
    """N games against an agent, as one `VecEnv`. `MaskablePPO` finds its action masks.

    Args:
        num_envs: N, from 1 to 2**20.
        **options: Those of `gymnasium.make_vec("turnover/TurnoverBridge-v0")`, such as `opponent`,
            `seat`, `flat_observation` and the game's options, but not `autoreset_mode`.

    Raises:
        ValueError: An argument is outside its limits, or the opponent cannot be loaded.
    """

    render_mode = None

    def __init__(self, num_envs: int, **options: Any) -> None:
        games = TurnoverVectorEnv(num_envs, autoreset_mode="SameStep", **options)
        self._games = games
        self.options = games.options
        self._seed: int | None = None
        super().__init__(games.num_envs, games.single_observation_space, games.single_action_space)

    def seed(self, seed: int | None = None) -> list[int | None]:
        """Set the seed of the next `reset`. Different seeds share no deals."""
        self._seed = seed
        return [seed] * self.num_envs

    def reset(self) -> Any:
        """Start new episodes, with any seed and options set since the last reset."""
        # `VecEnv.set_options` stores a dict for each game. The engine takes a list for each key.
        keys = self._options[0].keys()
        if any(options.keys() != keys for options in self._options):
            raise InputError("the reset options of all games must have the same keys")
        options = {key: [each[key] for each in self._options] for key in keys}
        seen, infos = self._games.reset(seed=self._seed, options=options)
        self.reset_infos = _by_game(infos)
        self._seed = None
        self._reset_options()
        return seen

    def step_async(self, actions: np.ndarray) -> None:
        """Keep the cards (N,) for `step_wait`."""
        self._actions = actions

    def step_wait(self) -> tuple[Any, np.ndarray, np.ndarray, list[dict[str, Any]]]:
        """Play the cards. Returns observations, rewards (N,), dones (N,) and an info for each game.

        A finished game is dealt again at once. Its info describes the episode that ended, and the
        info of the new episode is in `reset_infos`.
        """
        seen, rewards, terminated, truncated, infos = self._games.step(self._actions)
        dones = terminated | truncated
        ended = np.flatnonzero(dones)
        final_observations = infos.pop("final_obs", None)
        final_infos = _by_game(infos.pop("final_info", {}), ended)
        game_infos = _by_game(infos)
        for game, final_info in zip(ended, final_infos, strict=True):
            self.reset_infos[game] = game_infos[game]
            game_infos[game] = final_info | {
                "terminal_observation": final_observations[game],
                "TimeLimit.truncated": not terminated[game],
            }
        return seen, rewards.astype(np.float32), dones, game_infos

    def action_masks(self) -> np.ndarray:
        """The learner's legal cards, bool (N, 52)."""
        return self._games.action_masks()

    def env_method(self, method_name: str, *args: Any, indices: Any = None, **more: Any) -> list:
        """Each game's result of `action_masks`, which is the only method that a game has."""
        if method_name != "action_masks":
            raise AttributeError(f"the games have no method {method_name!r}, only action_masks")
        games = list(self._get_indices(indices))
        return list(self.action_masks()[games])

    def get_attr(self, attr_name: str, indices: Any = None) -> list:
        """This env's attribute, once for each game of `indices`."""
        return [getattr(self, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        """Raises an AttributeError, since the games are not separate objects."""
        raise AttributeError(f"cannot set {attr_name!r}: the games are not separate objects")

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        """False for each game. For episode statistics, wrap this env in a `VecMonitor`."""
        return [False for _ in self._get_indices(indices)]

    def close(self) -> None:
        """Close the games."""
        self._games.close()


def _by_game(infos: Arrays, games: Any = slice(None)) -> list[dict[str, Any]]:
    """A dict for each of `games`, from Gymnasium's dict of arrays (N, ...)."""
    # Keys such as `_score` only say which games have an entry.
    arrays = {key: values[games] for key, values in infos.items() if not key.startswith("_")}
    # A single number becomes a Python number, and a game's mask stays an array.
    columns = [values.tolist() if values.ndim == 1 else values for values in arrays.values()]
    return [dict(zip(arrays, row, strict=True)) for row in zip(*columns, strict=True)]
