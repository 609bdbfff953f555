"""The PettingZoo AEC environment."""

from collections.abc import Mapping
from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv

from turnover_env import observation
from turnover_env.cards import CARDS, card_mask
from turnover_env.engine.game import Game
from turnover_env.errors import one_of
from turnover_env.options import GameOptions, shows_game_options
from turnover_env.render.text import render_text

_AGENTS = ("player_0", "player_1")
_SEATS = {agent: seat for seat, agent in enumerate(_AGENTS)}
_VIEWS = ("mover", *_AGENTS, "all")


class TurnoverEnv(AECEnv):
    """Turnover Bridge as a PettingZoo AEC environment, for the agents `player_0` and `player_1`.

    It checks the order of calls and the actions itself, because PettingZoo's wrappers would take
    longer than a step of the game. D is `OBSERVATION_SIZE`, and S is `STATE_SIZE`.

    Args:
        render_mode: None, "ansi" (text), "rgb_array" (an image) or "human" (a window).
        render_view: Whose view is rendered: "mover", "player_0", "player_1" or "all".
        flat_observation: If true, an observation is the array alone, and the mask is `action_mask`
            in the infos.
        **options: The fields of `turnover_env.GameOptions`.

    Raises:
        ValueError: An argument is outside its limits.
    """

    metadata: ClassVar[dict[str, Any]] = {
        "name": "turnover_bridge_v0",
        "render_modes": ["human", "ansi", "rgb_array"],
        "render_fps": 2,
        "is_parallelizable": False,
    }

    @shows_game_options
    def __init__(
        self,
        *,
        render_mode: str | None = None,
        render_view: str = "mover",
        flat_observation: bool = False,
        **options: Any,
    ) -> None:
        one_of("render_mode", render_mode, (None, *self.metadata["render_modes"]))
        one_of("render_view", render_view, _VIEWS)
        one_of("flat_observation", flat_observation, (True, False))
        self._is_flat = flat_observation
        self.render_mode = render_mode
        self.render_view = render_view
        self.possible_agents = list(_AGENTS)
        self.observation_spaces = {
            agent: observation.observation_space(flat=flat_observation) for agent in _AGENTS
        }
        self.action_spaces: dict[str, spaces.Discrete] = {
            agent: spaces.Discrete(CARDS) for agent in _AGENTS
        }
        self.state_space = spaces.Box(0, 1, (observation.STATE_SIZE,), np.float32)
        self.options = GameOptions(**options)
        self._game = Game(self.options)
        self._started = False
        self._window: Any = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_window": None}  # a copy opens its own window

    def observation_space(self, agent: str) -> spaces.Space:
        """The space of what `observe` returns for `agent`."""
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Discrete:
        """`Discrete(52)`: an action is the number of a card."""
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: Mapping[str, Any] | None = None) -> None:
        """Start an episode.

        Args:
            seed: An integer in 0..2**64 - 1 that fixes the decks and the first dealer. With None,
                the current sequence of decks continues.
            options: May hold `dealer` (0 or 1), `decks` (R, C) for the first R rounds of a game of
                C cards, and the starting `scores` (2,). Other keys are ignored.

        Raises:
            ValueError: The seed or an option is invalid.
        """
        self._game.reset(seed, options)
        self._started = True
        self.agents = list(_AGENTS)
        self.rewards = dict.fromkeys(_AGENTS, 0.0)
        self._cumulative_rewards = dict.fromkeys(_AGENTS, 0.0)
        self.terminations = dict.fromkeys(_AGENTS, False)
        self.truncations = dict.fromkeys(_AGENTS, False)
        self._skip_agent_selection = None
        self._after_change()

    def step(self, action: Any) -> None:
        """Play a card for `agent_selection`.

        Args:
            action: A card in 0..51, or None if that agent is terminated.

        Raises:
            ValueError: `action` is no card, or it is an illegal card and `illegal` is "raise".
            RuntimeError: No episode is in progress.
        """
        self._require_started()
        if not self.agents:
            raise RuntimeError("the episode is over: call reset() before step()")
        agent = self.agent_selection
        if self.terminations[agent] or self.truncations[agent]:
            self._was_dead_step(action)
            return
        payment = self._game.play(action)
        self.rewards = {"player_0": payment, "player_1": 0.0 - payment}
        self._cumulative_rewards[agent] = 0.0
        if payment:
            self._accumulate_rewards()
        if not self._game.legal:
            self.terminations = dict.fromkeys(_AGENTS, True)
        self._after_change()

    def observe(self, agent: str) -> Any:
        """What `agent` sees.

        Returns:
            A dict of `observation`, float32 (D,), and `action_mask`, int8 (52,). The mask is all
            zero unless it is that agent's turn. With `flat_observation`, only the first array.

        Raises:
            RuntimeError: `reset` has not been called.
        """
        self._require_started()
        seen, mask = self._game.observe_with_mask(_SEATS[agent])
        return seen if self._is_flat else {"observation": seen, "action_mask": mask}

    def last(self, observe: bool = True) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """The observation, reward, termination, truncation and info of `agent_selection`.

        The reward is the sum since that agent's last card. The observation is None if `observe` is
        False.

        Raises:
            RuntimeError: `reset` has not been called.
        """
        self._require_started()
        agent = self.agent_selection
        return (
            self.observe(agent) if observe else None,
            self._cumulative_rewards[agent],
            self.terminations[agent],
            self.truncations[agent],
            self.infos[agent],
        )

    def agent_iter(self, max_iter: int = 2**63) -> Any:
        """Yields `agent_selection`, at most `max_iter` times, until no agent is left.

        Raises:
            RuntimeError: `reset` has not been called.
        """
        self._require_started()
        return super().agent_iter(max_iter)

    def state(self) -> np.ndarray:
        """The full state, with the hidden cards, as float32 (S,).

        Raises:
            RuntimeError: `reset` has not been called.
        """
        self._require_started()
        return self._game.state()

    def render(self, view: str | None = None) -> str | np.ndarray | None:
        """Render the table in the env's `render_mode`.

        Args:
            view: Replaces `render_view` for this call.

        Returns:
            Text for "ansi", an RGB image uint8 (608, 832, 3) for "rgb_array", and otherwise None.

        Raises:
            ValueError: `view` is unknown.
            RuntimeError: `reset` has not been called.
        """
        self._require_started()
        if self.render_mode is None:
            gymnasium.logger.warn("render() needs an env made with a render_mode")
            return None
        view = self.render_view if view is None else view
        one_of("view", view, _VIEWS)
        reveal = view == "all"
        seat = self._seat_shown(view)
        if self.render_mode == "ansi":
            return render_text(self._game, seat, reveal=reveal)
        from turnover_env.render.picture import render_picture  # loads Pillow

        picture = render_picture(self._game, seat, reveal=reveal)
        if self.render_mode == "rgb_array":
            return picture
        from turnover_env.render.window import Window  # loads matplotlib

        if self._window is None:
            self._window = Window(picture)
        was_shown = self._window.show(picture, 1 / self.metadata["render_fps"])
        if not was_shown:
            print(render_text(self._game, seat, reveal=reveal), end="\n\n")
        return None

    def close(self) -> None:
        """Close the window, if one is open."""
        if self._window:
            self._window.close()
            self._window = None

    def _require_started(self) -> None:
        if not self._started:
            raise RuntimeError("call reset() first")

    def _seat_shown(self, view: str) -> int:
        """The seat that sits at the bottom of the table in `view`."""
        if view == "all":
            return 0
        return _SEATS[self.agent_selection if view == "mover" else view]

    def _after_change(self) -> None:
        """Update `agent_selection` and `infos`, and render if the mode is "human"."""
        game = self._game
        p = game.position
        last0, last1 = game.last_tricks
        score0, score1 = game.score
        self.agent_selection = _AGENTS[p.mover]
        self.infos = {
            "player_0": _info(p.tricks0, p.tricks1, last0, last1, score0, score1),
            "player_1": _info(p.tricks1, p.tricks0, last1, last0, score1, score0),
        }
        if self._is_flat:
            for agent, seat in _SEATS.items():
                self.infos[agent]["action_mask"] = card_mask(game.legal if seat == p.mover else 0)
        if self.render_mode == "human":
            self.render()


def _info(
    tricks: int, other_tricks: int, last: int, other_last: int, score: int, other_score: int
) -> dict[str, Any]:
    """One agent's info. `last` and `other_last` are the tricks of the last finished round."""
    return {
        "tricks": tricks,
        "opponent_tricks": other_tricks,
        "last_tricks": last,
        "opponent_last_tricks": other_last,
        "score": score,
        "opponent_score": other_score,
    }
