"""Many games at once, in numpy arrays."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from turnover_env import dealing, inputs, kernels, observation, rules
from turnover_env.buffers import Recycler
from turnover_env.cards import CARDS
from turnover_env.episode import Episode
from turnover_env.errors import InputError, integer
from turnover_env.size import FULL, Size
from turnover_env.streams import DeckStreams

MAX_GAMES = 1 << 20
COMPILED_FROM = 4096  # games; a smaller batch seldom wins back the time that numba takes to load
SNAPSHOT_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class BatchStep:
    """What `reset` and `step` return. The arrays are the caller's to keep or change."""

    observation: np.ndarray  # float32 (N, D): the next mover's
    action_mask: np.ndarray  # int8 (N, 52): the next mover's
    player: np.ndarray  # int64 (N,): the next mover's seat
    reward: np.ndarray  # float32 (N, 2): by seat, for the move just made
    done: np.ndarray  # bool (N,): that move ended an episode
    round_done: np.ndarray  # bool (N,): that move ended a round
    tricks: np.ndarray  # int64 (N, 2): by seat, after that move and before any new deal
    score: np.ndarray  # int64 (N, 2): likewise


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

    def __init__(
        self,
        num_games: int,
        *,
        episode: str = "match",
        reward: str = "win",
        target: int = 100,
        stake: float = 1.0,
        illegal: str = "raise",
        suits: int = FULL.suits,
        ranks: int = FULL.ranks,
        piles: int = FULL.piles,
        hand_cards: int = FULL.hand_cards,
        autoreset: bool = True,
        compiled: bool | None = None,
    ) -> None:
        self.num_games = n = integer("num_games", num_games, 1, MAX_GAMES)
        self._size = Size(suits, ranks, piles, hand_cards)
        self._episode = Episode(episode, reward, target, stake, illegal, self._size)
        self._autoreset = autoreset
        self._streams = DeckStreams(n, self._size)
        self._compiled = n >= COMPILED_FROM if compiled is None else compiled
        # Padded: rows a power of two apart would all compete for the same cache lines.
        self._fields = np.zeros((len(rules.Position._fields), n + 8), np.int64)[:, :n]
        self._times = np.zeros((n, observation.TIMES), np.uint8)
        self._beneath = np.zeros((n, CARDS), np.int8)
        self._score = np.zeros((n, 2), np.int64)
        self._points = np.zeros((n, 2))  # the score, as the observation shows it
        self._live = np.zeros(n, np.int64)  # 0 once an episode has ended
        self._legal = np.zeros(n, np.int64)
        self._observations = Recycler(n, observation.OBSERVATION_SIZE)
        self._started = False

    def reset(
        self,
        seed: ArrayLike | None = None,
        options: Mapping[str, Any] | None = None,
        *,
        where: ArrayLike | None = None,
    ) -> BatchStep:
        """Start new episodes, in every game or in those marked by `where`, bool (N,).

        `seed` is one integer or one for each game; without it the deck streams go on. `options`
        may hold `dealer` (N,), `decks` (N, R, 52) and `scores` (N, 2), for this episode only.
        """
        n = self.num_games
        chosen = np.ones(n, bool) if where is None else self._where(where)
        if not chosen.all():
            self._require_started()
        start = inputs.start(options, chosen, self._episode)
        games = np.flatnonzero(chosen)
        if seed is not None:
            self._streams.seed(games, inputs.game_seeds(seed, n)[games])
        self._streams.supply(games, start.decks)
        self._set_score(games, start.scores)
        decks, dealers = self._streams.next(games)
        self._deal(games, decks, dealers if start.dealer is None else start.dealer)
        self._live[games] = 1
        self._started = True
        return self.current()

    def step(self, actions: ArrayLike, *, where: ArrayLike | None = None) -> BatchStep:
        """Play `actions` (N,), a card for each game's mover, or only in the games of `where`."""
        self._require_started()
        given = inputs.per_game("actions", actions, self.num_games)
        moving = self._live if where is None else self._live * self._where(where)
        cards = given.astype(np.int64) * moving
        if cards.view(np.uint64).max() >= CARDS:
            game = int(np.argmax(cards.view(np.uint64) >= CARDS))
            integer(f"game {game}: a card", int(given[game]), 0, CARDS - 1)
        playing = self._legal >> cards & moving
        offenders = np.flatnonzero(playing != moving)
        if offenders.size and self._episode.illegal == "raise":
            game = int(offenders[0])
            position = rules.Position(*self._fields[:, game].tolist())
            raise InputError(f"game {game}: {inputs.broken_rule(position, int(cards[game]))}")

        self._kernels.play(self._fields, self._beneath, self._times, cards, playing)
        p = self._position
        payment = np.zeros(self.num_games, np.float32)  # to seat 0
        if self._episode.reward == "tricks":
            payment[:] = (playing & ~p.count) * (1 - 2 * p.mover)  # a trick's winner is on lead
        tricks = _by_seat(p.tricks0, p.tricks1, np.int64)
        round_done = rules.round_over(p.tricks0, p.tricks1, self._size.tricks) & (playing != 0)
        done = np.zeros(self.num_games, bool)
        ended = np.flatnonzero(round_done)
        if ended.size:
            final = tricks[ended]
            totals = self._score[ended] + final
            done[ended], settlement = self._episode.settle(*final.T, *totals.T)
            payment[ended] += settlement
            self._score[ended] = totals
        if offenders.size:
            payment[offenders] = self._forfeit(offenders, tricks)
            done[offenders] = True
            ended = np.flatnonzero(round_done | done)
        score = self._score.copy()
        if ended.size:
            self._move_on(ended, done[ended])
        return self._report(payment, done, round_done, tricks, score)

    def current(self) -> BatchStep:
        """The games as they stand, as a step in which no card was played."""
        self._require_started()
        n, p = self.num_games, self._position
        tricks = _by_seat(p.tricks0, p.tricks1, np.int64)
        nothing = np.zeros(n, np.float32), np.zeros(n, bool), np.zeros(n, bool)
        return self._report(*nothing, tricks, self._score.copy())

    def observe(self, seat: ArrayLike) -> np.ndarray:
        """What `seat` sees, float32 (N, D). It is 0 or 1, or an array (N,) of them."""
        self._require_started()
        n = self.num_games
        seats = inputs.per_game("seat", np.full(n, seat) if np.ndim(seat) == 0 else seat, n)
        if ((seats != 0) & (seats != 1)).any():
            raise InputError("seat must be 0 or 1")
        return self._observe(seats.astype(np.int64))

    def state(self) -> np.ndarray:
        """Everything, hidden cards included, float32 (N, S)."""
        return observation.states(self.observe(0), self._position, self._beneath, self._size.deck)

    def hidden_cards(self) -> np.ndarray:
        """What each mover cannot see, int8 (N, 3, 52), for a critic.

        The planes are the opponent's hand, the mover's face-down cards and the opponent's.
        """
        self._require_started()
        p = self._position
        return observation.hidden_cards(p, p.mover, self._size.deck)

    def snapshot(self) -> dict[str, np.ndarray]:
        """The games and their deck streams, as plain arrays that `restore` takes."""
        self._require_started()
        return {name: array.copy() for name, array in self._arrays().items()}

    def restore(self, snapshot: Mapping[str, np.ndarray]) -> BatchStep:
        """Go back to a snapshot of an env with the same size and options, and show its games."""
        if not np.array_equal(snapshot.get("version", ()), [SNAPSHOT_VERSION]):
            raise InputError(f"this is not a BatchEnv snapshot of version {SNAPSHOT_VERSION}")
        arrays = self._arrays()
        for name, array in arrays.items():
            if name not in snapshot:
                raise InputError(f"the snapshot lacks {name!r}")
            shape = np.shape(snapshot[name])
            # Only the number of supplied decks is free to differ.
            if shape != array.shape and not (name == "supplied" and shape[::2] == array.shape[::2]):
                raise InputError(f"the snapshot's {name!r} has shape {shape}, not {array.shape}")
        if not np.array_equal(snapshot["goal"], arrays["goal"]):
            raise InputError(
                "the snapshot was taken with another episode kind, target or size of game"
            )
        self._streams.supplied = arrays["supplied"] = np.empty_like(snapshot["supplied"], np.int8)
        for name, array in arrays.items():
            array[...] = snapshot[name]
        self._set_score(np.arange(self.num_games), self._score)
        self._started = True
        return self.current()

    # Properties, since a stored view or module would not survive a copy or a pickle.
    @property
    def _position(self) -> rules.Position:
        return rules.Position(*self._fields)

    @property
    def _kernels(self) -> ModuleType:
        if not self._compiled:
            return kernels
        from turnover_env import compiled_kernels

        return compiled_kernels

    def _arrays(self) -> dict[str, np.ndarray]:
        return {
            "version": np.array([SNAPSHOT_VERSION]),
            "goal": np.array([self._episode.points_needed(0), *astuple(self._size)]),
            **self._position._asdict(),
            **self._streams.arrays(),
            "beneath": self._beneath,
            "times": self._times,
            "score": self._score,
            "live": self._live,
        }

    def _require_started(self) -> None:
        if not self._started:
            raise RuntimeError("reset() every game first")

    def _where(self, where: ArrayLike) -> np.ndarray:
        return inputs.per_game("where", where, self.num_games, kinds="b")

    def _forfeit(self, games: np.ndarray, tricks: np.ndarray) -> np.ndarray:
        """Seat 0's payment (K,) when the movers of `games` (K,) forfeit."""
        seat = self._position.mover[games]
        own, other = (games, seat), (games, 1 - seat)
        paid = self._episode.forfeit(
            tricks[own], tricks[other], self._score[own], self._score[other]
        )
        return paid * (1 - 2 * seat)

    def _move_on(self, games: np.ndarray, done: np.ndarray) -> None:
        """Deal again in `games` (K,), whose rounds are over; `done` (K,) if the episode is too."""
        if self._autoreset:
            self._set_score(games, self._score[games] * ~done[:, None])
            self._streams.waiting[games[done]] = 0
        else:
            self._set_score(games, self._score[games])
            self._live[games[done]] = 0
            games, done = games[~done], done[~done]
        decks, dealers = self._streams.next(games)
        self._deal(games, decks, np.where(done, dealers, 1 - self._position.dealer[games]))

    def _set_score(self, games: np.ndarray, score: np.ndarray) -> None:
        self._score[games] = score
        if self._episode.is_match:
            self._points[games] = observation.points_gauge(self._episode.points_needed(score))

    def _deal(self, games: np.ndarray, decks: np.ndarray, dealers: np.ndarray) -> None:
        opening, self._beneath[games] = dealing.lay_out(decks, dealers, self._size)
        self._fields[:, games] = opening
        self._times[games] = 0

    def _observe(self, seat: np.ndarray) -> np.ndarray:
        result = self._observations.empty()
        terms = self._episode.is_match, self._size.flags, self._size.tricks
        self._kernels.observe(
            result, self._fields, self._times, seat, self._live, self._points, *terms
        )
        return result

    def _report(
        self,
        payment: np.ndarray,
        done: np.ndarray,
        round_done: np.ndarray,
        tricks: np.ndarray,
        score: np.ndarray,
    ) -> BatchStep:
        self._legal, masks = self._kernels.legal(self._fields, self._live)
        mover = self._position.mover.copy()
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
