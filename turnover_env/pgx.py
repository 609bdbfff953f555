"""Turnover Bridge as a Pgx environment, for training loops that run under `jax.jit`."""

import dataclasses
from html import escape
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pgx
from jax import Array
from jax.typing import ArrayLike

from turnover_env.engine import inputs, jax_kernels
from turnover_env.errors import InputError
from turnover_env.observation import OBSERVATION_VERSION
from turnover_env.options import GameOptions, shows_game_options
from turnover_env.prompts import describe

__all__ = ["State", "TurnoverBridge"]

ENV_ID = "turnover_bridge"
_MOST_GAMES_DRAWN = 16
# The measures of the SVG image, in pixels.
_FONT_SIZE, _CHARACTER_WIDTH, _LINE_HEIGHT, _MARGIN = 14, 9, 18, 10


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class State(pgx.State):
    """The state of one game, with Pgx's attributes. Under `jax.vmap`, each gains a first axis.

    Attributes:
        current_player: int32 (): the seat to move.
        observation: float32 (D,): what that seat sees.
        rewards: float32 (2,): each seat's reward for the card just played.
        terminated: bool (): that card ended the episode.
        truncated: bool (): always False.
        legal_action_mask: bool (52,): the legal cards. All are True once the episode has ended.
    """

    current_player: Array
    observation: Array
    rewards: Array
    terminated: Array
    truncated: Array
    legal_action_mask: Array
    _step_count: Array
    _game: jax_kernels.Game

    @property
    def env_id(self) -> str:
        """The environment's id."""
        return ENV_ID

    def to_svg(self, *, color_theme: str | None = None, scale: float | None = None) -> str:
        """What the player to move sees, as text in an SVG image. A batch shows its first 16 games.

        Args:
            color_theme: "light", which is the default, or "dark".
            scale: Multiplies the image's size.
        """
        observations = np.asarray(self.observation).reshape(-1, self.observation.shape[-1])
        text = "\n\n".join(describe(seen) for seen in observations[:_MOST_GAMES_DRAWN])
        return _text_as_svg(text.splitlines(), is_dark=color_theme == "dark", scale=scale or 1)

    def save_svg(
        self, filename: str | Path, *, color_theme: str | None = None, scale: float | None = None
    ) -> None:
        """Write the image of `to_svg` to the file `filename`, with the same other arguments."""
        Path(filename).write_text(self.to_svg(color_theme=color_theme, scale=scale), "utf-8")


