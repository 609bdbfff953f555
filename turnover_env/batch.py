"""Many games at once, in numpy arrays."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any, Generic, Unpack

import numpy as np
from numpy.typing import ArrayLike
from typing_extensions import TypeVar

from turnover_env import observation, rules
from turnover_env.cards import CARDS
from turnover_env.engine import inputs, numpy_kernels
from turnover_env.engine.batch_state import BatchState, Seeds
from turnover_env.engine.buffers import Recycler
from turnover_env.options import GameKeywords, GameOptions, shows_game_options

COMPILED_FROM = 4096  # games; a smaller batch seldom wins back the time that numba takes to load


Array = TypeVar("Array", default=np.ndarray)  # a tensor, for a TorchBatchEnv


@dataclass(frozen=True, kw_only=True)
class BatchStep(Generic[Array]):
    """What `reset` and `step` return. The arrays are the caller's to keep or change."""

    observation: Array  # float32 (N, D): the next mover's
    action_mask: Array  # int8 (N, 52): the next mover's
    player: Array  # int64 (N,): the next mover's seat
    reward: Array  # float32 (N, 2): by seat, for the move just made
    done: Array  # bool (N,): that move ended an episode
    round_done: Array  # bool (N,): that move ended a round
    tricks: Array  # int64 (N, 2): by seat, after that move and before any new deal
    score: Array  # int64 (N, 2): likewise


def _by_seat(seat0: np.ndarray, seat1: np.ndarray, dtype: type) -> np.ndarray:
    pair: np.ndarray = np.empty((len(seat0), 2), dtype)
    pair[:, 0], pair[:, 1] = seat0, seat1
    return pair


