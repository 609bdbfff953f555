"""Many games at once, in numpy arrays."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from turnover_env import dealing, inputs, observation, rules
from turnover_env.cards import CARDS, card_masks
from turnover_env.encoder import BatchEncoder
from turnover_env.episode import Episode
from turnover_env.errors import InputError, integer
from turnover_env.streams import DeckStreams

MAX_GAMES = 1 << 20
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
    pair = np.empty((len(seat0), 2), dtype)
    pair[:, 0], pair[:, 1] = seat0, seat1
    return pair


class BatchEnv:
    """`num_games` independent games, with the options, observations and rewards of `env()`.

    With `autoreset`, a finished game is dealt again within the same step. Without, it stays
    finished, with a zero mask, until it is reset.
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
        autoreset: bool = True,
    ) -> None:
        self.num_games = n = integer("num_games", num_games, 1, MAX_GAMES)
        self._episode = Episode(episode, reward, target, stake, illegal)
        self._autoreset = autoreset
        self._streams = DeckStreams(n)
        self._encoder = BatchEncoder(n)
        self._position = rules.Position(*np.zeros((len(rules.Position._fields), n), np.int64))
        self._beneath = np.zeros((n, CARDS), np.int8)
        self._score = np.zeros((n, 2), np.int64)
        self._points = np.zeros((n, 2), np.float32)  # the score, as the observation shows it
        self._live = np.zeros(n, np.int64)  # 0 once an episode has ended
        self._legal = np.zeros(n, np.int64)
        self._games = np.arange(n)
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
        start = inputs.start(options, chosen, self._episode.target)
        games = np.flatnonzero(chosen)
        if seed is not None:
            self._streams.seed(games, inputs.game_seeds(seed, n)[games])
        self._streams.supply(games, start.decks)
        self._set_score(games, start.scores)
        decks, dealers = self._streams.next(games)
        self._deal(games, decks, dealers if start.dealer is None else start.dealer)
        self._live[games] = 1
        self._started = True
        return self._still()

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
            position = rules.Position(*(int(field[game]) for field in self._position))
            raise InputError(f"game {game}: {inputs.broken_rule(position, int(cards[game]))}")

        before, p = self._position, self._play(cards, playing)
        payment = np.zeros(self.num_games, np.float32)  # to seat 0
        if self._episode.reward == "tricks":
            payment[:] = p.tricks0 - before.tricks0 - p.tricks1 + before.tricks1
        tricks = _by_seat(p.tricks0, p.tricks1, np.int64)
        round_done = rules.round_over(p.tricks0, p.tricks1) & (playing != 0)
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
        return observation.states(self.observe(0), self._position, self._beneath)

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
            raise InputError("the snapshot was taken with another episode kind or target")
        self._streams.supplied = arrays["supplied"] = np.empty_like(snapshot["supplied"], np.int8)
        for name, array in arrays.items():
            array[...] = snapshot[name]
        self._set_score(self._games, self._score)
        self._started = True
        return self._still()

    def _arrays(self) -> dict[str, np.ndarray]:
        return {
            "version": np.array([SNAPSHOT_VERSION]),
            "goal": np.array([self._episode.points_needed(0)]),
            **self._position._asdict(),
            **vars(self._streams),
            "beneath": self._beneath,
            "times": self._encoder.times,
            "score": self._score,
            "live": self._live,
        }

    def _require_started(self) -> None:
        if not self._started:
            raise RuntimeError("reset() every game first")

    def _where(self, where: ArrayLike) -> np.ndarray:
        return inputs.per_game("where", where, self.num_games, kinds="b")

    def _play(self, cards: np.ndarray, playing: np.ndarray) -> rules.Position:
        """Play `cards` (N,) in the games where `playing` (N,) is 1, and note the times."""
        before = self._position
        starts = self._games * CARDS
        beneath = self._beneath.take(starts + cards).astype(np.int64)
        after = rules.play(before, cards, beneath)
        time = observation.time_of(after.count).astype(np.float32)
        if playing.all():
            self._encoder.mark_played(slice(None), cards, time)
        else:
            games = np.flatnonzero(playing)
            self._encoder.mark_played(games, cards[games], time[games])
            after = rules.Position(
                *(np.where(playing, new, old) for new, old in zip(after, before, strict=True))
            )
        turning = np.flatnonzero(after.playable & ~before.playable != 0)
        beneath_lead = self._beneath.take((starts + before.last)[turning]).astype(np.int64)
        self._encoder.mark_turned(turning, beneath_lead, time[turning])
        self._encoder.mark_turned(turning, beneath[turning], time[turning])
        self._position = after
        return after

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
        opening, self._beneath[games] = dealing.lay_out(decks, dealers)
        for field, values in zip(self._position, opening, strict=True):
            field[games] = values
        self._encoder.times[games] = 0

    def _observe(self, seat: np.ndarray) -> np.ndarray:
        p, is_match = self._position, self._episode.is_match
        points: tuple[Any, Any] = 0, 0
        if is_match:
            own = 2 * self._games + seat
            points = self._points.take(own), self._points.take(own ^ 1)
        return self._encoder.encode(
            observation.flags(p, seat, self._live), observation.gauges(p, seat, is_match, *points)
        )

    def _still(self) -> BatchStep:
        """A step in which no card was played."""
        n, p = self.num_games, self._position
        tricks = _by_seat(p.tricks0, p.tricks1, np.int64)
        nothing = np.zeros(n, np.float32), np.zeros(n, bool), np.zeros(n, bool)
        return self._report(*nothing, tricks, self._score.copy())

    def _report(
        self,
        payment: np.ndarray,
        done: np.ndarray,
        round_done: np.ndarray,
        tricks: np.ndarray,
        score: np.ndarray,
    ) -> BatchStep:
        self._legal = rules.legal_cards(self._position) * self._live
        return BatchStep(
            action_mask=card_masks(self._legal),
            player=self._position.mover.copy(),
            reward=_by_seat(payment, 0 - payment, np.float32),
            done=done,
            round_done=round_done,
            tricks=tricks,
            score=score,
            observation=self._observe(self._position.mover),
        )
