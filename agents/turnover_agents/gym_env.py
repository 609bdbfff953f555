"""One seat of one game as a Gymnasium environment. An agent plays the other."""

import warnings
from typing import Any, ClassVar

import gymnasium
import numpy as np

from turnover_agents.core.seat import ONE_SLOT, opponent_turns
from turnover_agents.core.validation import reseed
from turnover_agents.loading import Player, take_seat
from turnover_env.aec import TurnoverEnv
from turnover_env.engine.dealing import MAX_SEED
from turnover_env.errors import integer, one_of
from turnover_env.observation import observation_space

FORFEIT_WARNING = (
    "the learner played a card that its action mask forbids, and forfeited the episode. "
    "Does the trainer use the mask? info['forfeit'] marks each such step"
)


class TurnoverGymEnv(gymnasium.Env):
    """A single-agent Gymnasium environment. The learner has one seat, and an agent the other.

    A step plays the learner's card, and then the opponent's cards until it is the learner's turn
    again. An observation is a dict of `observation`, float32 (D,), and `action_mask`, int8 (52,).

    Args:
        opponent: An agent, or a name that `load_agent` accepts.
        seat: The learner's seat, 0 or 1.
        illegal: "forfeit" ends the episode at an illegal card, and "raise" raises ValueError.
        flat_observation: If true, an observation is the array alone, and the mask is `action_mask`
            in the infos.
        render_mode: As in `turnover_env.env`.
        **options: `render_view`, and the other fields of `turnover_env.GameOptions`.

    Raises:
        ValueError: An argument is outside its limits, or the opponent cannot be loaded.
    """

    metadata: ClassVar[dict[str, Any]] = {  # type: ignore[misc]
        key: TurnoverEnv.metadata[key] for key in ("render_modes", "render_fps")
    }

    def __init__(
        self,
        *,
        opponent: Player = "greedy",
        seat: int = 0,
        illegal: str = "forfeit",
        flat_observation: bool = False,
        render_mode: str | None = None,
        **options: Any,
    ) -> None:
        self._learner = f"player_{integer('seat', seat, 0, 1)}"
        options = {"render_view": self._learner, **options}
        self._env = TurnoverEnv(illegal=illegal, render_mode=render_mode, **options)
        one_of("flat_observation", flat_observation, (True, False))
        self._is_flat = flat_observation
        self.options = self._env.options
        self._opponent = take_seat(opponent, self.options, None)
        self.render_mode = render_mode
        self._has_warned = False
        self.observation_space = observation_space(flat=flat_observation)
        self.action_space = self._env.action_space(self._learner)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start an episode, and let the opponent lead if it is first to play.

        Args:
            seed: Fixes the decks, the first dealer and the opponent's random choices.
            options: May hold `dealer`, `decks` and `scores`, as in `turnover_env.env().reset`.

        Returns:
            The learner's observation, and an info dict of tricks and scores.

        Raises:
            ValueError: The seed or an option is invalid.
        """
        seed = None if seed is None else integer("seed", seed, 0, MAX_SEED)
        self._env.reset(seed, options)
        super().reset(seed=seed)
        if seed is not None:
            reseed(self._opponent.agent, "opponent", seed)
        self._opponent.start(ONE_SLOT, self.options)
        self._let_opponent_play()
        return self._observe(forfeit=0)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Play the learner's card, and then the opponent's cards.

        Args:
            action: A card in 0..51.

        Returns:
            The observation, the learner's reward for all those cards, terminated, truncated (always
            False) and the info dict. `info["forfeit"]` is 1 after an illegal card.

        Raises:
            ValueError: `action` is not a card, it is illegal and `illegal` is "raise", or the
                opponent played an illegal card.
            gymnasium.error.ResetNeeded: No episode is in progress.
        """
        env = self._env
        learner = self._learner
        has_been_reset = hasattr(env, "terminations")
        if not has_been_reset or env.terminations[learner]:
            raise gymnasium.error.ResetNeeded("no episode is in progress: call reset() first")
        env.step(action)
        forfeit = int(not self._legal[int(action)])
        if forfeit and not self._has_warned:
            self._has_warned = True
            warnings.warn(FORFEIT_WARNING, stacklevel=2)
        reward = env.rewards[learner] + self._let_opponent_play()
        seen, info = self._observe(forfeit)
        return seen, reward, env.terminations[learner], False, info

    def action_masks(self) -> np.ndarray:
        """The learner's legal cards, bool (52,)."""
        return self._env.observe(self._learner)["action_mask"] != 0

    def render(self) -> Any:
        """Render the table, as `turnover_env.env().render` does."""
        return self._env.render()

    def close(self) -> None:
        """Close the window, if one is open."""
        self._env.close()

    def _observe(self, forfeit: int) -> tuple[Any, dict[str, Any]]:
        """The learner's observation and info. It also keeps the legal cards for the next step."""
        seen = self._env.observe(self._learner)
        self._legal = seen["action_mask"] != 0
        info = self._env.infos[self._learner] | {"forfeit": forfeit}
        if self._is_flat:
            return seen["observation"], info | {"action_mask": seen["action_mask"]}
        return seen, info

    def _let_opponent_play(self) -> float:
        """Play the opponent's cards, and return the learner's reward for them."""
        env = self._env

        def is_opponents_turn() -> bool:
            return env.agent_selection != self._learner and not env.terminations[self._learner]

        reward = 0.0
        for _ in opponent_turns(is_opponents_turn):
            seen = env.observe(env.agent_selection)
            # The opponent takes a batch, which here has one game.
            cards = self._opponent.act(
                seen["observation"][None], seen["action_mask"][None], ONE_SLOT
            )
            env.step(cards[0])
            reward += env.rewards[self._learner]
        return reward
