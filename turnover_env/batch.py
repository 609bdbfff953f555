"""Many games at once, in numpy arrays."""

import weakref
from collections import deque
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Generic, NoReturn

import numpy as np
from numpy.typing import ArrayLike
from typing_extensions import TypeVar

from turnover_env import observation, rules, step
from turnover_env.cards import CARDS
from turnover_env.engine import episodes, inputs
from turnover_env.engine.episodes import Seeds
from turnover_env.engine.games import Games
from turnover_env.errors import InputError
from turnover_env.options import GameOptions, shows_game_options
from turnover_env.positions import Positions, positions_of

Array = TypeVar("Array", default=np.ndarray)  # a tensor, for a TorchBatchEnv

# Above this size, malloc returns freed memory to the system, and each new array costs page faults.
_POOLED_BYTES = 16 << 20


@dataclass(frozen=True, kw_only=True)
class BatchStep(Generic[Array]):
    """The result of `reset` and `step` for N games. The caller may keep or change the arrays.

    Attributes:
        observation: float32 (N, D): what the next mover sees.
        action_mask: int8 (N, 52): the next mover's legal cards.
        player: int64 (N,): the next mover's seat.
        reward: float32 (N, 2): each seat's reward for the card just played.
        done: bool (N,): that card ended an episode.
        round_done: bool (N,): that card ended a round.
        tricks: int64 (N, 2): each seat's tricks, after that card and before any new deal.
        score: int64 (N, 2): each seat's score, at the same moment.
    """

    observation: Array
    action_mask: Array
    player: Array
    reward: Array
    done: Array
    round_done: Array
    tricks: Array
    score: Array


def _by_seat(seat0: np.ndarray, seat1: np.ndarray, dtype: type) -> np.ndarray:
    """The two seats' values (N,) as the columns of one array (N, 2)."""
    pair: np.ndarray = np.empty((len(seat0), 2), dtype)
    pair[:, 0], pair[:, 1] = seat0, seat1
    return pair


