"""Many Gymnasium environments as one, on the batch engine and with a batched opponent."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.utils import seeding
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from turnover_agents.core.opponent_turns import opponent_turns
from turnover_agents.core.validation import reseed
from turnover_agents.gym_env import FORFEIT_WARNING
from turnover_agents.loading import Player, take_seat
from turnover_env import BatchEnv, BatchStep
from turnover_env.cards import CARDS
from turnover_env.errors import count, integer, one_of
from turnover_env.observation import observation_space

Arrays = dict[str, Any]  # each with a leading axis of games


class TurnoverVectorEnv(VectorEnv):
    """N games of `TurnoverGymEnv` as a Gymnasium vector environment.

    Observations are a dict of `observation`, float32 (N, D), and `action_mask`, int8 (N, 52).

    Args:
        num_envs: N, from 1 to 2**20.
        opponent: An agent, or a name that `load_agent` accepts.
        seat: The learner's seat, 0 or 1.
        illegal: "forfeit" ends the episode at an illegal card, and "raise" raises ValueError.
        flat_observation: If true, an observation is the array alone, and the mask is `action_mask`
            in the infos.
        autoreset_mode: A Gymnasium `AutoresetMode`, or its value.
        max_episode_steps: Truncates an episode after this many of the learner's cards. None or -1
            means no limit.
        copy: Accepted as in `SyncVectorEnv`, with no effect. Observations are always new arrays.
        observation_mode: "same" or "different", also with no effect.
        render_mode: Must be None.
        **options: `compiled`, and the other fields of `turnover_env.options.GameOptions`.

    Raises:
        ValueError: An argument is outside its limits, or the opponent cannot be loaded.
    """

    def __init__(
        self,
        num_envs: int = 1,
        *,
        opponent: Player = "greedy",
        seat: int = 0,
        illegal: str = "forfeit",
        flat_observation: bool = False,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        max_episode_steps: int | None = None,
        copy: bool = True,
        observation_mode: str = "same",
        render_mode: None = None,
        **options: Any,
    ) -> None:
        one_of("a vector env's render_mode", render_mode, [None])
        mode = getattr(autoreset_mode, "value", autoreset_mode)
        one_of("autoreset_mode", mode, [known.value for known in AutoresetMode])
        self.autoreset_mode = AutoresetMode(mode)  # as on Gymnasium's own; TorchRL reads it
        self.metadata = {"autoreset_mode": self.autoreset_mode, "render_modes": []}
        one_of("observation_mode", observation_mode, ("same", "different"))
        is_limited = max_episode_steps not in (None, -1)  # as in `gymnasium.make`
        self._limit = (
            count("max_episode_steps", max_episode_steps, 1, 2**62) if is_limited else np.inf
        )
        one_of("flat_observation", flat_observation, (True, False))
        self._is_flat = flat_observation
        self._seat = integer("seat", seat, 0, 1)
        self._games = BatchEnv(num_envs, illegal=illegal, autoreset=False, **options)
        self.options = self._games.options
        self._opponent = take_seat(opponent, self.options, None)
        self.num_envs = n = self._games.num_games
        self.single_observation_space = observation_space(flat=flat_observation)
        self.single_action_space = spaces.Discrete(CARDS)
        self.observation_space = batch_space(self.single_observation_space, n)
        self.action_space = batch_space(self.single_action_space, n)
        self._over, self._masks = np.zeros(n, bool), np.zeros((n, CARDS), bool)
        self._last_tricks = np.zeros((n, 2), np.int64)
        self._steps = np.zeros(n, np.int64)  # the learner's, in this episode
        self._has_warned = False

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Any, Arrays]:
        """Start new episodes, and let the opponent lead where it is first to play.

        Args:
            seed: As in `BatchEnv.reset`. It also seeds the opponent.
            options: Those of `BatchEnv.reset`, and `reset_mask`, bool (N,): the games to reset.

        Returns:
            The learner's observations, and an info dict of arrays (N,).

        Raises:
            ValueError: The seed or an option is invalid.
        """
        where = (options or {}).get("reset_mask", np.ones(self.num_envs, bool))
        return self._observe(
            self._let_opponent_play(self._deal(where, seed, options), np.zeros(self.num_envs))
        )

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, Arrays]:
        """Play the learner's card in each game, and then the opponent's cards.

        Args:
            actions: Integers (N,). Games whose episode has already ended ignore theirs.

        Returns:
            The observations, the rewards as float64 (N,), terminated and truncated as bool (N,),
            and the info dict.

        Raises:
            ValueError: An action is no card, it is illegal and `illegal` is "raise", or the
                opponent played an illegal card.
            RuntimeError: `reset` has not been called.
        """
        mode, n = self.autoreset_mode, self.num_envs
        was_over, rewards = self._over | (self._steps >= self._limit), np.zeros(n)
        step = self._play(actions, ~was_over, rewards)
        forfeits = ~was_over & ~self._masks[np.arange(n), np.asarray(actions) % CARDS]
        if forfeits.any() and not self._has_warned:
            self._has_warned = True
            warnings.warn(FORFEIT_WARNING, stacklevel=2)
        self._steps += 1
        if mode is AutoresetMode.NEXT_STEP and was_over.any():
            step = self._deal(was_over)
        seen, infos = self._observe(self._let_opponent_play(step, rewards), forfeits)
        terminated, truncated = self._over.copy(), self._steps >= self._limit
        if mode is AutoresetMode.SAME_STEP and (ended := terminated | truncated).any():
            last = np.full(n, None)
            for game in np.flatnonzero(ended).tolist():
                last[game] = _row(seen, game)
            # Zero in the other games. The transposes let `ended` broadcast over a mask (N, 52).
            final_info = {key: (rows.T * ended).T for key, rows in infos.items()}
            seen, infos = self._observe(self._let_opponent_play(self._deal(ended), rewards))
            infos |= _with_masks({"final_obs": last, "final_info": final_info}, ended)
        return seen, rewards, terminated, truncated, infos

    def action_masks(self) -> np.ndarray:
        """The learner's legal cards, bool (N, 52)."""
        return self._masks.copy()

    def _deal(self, where: Any, seed: Any = None, options: Arrays | None = None) -> BatchStep:
        step = self._games.reset(seed, options, where=where)
        self._over[where], self._last_tricks[where], self._steps[where] = False, 0, 0
        self._seed(seed)
        self._opponent.start(np.arange(self.num_envs)[where], self.options)
        return step

    def _seed(self, seed: Any) -> None:
        seeds = np.asarray(seed, object)
        if given := [int(each) for each in seeds.ravel() if each is not None]:
            self._np_random, self._np_random_seed = seeding.np_random(given[0])
            plain = [None if each is None else int(each) for each in seeds.ravel()]
            reseed(self._opponent.agent, "opponent", str(plain if seeds.ndim else given[0]))

    def _play(self, cards: Any, where: np.ndarray, rewards: np.ndarray) -> BatchStep:
        """Play `cards` (N,), and add the learner's reward to `rewards` (N,)."""
        step = self._games.step(cards, where=where)
        rewards += step.reward[:, self._seat]
        self._over |= step.done
        self._last_tricks[step.round_done] = step.tricks[step.round_done]
        return step

    def _let_opponent_play(self, step: BatchStep, rewards: np.ndarray) -> BatchStep:
        def to_move() -> np.ndarray:
            return (step.player != self._seat) & ~self._over

        for turn in opponent_turns(to_move):
            cards = np.zeros(self.num_envs, np.int64)
            rows = step.observation[turn], step.action_mask[turn]
            cards[turn] = self._opponent.act(*rows, np.flatnonzero(turn))
            step = self._play(cards, turn, rewards)
        return step

    def _observe(self, step: BatchStep, forfeits: np.ndarray | bool = False) -> tuple[Any, Arrays]:
        seat = self._seat
        # Only a game that has ended can have the opponent as its mover.
        seen = self._games.observe(seat) if (step.player != seat).any() else step.observation
        self._masks = step.action_mask != 0
        # A step shows the tricks of a round that it ended, even when the next has been dealt.
        tricks = step.tricks * ~(step.round_done & ~self._over)[:, None]
        infos = {}
        for name, pair in (
            ("tricks", tricks),
            ("last_tricks", self._last_tricks),
            ("score", step.score),
        ):
            infos[name], infos[f"opponent_{name}"] = pair[:, seat].copy(), pair[:, 1 - seat].copy()
        infos["forfeit"] = np.zeros(self.num_envs, np.int64) + forfeits
        everywhere = np.ones(self.num_envs, bool)
        mask = {"action_mask": step.action_mask}
        if self._is_flat:
            return seen, _with_masks(infos | mask, everywhere)
        return {"observation": seen, **mask}, _with_masks(infos, everywhere)


def _row(seen: Arrays | np.ndarray, game: int) -> Any:
    """A copy of one game's observation."""
    if isinstance(seen, dict):
        return {key: rows[game].copy() for key, rows in seen.items()}
    return seen[game].copy()


def _with_masks(infos: Arrays, games: np.ndarray) -> Arrays:
    """`infos` with Gymnasium's `_key` entries, which say that `games`, bool (N,), have each key."""
    return infos | {f"_{key}": games.copy() for key in infos}
