"""One seat of one game as a Gymnasium environment. An agent plays the other."""

import warnings
from typing import Any, ClassVar

import gymnasium
import numpy as np

from turnover_agents.core.validation import checked_act, reseed
from turnover_agents.loading import Player, as_agent, name_of
from turnover_env.aec import TurnoverEnv
from turnover_env.engine.dealing import MAX_SEED
from turnover_env.errors import integer

FORFEIT_WARNING = (
    "the learner played a card that its action mask forbids, and forfeited the episode. "
    "Does the trainer use the mask? info['forfeit'] marks each such step"
)


class TurnoverGymEnv(gymnasium.Env):
    """A step is the learner's card, and the opponent's until the learner has the turn again.

    `options` go to `turnover_env.env`.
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
        render_mode: str | None = None,
        **options: Any,
    ) -> None:
        self._learner = f"player_{integer('seat', seat, 0, 1)}"
        options = {"render_view": self._learner, **options}
        self._table = TurnoverEnv(illegal=illegal, render_mode=render_mode, **options)
        self._opponent, self._opponent_name = as_agent(opponent, None), name_of(opponent)
        self.render_mode = render_mode
        self._has_warned = False
        self.observation_space = self._table.observation_space(self._learner)
        self.action_space = self._table.action_space(self._learner)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, np.ndarray], dict[str, int]]:
        seed = None if seed is None else integer("seed", seed, 0, MAX_SEED)
        self._table.reset(seed, options)
        super().reset(seed=seed)
        if seed is not None:
            reseed(self._opponent, "opponent", seed)
        self._let_opponent_play()
        return self._report(forfeit=0)

    def step(self, action: Any) -> tuple[dict[str, np.ndarray], float, bool, bool, dict[str, int]]:
        table, learner = self._table, self._learner
        if not hasattr(table, "terminations") or table.terminations[learner]:
            raise gymnasium.error.ResetNeeded("no episode is in progress: call reset() first")
        table.step(action)
        forfeit = int(not self._mask[int(action)])
        if forfeit and not self._has_warned:
            self._has_warned = True
            warnings.warn(FORFEIT_WARNING, stacklevel=2)
        reward = table.rewards[learner] + self._let_opponent_play()
        seen, info = self._report(forfeit)
        return seen, reward, table.terminations[learner], False, info

    def action_masks(self) -> np.ndarray:
        """The learner's legal cards, bool (52,)."""
        return self._table.observe(self._learner)["action_mask"] != 0

    def render(self) -> Any:
        return self._table.render()

    def close(self) -> None:
        self._table.close()

    def _report(self, forfeit: int) -> tuple[dict[str, np.ndarray], dict[str, int]]:
        seen = self._table.observe(self._learner)
        self._mask = seen["action_mask"] != 0
        return seen, self._table.infos[self._learner] | {"forfeit": forfeit}

    def _let_opponent_play(self) -> float:
        """Returns what the learner was paid meanwhile."""
        table, reward = self._table, 0.0
        while table.agent_selection != self._learner and not table.terminations[self._learner]:
            seen = table.observe(table.agent_selection)
            rows = seen["observation"][None], seen["action_mask"][None]
            table.step(checked_act(self._opponent, self._opponent_name, *rows)[0])
            reward += table.rewards[self._learner]
        return reward
