"""Many Gymnasium environments as one, on the batch engine and with a batched opponent."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.utils import seeding
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from turnover_agents.core.seat import opponent_turns
from turnover_agents.core.validation import reseed
from turnover_agents.gym_env import FORFEIT_WARNING
from turnover_agents.loading import Player, take_seat
from turnover_env import BatchEnv, BatchStep
from turnover_env.cards import CARDS
from turnover_env.errors import count, integer, one_of
from turnover_env.observation import observation_space

Arrays = dict[str, Any]  # Each array has the games as its first axis.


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
        **options: `compiled`, and the other fields of `turnover_env.GameOptions`.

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
        # TorchRL reads this attribute, which Gymnasium's own vector envs have too.
        self.autoreset_mode = AutoresetMode(mode)
        self.metadata = {"autoreset_mode": self.autoreset_mode, "render_modes": []}
        one_of("observation_mode", observation_mode, ("same", "different"))
        self._step_limit = np.inf
        if max_episode_steps not in (None, -1):  # Both mean no limit, as in `gymnasium.make`.
            self._step_limit = count("max_episode_steps", max_episode_steps, 1, 2**62)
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
        self._terminated = np.zeros(n, bool)
        self._masks = np.zeros((n, CARDS), bool)  # the learner's legal cards
        self._last_tricks = np.zeros((n, 2), np.int64)  # by seat, in the last finished round
        self._steps = np.zeros(n, np.int64)  # the learner's cards in the current episode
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
        step = self._deal(where, seed, options)
        step = self._let_opponent_play(step, rewards=np.zeros(self.num_envs))
        return self._observe(step)

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, Arrays]:
        """Play the learner's card in each game, and then the opponent's cards.

        Args:
            actions: Integers (N,). Games whose episode has already ended ignore theirs.

        Returns:
            The observations, the rewards as float64 (N,), terminated and truncated as bool (N,),
            and the info dict.

        Raises:
            ValueError: An action is not a card, it is illegal and `illegal` is "raise", or the
                opponent played an illegal card.
            RuntimeError: `reset` has not been called.
        """
        had_ended = self._terminated | (self._steps >= self._step_limit)
        rewards = np.zeros(self.num_envs)
        step = self._play(actions, ~had_ended, rewards)
        forfeits = self._find_forfeits(actions, ~had_ended)
        if forfeits.any() and not self._has_warned:
            self._has_warned = True
            warnings.warn(FORFEIT_WARNING, stacklevel=2)
        self._steps += 1
        if self.autoreset_mode is AutoresetMode.NEXT_STEP and had_ended.any():
            step = self._deal(had_ended)
        step = self._let_opponent_play(step, rewards)
        seen, infos = self._observe(step, forfeits)

        terminated = self._terminated.copy()
        truncated = self._steps >= self._step_limit
        ended = terminated | truncated
        if self.autoreset_mode is AutoresetMode.SAME_STEP and ended.any():
            final_infos = _final_infos(seen, infos, ended)
            step = self._let_opponent_play(self._deal(ended), rewards)
            seen, infos = self._observe(step)
            infos |= final_infos
        return seen, rewards, terminated, truncated, infos

    def action_masks(self) -> np.ndarray:
        """The learner's legal cards, bool (N, 52)."""
        return self._masks.copy()

    def _find_forfeits(self, actions: Any, playing: np.ndarray) -> np.ndarray:
        """The games (N,) among `playing` (N,) in which the learner's card is illegal."""
        # A game that is not playing may be given any integer, which must still be a valid index.
        cards = np.asarray(actions) % CARDS
        is_legal = self._masks[np.arange(self.num_envs), cards]
        return playing & ~is_legal

    def _deal(self, where: Any, seed: Any = None, options: Arrays | None = None) -> BatchStep:
        """Start new episodes in the games that `where` (N,) marks."""
        step = self._games.reset(seed, options, where=where)
        self._terminated[where] = False
        self._last_tricks[where] = 0
        self._steps[where] = 0
        self._seed_generators(seed)
        self._opponent.start(np.arange(self.num_envs)[where], self.options)
        return step

    def _seed_generators(self, seed: Any) -> None:
        """Seed `np_random` and the opponent from one seed, or from one for each game.

        They are left as they are if every seed is None.
        """
        array = np.asarray(seed, object)
        seeds = [None if each is None else int(each) for each in array.ravel()]
        given = [each for each in seeds if each is not None]
        if not given:
            return
        self._np_random, self._np_random_seed = seeding.np_random(given[0])
        is_per_game = array.ndim > 0
        reseed(self._opponent.agent, "opponent", str(seeds if is_per_game else given[0]))

    def _play(self, cards: Any, where: np.ndarray, rewards: np.ndarray) -> BatchStep:
        """Play `cards` (N,) where `where` (N,) is true. Add the learner's reward to `rewards`."""
        step = self._games.step(cards, where=where)
        rewards += step.reward[:, self._seat]
        self._terminated |= step.done
        self._last_tricks[step.round_done] = step.tricks[step.round_done]
        return step

    def _let_opponent_play(self, step: BatchStep, rewards: np.ndarray) -> BatchStep:
        """Play the opponent's cards, and add the learner's reward for them to `rewards` (N,)."""

        def to_move() -> np.ndarray:
            return (step.player != self._seat) & ~self._terminated

        for turn in opponent_turns(to_move):
            cards = np.zeros(self.num_envs, np.int64)
            cards[turn] = self._opponent.act(
                step.observation[turn], step.action_mask[turn], np.flatnonzero(turn)
            )
            step = self._play(cards, turn, rewards)
        return step

    def _observe(self, step: BatchStep, forfeits: np.ndarray | bool = False) -> tuple[Any, Arrays]:
        """The learner's observations and infos. It also keeps the legal cards for the next step."""
        # A step has the mover's observation, and in a game that has ended that may be the opponent.
        if (step.player != self._seat).any():
            observations = self._games.observe(self._seat)
        else:
            observations = step.observation
        self._masks = step.action_mask != 0
        infos = self._tricks_and_scores(step)
        infos["forfeit"] = np.full(self.num_envs, forfeits, np.int64)
        every_game = np.ones(self.num_envs, bool)
        if self._is_flat:
            infos["action_mask"] = step.action_mask
            return observations, _with_presence_masks(infos, every_game)
        seen = {"observation": observations, "action_mask": step.action_mask}
        return seen, _with_presence_masks(infos, every_game)

    def _tricks_and_scores(self, step: BatchStep) -> Arrays:
        """The learner's and the opponent's `tricks`, `last_tricks` and `score`, each (N,)."""
        # A step shows the tricks of a round that it ended, even when the next has been dealt.
        is_new_round = step.round_done & ~self._terminated
        tricks = step.tricks * ~is_new_round[:, None]
        by_seat = {"tricks": tricks, "last_tricks": self._last_tricks, "score": step.score}
        infos = {}
        for name, values in by_seat.items():
            infos[name] = values[:, self._seat].copy()
            infos[f"opponent_{name}"] = values[:, 1 - self._seat].copy()
        return infos


def _final_infos(seen: Arrays | np.ndarray, infos: Arrays, ended: np.ndarray) -> Arrays:
    """Gymnasium's `final_obs` and `final_info` entries for the games that have `ended` (N,)."""
    final_obs = np.full(len(ended), None)
    for game in np.flatnonzero(ended).tolist():
        final_obs[game] = _observation_of_game(seen, game)
    # The other games get zeros. The transposes let `ended` broadcast over a mask (N, 52).
    final_info = {key: (values.T * ended).T for key, values in infos.items()}
    return _with_presence_masks({"final_obs": final_obs, "final_info": final_info}, ended)


def _observation_of_game(seen: Arrays | np.ndarray, game: int) -> Any:
    """A copy of one game's observation."""
    if isinstance(seen, dict):
        return {key: rows[game].copy() for key, rows in seen.items()}
    return seen[game].copy()


def _with_presence_masks(infos: Arrays, games: np.ndarray) -> Arrays:
    """`infos` with Gymnasium's `_key` entries, which say that `games`, bool (N,), have each key."""
    return infos | {f"_{key}": games.copy() for key in infos}