class BatchEnv:
    """N independent games in numpy, with the options, observations and rewards of `env()`.

    D is `OBSERVATION_SIZE`, and S is `STATE_SIZE`. Every method but `reset` and `restore` raises
    RuntimeError until one of those two has been called.

    Args:
        num_games: N, from 1 to 2**20.
        autoreset: If True, a finished game starts a new episode within the same step. If False, it
            stays finished, with a mask of zeros, until it is reset.
        compiled: Whether to step with numba, which gives the same results. By default, it takes
            over after 1,000 steps in this process, or at once for at least 4,096 games.
        **options: The fields of `turnover_env.GameOptions`.

    Raises:
        ValueError: An argument is outside its limits.
    """

    @shows_game_options
    def __init__(
        self,
        num_games: int,
        *,
        autoreset: bool = True,
        compiled: bool | None = None,
        **options: Any,
    ) -> None:
        self.options = GameOptions(**options)
        self._games = episodes.new_games(num_games, self.options, compiled=compiled)
        self.num_games = len(self._games)
        self._autoreset = autoreset
        self._legal = np.zeros(self.num_games, np.int64)  # each mover's legal cards, as a set
        self._observations = _BufferPool(self.num_games, observation.OBSERVATION_SIZE)

    def reset(
        self,
        seed: Seeds = None,
        options: Mapping[str, Any] | None = None,
        *,
        where: ArrayLike | None = None,
    ) -> BatchStep:
        """Start new episodes.

        Args:
            seed: One integer in 0..2**64 - 1, or one for each game. Where it is None, the game's
                current sequence of decks continues.
            options: May hold `dealer` (N,), `decks` (N, R, C) for the first R rounds of a game of C
                cards, and the starting `scores` (N, 2). Without the first axis, a value applies to
                every game. They apply to this episode only.
            where: bool (N,): the games to reset. By default, all.

        Returns:
            The state of all N games, with no rewards.

        Raises:
            ValueError: An argument has a wrong shape, type or value.
            RuntimeError: The first reset leaves out some games.
        """
        episodes.reset(self._games, self.options, seed, options, where)
        return self.current()

    def step(self, actions: ArrayLike, *, where: ArrayLike | None = None) -> BatchStep:
        """Play one card in each game.

        Args:
            actions: Integers (N,): a card for each mover. Finished games ignore theirs.
            where: bool (N,): the games that play. By default, all.

        Returns:
            The rewards for these cards, and what the next movers see.

        Raises:
            ValueError: An argument has a wrong shape or type, an action is no card, or a card is
                illegal and `illegal` is "raise". No game is changed then.
        """
        episodes.require_started(self._games)
        cards, playing, offenders = self._checked_cards(actions, where)
        games = self._games
        options = self.options.for_step
        reward, round_done, done = games.step(cards, playing, options)
        if offenders.size:
            before = rules.Position(*games.fields[:, offenders])
            score0, score1 = games.score[offenders].T
            reward[offenders] = step.forfeit(before, score0, score1, options)
            done[offenders] = 1
        p = games.position
        tricks = _by_seat(p.tricks0, p.tricks1, np.int64)
        score = games.score.copy()
        round_done = round_done != 0
        done = done != 0
        ended = np.flatnonzero(round_done | done)
        if ended.size:
            episodes.deal_again(games, ended, done[ended], autoreset=self._autoreset)
        return self._make_step(reward * self.options.reward_unit, done, round_done, tricks, score)

    def current(self) -> BatchStep:
        """The current state of the games, as a step with no rewards."""
        episodes.require_started(self._games)
        p = self._games.position
        return self._make_step(
            payment=np.zeros(self.num_games, np.float32),
            done=np.zeros(self.num_games, bool),
            round_done=np.zeros(self.num_games, bool),
            tricks=_by_seat(p.tricks0, p.tricks1, np.int64),
            score=self._games.score.copy(),
        )

    def observe(self, seat: ArrayLike) -> np.ndarray:
        """What a seat sees in each game, float32 (N, D).

        Args:
            seat: 0 or 1, or an array (N,) of them.

        Raises:
            ValueError: `seat` has another value or shape.
        """
        episodes.require_started(self._games)
        return self._games.observe(inputs.seats(seat, self.num_games), self._observations.empty())

    def state(self) -> np.ndarray:
        """The full state of each game, with the hidden cards, as float32 (N, S)."""
        games = self._games
        return observation.states(self.observe(0), games.position, games.beneath, games.setup.deck)

    def hidden_cards(self) -> np.ndarray:
        """The cards that each mover cannot see, for a critic.

        Returns:
            int8 (N, 3, 52): masks of the opponent's hand, the mover's face-down cards and the
                opponent's face-down cards.
        """
        episodes.require_started(self._games)
        return self._games.hidden_cards()

    def positions(self) -> Positions:
        """The games' positions without their history, in which many cards can be tried quickly.

        A forfeited round is over, and the offender has lost its remaining tricks.
        """
        episodes.require_started(self._games)
        positions = positions_of(self._games)
        has_forfeited = (self._games.live == 0) & ~positions.is_over
        return _forfeited(positions, has_forfeited) if has_forfeited.any() else positions

    def branch(self, games: ArrayLike, *, autoreset: bool = False) -> "BatchEnv":
        """A new env with copies of some games. Each goes on to the same deals as its original.

        So a copy knows all the hidden cards, until `redraw` is called.

        Args:
            games: Integers (K,): the indices of the games to copy, which may repeat.
            autoreset: As for a new env. With it, the copy of a finished game is dealt again.

        Raises:
            ValueError: `games` is empty, or has anything but the indices of games.
        """
        episodes.require_started(self._games)
        rows = inputs.array("games", games)
        if rows.ndim != 1 or ((rows < 0) | (rows >= self.num_games)).any():
            raise InputError(f"games must be a list of indices in 0..{self.num_games - 1}")
        options = asdict(self.options)
        copy = BatchEnv(len(rows), autoreset=autoreset, compiled=self._games.compiled, **options)
        copy.restore(episodes.snapshot(self._games.take(rows), self.options))
        return copy

    def redraw(self, seed: int | None = None, *, hands: bool = False) -> BatchStep:
        """Draw each game's face-down cards and later decks again, even decks that were supplied.

        This changes nothing that a player has seen.

        Args:
            seed: Fixes the shuffles.
            hands: Also deal the waiting player's hand again, uniformly among those that fit what
                the mover has seen.

        Returns:
            The games, as from `current()`.
        """
        from turnover_env.engine.sampling import redraw  # loads numba

        episodes.require_started(self._games)
        seed = None if seed is None else inputs.checked_seed(seed)
        rng = np.random.default_rng(seed)
        redraw(self._games, rng, hands=hands)
        seeds = rng.integers(2**64, size=self.num_games, dtype=np.uint64)
        episodes.replace_decks(self._games, seeds)
        return self.current()

    def snapshot(self) -> dict[str, np.ndarray]:
        """A copy of the games and their random state, as a dict of arrays for `restore`."""
        return episodes.snapshot(self._games, self.options)

    def restore(self, snapshot: Mapping[str, np.ndarray]) -> BatchStep:
        """Return to a saved state.

        Args:
            snapshot: From `snapshot()` of an env with the same number of games and options.

        Returns:
            The restored games, as from `current()`.

        Raises:
            ValueError: The snapshot is incomplete, or does not fit this env.
        """
        episodes.restore(self._games, self.options, snapshot, autoreset=self._autoreset)
        return self.current()

    def _checked_cards(
        self, actions: ArrayLike, where: ArrayLike | None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Check the arguments of `step`.

        Returns:
            The cards, int64 (N,), which are 0 in the games that do not move; 1 where a legal card
            is played, int64 (N,); and the indices (K,) of the games that forfeit.
        """
        given = inputs.per_game("actions", actions, self.num_games)
        moving = self._games.live
        if where is not None:
            moving = moving * inputs.per_game("where", where, self.num_games, "b")
        cards = given.astype(np.int64) * moving
        # As unsigned numbers, negative actions are too large, so one comparison finds both faults.
        unsigned = cards.view(np.uint64)
        if unsigned.max() >= CARDS:
            self._refuse(int(np.argmax(unsigned >= CARDS)), given)
        playing = (self._legal >> cards) & moving
        offenders = np.flatnonzero(playing != moving)
        if offenders.size and self.options.illegal == "raise":
            self._refuse(int(offenders[0]), cards)
        return cards, playing, offenders

    def _refuse(self, game: int, cards: np.ndarray) -> NoReturn:
        """Raise the error for the card that `cards` (N,) has for `game`."""
        fields = self._games.fields[:, game].tolist()
        inputs.refuse_card(game, fields, int(cards[game]), self.options.setup.variant)

    def _make_step(
        self,
        payment: np.ndarray,
        done: np.ndarray,
        round_done: np.ndarray,
        tricks: np.ndarray,
        score: np.ndarray,
    ) -> BatchStep:
        """The step that pays `payment` (N,) to seat 0 and shows the games as they stand."""
        self._legal, masks = self._games.legal()
        mover = self._games.position.mover.copy()
        return BatchStep(
            observation=self._games.observe(mover, self._observations.empty()),
            action_mask=masks,
            player=mover,
            reward=_by_seat(payment, 0 - payment, np.float32),
            done=done,
            round_done=round_done,
            tricks=tricks,
            score=score,
        )


def _forfeited(positions: Positions, has_forfeited: np.ndarray) -> Positions:
    """`positions`, in which each mover that `has_forfeited` (N,) has lost the remaining tricks."""
    p = rules.Position(*positions.fields.copy())
    for seat, own, other in (0, p.tricks0, p.tricks1), (1, p.tricks1, p.tricks0):
        rows = has_forfeited & (p.mover == seat)
        other[rows] = step.tricks_after_forfeit(own[rows], positions.setup.tricks)
    p.count[has_forfeited] = 2 * (p.tricks0 + p.tricks1)[has_forfeited]
    return Positions(np.stack(p), positions.setup)


def env_from_games(games: Games, score: np.ndarray, seed: int, **options: Any) -> BatchEnv:
    """An env that continues `games` from `score` (N, 2), and deals later rounds from `seed`."""
    env = BatchEnv(len(games), **options)
    env.reset(seed=seed)
    own = env._games
    own.fields[:] = games.fields
    own.beneath[:] = games.beneath
    own.times[:] = games.times
    own.score[:] = score
    env._legal = own.legal()[0]
    return env


class _BufferPool:
    """Allocates float32 arrays of one shape, in the memory of earlier ones that were freed."""

    def __init__(self, rows: int, columns: int) -> None:
        self._shape = rows, columns
        self._spare: deque[np.ndarray] = deque(maxlen=2)

    def __reduce__(self) -> tuple[type, tuple[int, int]]:
        return _BufferPool, self._shape  # a copy starts with no spare memory

    def empty(self) -> np.ndarray:
        """An uninitialized array, whose memory returns to the pool once nothing refers to it."""
        block = self._spare.pop() if self._spare else np.empty(self._shape, np.float32)
        if block.nbytes < _POOLED_BYTES:
            return block
        # `owner` is the base of every view of the result, so it is freed after all of them.
        owner = np.frombuffer(block.data, np.float32)
        weakref.finalize(owner, self._spare.append, block)
        return owner.reshape(self._shape)
