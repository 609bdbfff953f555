"""Starts the episodes and rounds of `Games`, and saves and restores them.

`rows` (K,) are the indices of the games to change.
"""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from turnover_env import rules
from turnover_env.engine import dealing, inputs
from turnover_env.engine.games import PER_GAME, Games
from turnover_env.errors import InputError, count
from turnover_env.options import LIMITS, GameOptions

MAX_GAMES = 1 << 20
SNAPSHOT_VERSION = 1
_HANDS = rules.Position._fields.index("hands")
_TOPS = rules.Position._fields.index("tops")

Seeds: TypeAlias = ArrayLike | Sequence[int | None] | None


def new_games(num_games: int, options: GameOptions, *, compiled: bool | None) -> Games:
    """Games that are yet to be reset, with seeds from the operating system."""
    n = count("num_games", num_games, 1, MAX_GAMES)
    games = Games.empty(n, options.setup, compiled=compiled)
    games.target[:] = options.for_step.target
    seed_decks(games, np.arange(n), dealing.spread_seed(dealing.random_seed(), 0, n))
    return games


def require_started(games: Games) -> None:
    """Raise RuntimeError unless the games have been dealt, which happens to all of them at once."""
    if not (games.fields[_HANDS, 0] or games.fields[_TOPS, 0]):
        raise RuntimeError("reset() every game first")


def seed_decks(games: Games, rows: np.ndarray, seeds: np.ndarray) -> None:
    """Restart the random streams of decks from `seeds`, uint64 (K,)."""
    games.keys[rows] = dealing.stream_keys(seeds)
    games.counts[rows] = 0


def replace_decks(games: Games, seeds: np.ndarray) -> None:
    """Restart every stream from `seeds`, uint64 (N,), and forget the supplied decks."""
    seed_decks(games, np.arange(len(games)), seeds)
    games.supplied = games.supplied[:, :0].copy()
    games.waiting[:] = 0


def supply_decks(games: Games, rows: np.ndarray, decks: np.ndarray) -> None:
    """Make `decks` (K, R, C) the next decks, in place of any supplied earlier."""
    rounds = decks.shape[1]
    missing = rounds - games.supplied.shape[1]
    if missing > 0:
        games.supplied = np.pad(games.supplied, ((0, 0), (0, missing), (0, 0)))
    games.supplied[rows, :rounds] = decks[:, ::-1]
    games.waiting[rows] = rounds


def next_decks(games: Games, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The next decks (K, C), and random dealers (K,) for those that start an episode."""
    counts = games.counts[rows]
    decks, dealers = dealing.draw(games.keys[rows], counts, games.setup)
    games.counts[rows] = counts + 1
    if games.supplied.size:
        has_one = games.waiting[rows] > 0
        served = rows[has_one]
        games.waiting[served] -= 1
        decks[has_one] = games.supplied[served, games.waiting[served]]
    return decks, dealers


def reset(
    games: Games,
    options: GameOptions,
    seed: Seeds,
    start_options: Mapping[str, Any] | None,
    where: ArrayLike | None,
) -> None:
    """Start new episodes, as `BatchEnv.reset` describes."""
    n = len(games)
    chosen = np.ones(n, bool) if where is None else inputs.per_game("where", where, n, "b")
    if not chosen.all():
        require_started(games)
    start = inputs.start(start_options, chosen, options)
    rows = np.flatnonzero(chosen)
    if seed is not None:
        seeds, given = inputs.game_seeds(seed, n)
        reseeded = chosen & given
        seed_decks(games, np.flatnonzero(reseeded), seeds[reseeded])
    supply_decks(games, rows, start.decks)
    games.score[rows] = start.scores
    decks, dealers = next_decks(games, rows)
    games.deal(rows, decks, dealers if start.dealer is None else start.dealer)
    games.live[rows] = 1


def deal_again(games: Games, rows: np.ndarray, done: np.ndarray, *, autoreset: bool) -> None:
    """Deal the next round in games whose rounds have ended.

    `done`, bool (K,), marks those whose episodes have ended too. They start a new episode with
    `autoreset`, and otherwise stay finished.
    """
    finished = rows[done]
    if autoreset:
        games.score[finished] = 0
        games.waiting[finished] = 0
    else:
        games.live[finished] = 0
        rows, done = rows[~done], done[~done]
    decks, first_dealers = next_decks(games, rows)
    dealers = np.where(done, first_dealers, 1 - games.position.dealer[rows])
    games.deal(rows, decks, dealers)


def snapshot(games: Games, options: GameOptions) -> dict[str, np.ndarray]:
    """A copy of every array, by name."""
    require_started(games)
    return {name: array.copy() for name, array in _named_arrays(games, options).items()}


def restore(
    games: Games, options: GameOptions, saved: Mapping[str, np.ndarray], *, autoreset: bool
) -> None:
    """Load a snapshot. Raises InputError, and changes nothing, if it does not fit.

    With `autoreset`, its finished games start their next episodes, as they would have done.
    """
    _check_snapshot(saved, _named_arrays(games, options))
    games.supplied = np.empty_like(saved["supplied"], np.int8)
    for name, array in _named_arrays(games, options).items():
        array[...] = saved[name]
    if autoreset and not games.live.all():
        reset(games, options, seed=None, start_options=None, where=games.live == 0)


def _check_snapshot(saved: Mapping[str, np.ndarray], arrays: Mapping[str, np.ndarray]) -> None:
    """Raise InputError unless `saved` fits an env whose own snapshot has these `arrays`."""
    if not np.array_equal(saved.get("version", ()), [SNAPSHOT_VERSION]):
        raise InputError(f"this is not a BatchEnv snapshot of version {SNAPSHOT_VERSION}")
    for name, array in arrays.items():
        if name not in saved:
            raise InputError(f"the snapshot lacks {name!r}")
        if name == "goal":
            continue  # it is compared below, with a more helpful message
        shape = np.shape(saved[name])
        # The middle axis of `supplied` counts the supplied decks, and may have any length.
        axes = slice(None, None, 2) if name == "supplied" else slice(None)
        if shape[axes] != array.shape[axes]:
            raise InputError(f"the snapshot's {name!r} has shape {shape}, not {array.shape}")
    if not np.array_equal(saved["goal"], arrays["goal"]):
        raise InputError(
            "the snapshot was taken with another episode kind, target, size of game or rules"
        )


def _named_arrays(games: Games, options: GameOptions) -> dict[str, np.ndarray]:
    """The arrays of a snapshot, not copied. `goal` has the options that they depend on."""
    setup = options.setup
    goal = [options.for_step.target, *(getattr(setup, name) for name in LIMITS)]
    if setup.variant:  # the format has no entry for the standard rules
        goal.append(setup.variant)
    return {
        "version": np.array([SNAPSHOT_VERSION]),
        "goal": np.array(goal),
        **games.position._asdict(),
        **{name: getattr(games, name) for name in PER_GAME if name != "target"},
    }