class TurnoverBridge(pgx.Env):
    """The game of `BatchEnv` as a `pgx.Env`. `init`, `step` and `observe` are Pgx's.

    `init(jax.random.key(seed))` deals the cards that the other envs deal from `seed`. The state
    holds the later decks of a match, so `step` needs no key.

    Args:
        **options: The fields of `turnover_env.GameOptions`. Here `illegal` is always
            "forfeit", since compiled code cannot raise an error.

    Raises:
        ValueError: An option is outside its limits.
    """

    @shows_game_options
    def __init__(self, **options: Any) -> None:
        self.options = GameOptions(**{"illegal": "forfeit", **options})
        if self.options.illegal != "forfeit":
            raise InputError('illegal must be "forfeit" in Pgx, where a step cannot raise an error')

    @property
    def id(self) -> str:
        """The environment's id. `pgx.make` knows only Pgx's own."""
        return ENV_ID

    @property
    def version(self) -> str:
        """The version of the observation's layout."""
        return f"v{OBSERVATION_VERSION}"

    @property
    def num_players(self) -> int:
        """Two."""
        return 2

    def from_deck(
        self,
        deck: ArrayLike,
        dealer: ArrayLike,
        *,
        scores: ArrayLike | None = None,
        key: Array | None = None,
    ) -> State:
        """Start a chosen deal.

        Values are checked, except those that `jit` or `vmap` is tracing.

        Args:
            deck: Integers (C,): the game's cards, in the order of dealing.
            dealer: The dealer's seat, 0 or 1.
            scores: Integers (2,): the scores from which a match starts. By default, zeros.
            key: Fixes a match's later decks. By default, the key of seed 0.

        Returns:
            The state before the first lead.

        Raises:
            ValueError: An argument has a wrong shape, type or value.
        """
        setup = self.options.setup
        scores = np.zeros(2, np.int32) if scores is None else scores
        self._check_deal(deck, dealer, scores)
        key = jax.random.key(0) if key is None else key
        game = jax_kernels.deal_deck(
            jnp.asarray(deck), jnp.asarray(dealer), jnp.asarray(scores), key, setup
        )
        state = self._first_state(game)
        return state.replace(observation=self.observe(state))

    def redraw(self, state: State, key: Array) -> State:
        """Draw again all that the player to move cannot see, so that a search cannot use it.

        That is the opponent's hand, which is uniform among those that fit the play so far, the
        face-down cards, and a match's later decks.

        Args:
            state: The state of one game.
            key: Fixes the shuffles.

        Returns:
            A state with the same observation and the same legal cards.
        """
        return state.replace(_game=jax_kernels.redraw(state._game, key, self.options.setup))

    def _check_deal(self, deck: ArrayLike, dealer: ArrayLike, scores: ArrayLike) -> None:
        """Raise InputError if an argument of `from_deck` is invalid."""
        cards = self.options.setup.cards
        checked_deck = _checkable(deck, cards)
        if np.shape(checked_deck) != cards.shape:
            raise InputError(f"deck must have shape {cards.shape}, not {np.shape(checked_deck)}")
        if np.shape(dealer) != ():
            raise InputError("dealer must be seat 0 or 1")
        start = {"decks": [checked_deck], "dealer": _checkable(dealer, 0)}
        inputs.start(start, np.ones(1, bool), self.options)
        inputs.starting_scores(_checkable(scores, 0), self.options)

    def _init(self, key: Array) -> State:
        return self._first_state(jax_kernels.deal(key, self.options.setup))

    def _first_state(self, game: jax_kernels.Game) -> State:
        return State(
            current_player=jax_kernels.mover(game),
            observation=jnp.zeros(0, jnp.float32),  # the caller writes it
            rewards=jnp.zeros(2, jnp.float32),
            terminated=jnp.bool_(False),
            truncated=jnp.bool_(False),
            legal_action_mask=jax_kernels.legal_mask(game, self.options.setup),
            _step_count=jnp.int32(0),
            _game=game,
        )

    def _step(self, state: State, action: ArrayLike, key: Array | None) -> State:
        game, rewards = jax_kernels.play(state._game, jnp.asarray(action), self.options)
        return state.replace(
            current_player=jax_kernels.mover(game),
            rewards=rewards,
            terminated=~game.live,
            legal_action_mask=jax_kernels.legal_mask(game, self.options.setup),
            _game=game,
        )

    def _step_with_illegal_action(self, state: State, loser: Array) -> State:
        # `_step` has paid the forfeit. Pgx's fixed -1 would reward giving up when tricks are paid.
        return state

    def _observe(self, state: State, player_id: ArrayLike) -> Array:
        return jax_kernels.observe(state._game, jnp.asarray(player_id), self.options)


def _checkable(value: Any, valid: ArrayLike) -> Any:
    """`value` in a form that numpy can check.

    A value that JAX is tracing has no numbers yet. It is replaced by an array of the same shape and
    dtype, filled from `valid`, so that only those two are checked.
    """
    if not isinstance(value, jax.core.Tracer):
        return value
    return np.resize(valid, value.shape).astype(value.dtype)


def _text_as_svg(lines: list[str], *, is_dark: bool, scale: float) -> str:
    """An SVG image of `lines` in a monospaced font."""
    width = _CHARACTER_WIDTH * max(map(len, lines)) + 2 * _MARGIN
    height = _LINE_HEIGHT * len(lines) + 2 * _MARGIN
    ink, paper = ("white", "black") if is_dark else ("black", "white")
    first_baseline = _MARGIN + _FONT_SIZE
    text = "".join(
        f'<text x="{_MARGIN}" y="{first_baseline + _LINE_HEIGHT * number}">{escape(line)}</text>'
        for number, line in enumerate(lines)
    )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" '
        f'width="{width * scale}" font-family="monospace" font-size="{_FONT_SIZE}" fill="{ink}">'
        f'<rect width="100%" height="100%" fill="{paper}"/>{text}</svg>'
    )
