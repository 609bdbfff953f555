"""Games between two agents as transitions in an HDF5 file, for offline RL and imitation."""

import math
import os
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, BinaryIO

import h5py
import numpy as np

from turnover_agents.core.files import atomic_file
from turnover_agents.core.identity import shipped_network, warn_of_other_game
from turnover_agents.core.interrupts import signals_held
from turnover_agents.evaluation import arena
from turnover_env import OBSERVATION_VERSION, BatchEnv
from turnover_env.engine.dealing import MAX_SEED, derive_seed, spread_seed
from turnover_env.errors import InputError, count, integer
from turnover_env.options import GameOptions
from turnover_env.text_files import user_path

FORMAT_VERSION = 1
MAX_GAMES = 100_000_000
_BATCH = {"round": 256, "match": 32}  # games in memory at once: about 12,000 transitions
_CHUNK = 256  # rows that are compressed together
_DECISION = "observations", "action_masks", "actions"


def write_transitions(
    path: Path,
    agents: Sequence[str],
    *,
    games: int,
    episode: GameOptions,
    seed: int,
    progress: Callable[[int], object],
) -> int:
    """Write a new HDF5 file with `agents` in seats 0 and 1. Returns the number of transitions."""
    games = count("games", games, 1, MAX_GAMES)
    stream = derive_seed("data", integer("seed", seed, 0, MAX_SEED))
    choosers = [
        arena.strict_chooser(name, arena.agent_seed(stream, seat))
        for seat, name in enumerate(agents)
    ]
    warn_of_other_game(agents, episode.size)
    attributes = {
        "format": "turnover-bridge transitions",
        "format_version": FORMAT_VERSION,
        "observation_version": OBSERVATION_VERSION,
        "agents": [os.fspath(name) for name in agents],
        "networks": [shipped_network(name) or "" for name in agents],
        "games": games,
        "seed": np.uint64(seed),
        **_options(episode),
    }
    transitions = 0
    with atomic_file(path) as raw, _hdf5_appender(raw, attributes) as append:
        for played, batch in _batches(choosers, games, episode, stream):
            append(batch)
            transitions += len(batch["actions"])
            progress(played)
    return transitions


@contextmanager
def _hdf5_appender(
    raw: BinaryIO, attributes: Mapping[str, Any]
) -> Iterator[Callable[[Mapping[str, np.ndarray]], None]]:
    """Yield a function that appends rows to the datasets of a new HDF5 file.

    h5py ignores exceptions raised in its destructors. So signals are delayed during its calls, and
    its chunk cache, which a destructor would write, is turned off. It writes through a Python file
    object, so that a full disk raises an ordinary OSError.
    """

    def append(batch: Mapping[str, np.ndarray]) -> None:
        with signals_held():
            for name, rows in batch.items():
                _append(file, name, rows)

    file = None
    try:
        with signals_held():
            file = h5py.File(raw, "w", rdcc_nbytes=0)
            file.attrs.update(attributes)
        yield append
    finally:
        with signals_held():
            if file is not None:
                file.close()


def _options(episode: GameOptions) -> dict[str, Any]:
    return {name: value for name, value in asdict(episode).items() if name != "illegal"}


def _append(file: h5py.File, name: str, rows: np.ndarray) -> None:
    if name not in file:
        row = rows.shape[1:]
        layout = {"maxshape": (None, *row), "chunks": (_CHUNK, *row)}
        file.create_dataset(
            name, (0, *row), rows.dtype, compression="gzip", compression_opts=1, **layout
        )
    column = file[name]
    column.resize(len(column) + len(rows), axis=0)
    column[-len(rows) :] = rows


def _batches(
    choosers: list[arena.CardChooser], games: int, episode: GameOptions, stream: int
) -> Iterator[tuple[int, dict[str, np.ndarray]]]:
    start = 0
    for played in arena.batch_sizes(games, _BATCH[episode.episode]):
        env = BatchEnv(played, autoreset=False, **_options(episode))
        batch = _play(env, spread_seed(stream, start, start + played), choosers)
        batch["games"] += start
        start += played
        yield played, batch