class BatchEnv:
    """`num_games` independent games, with the options, observations and rewards of `env()`.

    With `autoreset`, a finished game is dealt again within the same step. Without, it stays
    finished, with a zero mask, until it is reset. `compiled` runs the heavy parts of a step
    through numba, with the same results; by default, large batches do.
    """

    @shows_game_options
    def __init__(
        self,
        num_games: int,
        *,
        autoreset: bool = True,
        compiled: bool | None = None,
        **options: Unpack[GameKeywords],
    ) -> None:
        self._options = GameOptions(**options)
        self._state = BatchState(num_games, self._options)
        self.num_games = n = self._state.num_games
        self._autoreset = autoreset
        self._compiled = n >= COMPILED_FROM if compiled is None else compiled
        self._legal = np.zeros(n, np.int64)
        self._observations = Recycler(n, observation.OBSERVATION_SIZE)

    def reset(
        self,
        seed: Seeds = None,
        options: Mapping[str, Any] | None = None,
        *,
        where: ArrayLike | None = None,
    ) -> BatchStep:
        """Start new episodes, in every game or in those marked by `where`, bool (N,).

        `seed` is one integer or one for each game; where it is None the deck streams go on.
        `options` may hold `dealer` (N,), `decks` (N, R, 52) and `scores` (N, 2), for this episode.
        """
        self._state.reset(seed, options, where)
        return self.current()

    def step(self, actions: ArrayLike, *, where: ArrayLike | None = None) -> BatchStep:
        """Play `actions` (N,), a card for each game's mover, or only in the games of `where`."""
        self._state.require_started()
        given = inputs.per_game("actions", actions, self.num_games)
        moving = self._state.live
        if where is not None:
            moving = moving * inputs.per_game("where", where, self.num_games, "b")
        cards = given.astype(np.int64) * moving
        if cards.view(np.uint64).max() >= CARDS:
            game = int(np.argmax(cards.view(np.uint64) >= CARDS))
            inputs.refuse_card(game, self._state.fields[:, game].tolist(), int(given[game]))
        playing = self._legal >> cards & moving
        offenders = np.flatnonzero(playing != moving)
        if offenders.size and self._options.illegal == "raise":
            game = int(offenders[0])
            inputs.refuse_card(game, self._state.fields[:, game].tolist(), int(cards[game]))

        self._kernels.play(
            self._state.fields, self._state.beneath, self._state.times, cards, playing
        )
        p = self._state.position
        payment = np.zeros(self.num_games, np.float32)  # to seat 0
        if self._options.reward == "tricks":
            payment[:] = (playing & ~p.count) * (1 - 2 * p.mover)  # a trick's winner is on lead
        tricks = _by_seat(p.tricks0, p.tricks1, np.int64)
        round_done = rules.round_over(p.tricks0, p.tricks1, self._options.size.tricks) & (
            playing != 0
        )
        done = np.zeros(self.num_games, bool)
        ended = np.flatnonzero(round_done)
        if ended.size:
            final = tricks[ended]
            totals = self._state.score[ended] + final
            done[ended], settlement = self._options.settle(*final.T, *totals.T)
            payment[ended] += settlement
            self._state.score[ended] = totals
        if offenders.size:
            payment[offenders] = self._forfeit(offenders, tricks)
            done[offenders] = True
            ended = np.flatnonzero(round_done | done)
        score = self._state.score.copy()
        if ended.size:
            self._move_on(ended, done[ended])
        return self._report(payment, done, round_done, tricks, score)

    def current(self) -> BatchStep:
        """The games as they stand, as a step in which no card was played."""
        self._state.require_started()
        n, p = self.num_games, self._state.position
        tricks = _by_seat(p.tricks0, p.tricks1, np.int64)
        nothing = np.zeros(n, np.float32), np.zeros(n, bool), np.zeros(n, bool)
        return self._report(*nothing, tricks, self._state.score.copy())

    def observe(self, seat: ArrayLike) -> np.ndarray:
        """What `seat` sees, float32 (N, D). It is 0 or 1, or an array (N,) of them."""
        self._state.require_started()
        return self._observe(inputs.seats(seat, self.num_games))

    def state(self) -> np.ndarray:
        """Everything, hidden cards included, float32 (N, S)."""
        s = self._state
        return observation.states(self.observe(0), s.position, s.beneath, self._options.size.deck)

    def hidden_cards(self) -> np.ndarray:
        """What each mover cannot see, int8 (N, 3, 52), for a critic.

        The planes are the opponent's hand, the mover's face-down cards and the opponent's.
        """
        self._state.require_started()
        p = self._state.position
        return observation.hidden_cards(p, p.mover, self._options.size.deck)

    def snapshot(self) -> dict[str, np.ndarray]:
        """The games and their deck streams, as plain arrays that `restore` takes."""
        return self._state.snapshot()

    def restore(self, snapshot: Mapping[str, np.ndarray]) -> BatchStep:
        """Go back to a snapshot of an env with the same size and options, and show its games."""
        self._state.restore(snapshot)
        return self.current()

    # A property, since a stored module would not survive a copy or a pickle.
    @property
    def _kernels(self) -> ModuleType:
        if not self._compiled:
            return numpy_kernels
        from turnover_env.engine import numba_kernels

        return numba_kernels

    def _forfeit(self, games: np.ndarray, tricks: np.ndarray) -> np.ndarray:
        """Seat 0's payment (K,) when the movers of `games` (K,) forfeit."""
        seat = self._state.position.mover[games]
        own, other = (games, seat), (games, 1 - seat)
        paid = self._options.forfeit(
            tricks[own], tricks[other], self._state.score[own], self._state.score[other]
        )
        return paid * (1 - 2 * seat)

    def _move_on(self, games: np.ndarray, done: np.ndarray) -> None:
        """Deal again in `games` (K,), whose rounds are over; `done` (K,) if the episode is too."""
        s = self._state
        if self._autoreset:
            s.set_score(games, s.score[games] * ~done[:, None])
            s.streams.waiting[games[done]] = 0
        else:
            s.set_score(games, s.score[games])
            s.live[games[done]] = 0
            games, done = games[~done], done[~done]
        decks, dealers = s.streams.next(games)
        s.deal(games, decks, np.where(done, dealers, 1 - s.position.dealer[games]))

    def _observe(self, seat: np.ndarray) -> np.ndarray:
        result = self._observations.empty()
        terms = self._options.is_match, self._options.size.flags, self._options.size.tricks
        s = self._state
        self._kernels.observe(result, s.fields, s.times, seat, s.live, s.points, *terms)
        return result

    def _report(
        self,
        payment: np.ndarray,
        done: np.ndarray,
        round_done: np.ndarray,
        tricks: np.ndarray,
        score: np.ndarray,
    ) -> BatchStep:
        self._legal, masks = self._kernels.legal(self._state.fields, self._state.live)
        mover = self._state.position.mover.copy()
        return BatchStep(
            observation=self._observe(mover),
            action_mask=masks,
            player=mover,
            reward=_by_seat(payment, 0 - payment, np.float32),
            done=done,
            round_done=round_done,
            tricks=tricks,
            score=score,
        )