def _play(
    env: BatchEnv, seeds: np.ndarray, choosers: list[arena.CardChooser]
) -> dict[str, np.ndarray]:
    """Play one episode per seed. Returns the transitions, sorted by game, then seat, then time."""
    step, moves = env.reset(seed=seeds), []
    earned = np.zeros((len(seeds), 2))  # cumulative reward, by seat
    while (live := step.action_mask.max(axis=1) > 0).any():
        cards, game = arena.choose_cards(step, live, choosers), np.flatnonzero(live)
        seat, seen, masks = step.player[game], step.observation[game], step.action_mask[game]
        moves.append((game, seat, seen, masks, cards[game], earned[game, seat]))
        step = env.step(cards)
        earned += step.reward
    columns = [np.concatenate(column) for column in zip(*moves, strict=True)]
    order = np.lexsort((columns[1], columns[0]))
    game, seat, seen, masks, cards, before = (column[order] for column in columns)
    last = np.diff(2 * game + seat, append=-1) != 0

    def next_rows(rows: np.ndarray, terminal_value: Any) -> np.ndarray:
        result = np.roll(rows, -1, axis=0)
        result[last] = terminal_value
        return result

    final_observations = np.stack([env.observe(0), env.observe(1)], axis=1)[game[last], seat[last]]
    return {
        "observations": seen,
        "action_masks": masks,
        "actions": cards,
        "rewards": (next_rows(before, earned[game[last], seat[last]]) - before).astype(np.float32),
        "next_observations": next_rows(seen, final_observations),
        "next_action_masks": next_rows(masks, 0),
        "terminals": last,
        "timeouts": np.zeros_like(last),
        "games": game,
        "seats": seat.astype(np.int8),
    }


class TransitionFile:
    """Draws random transitions from a file of any size that `write_transitions` wrote.

    Raises an InputError unless the file holds games with the size, episode and reward of `game`.
    """

    def __init__(self, path: str, game: GameOptions) -> None:
        self._path = user_path(path).absolute()
        with self._open() as file:
            about, self._rows = dict(file.attrs), len(file["actions"])
        wanted: dict[str, Any] = {
            "format_version": FORMAT_VERSION,
            "observation_version": OBSERVATION_VERSION,
        }
        wanted |= {"episode": game.episode, "reward": game.reward, **asdict(game.size)}
        wanted |= {"stake": game.stake} if game.reward == "stake" else {}
        for name, value in wanted.items():
            if about.get(name) != value:
                raise InputError(
                    f"{path} has {name} = {about.get(name)}, and the run needs {value}"
                )
        # The attributes name the agents, the seed and the number of games, so they identify it.
        terms = [(name, np.asarray(value).tolist()) for name, value in sorted(about.items())]
        self.checksum = zlib.crc32(repr((terms, self._rows)).encode())

    def sample(
        self, rows: int, rng: np.random.Generator, seat: int | None, gamma: float
    ) -> dict[str, np.ndarray]:
        """`rows` decisions of `seat`, or of both seats, in runs of up to 256 consecutive rows.

        Returns:
            `observations`, `action_masks` and `actions` as in the file, and `returns` (rows,): the
            rewards from each decision to the end of its episode, discounted by `gamma`.
        """
        parts, found = [], 0
        with self._open() as file:
            columns = dict(file)
            while found < rows:
                start = _CHUNK * int(rng.integers(math.ceil(self._rows / _CHUNK)))
                chunk = slice(start, start + _CHUNK)
                part = {name: columns[name][chunk] for name in _DECISION}
                part["returns"] = _returns(columns, chunk, gamma)
                kept = slice(None) if seat is None else columns["seats"][chunk] == seat
                parts.append({name: column[kept] for name, column in part.items()})
                found += len(parts[-1]["actions"])
        return {name: np.concatenate([part[name] for part in parts])[:rows] for name in parts[0]}

    @contextmanager
    def _open(self) -> Iterator[h5py.File]:
        try:
            with h5py.File(self._path, "r") as file:
                yield file
        except FileNotFoundError:
            raise InputError(f"no data file at {self._path}") from None
        except (OSError, KeyError) as error:
            raise InputError(
                f"{self._path} is damaged, or is not a file from `turnover data` ({error})"
            ) from None


def _returns(columns: Mapping[str, h5py.Dataset], chunk: slice, gamma: float) -> np.ndarray:
    """The discounted return, float32, of each row in `chunk`."""
    terminals, stop = columns["terminals"], chunk.stop
    while stop < len(terminals) and not terminals[stop - 1 : stop + _CHUNK - 1].any():
        stop += _CHUNK
    rows = slice(chunk.start, stop + _CHUNK)  # reaches the end of the chunk's last episode
    total, returns = 0.0, []
    steps = zip(columns["rewards"][rows].tolist(), terminals[rows].tolist(), strict=True)
    for reward, is_last in reversed(list(steps)):
        total = reward + (0 if is_last else gamma * total)
        returns.append(total)
    return np.array(returns[::-1][:_CHUNK], np.float32)
