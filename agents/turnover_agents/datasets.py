"""Games between two agents as transitions in an HDF5 file, for offline RL and imitation."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import h5py
import numpy as np

from turnover_agents.core.agent_record import AgentRecord, describe
from turnover_agents.core.files import atomic_file
from turnover_agents.core.interrupts import signals_held
from turnover_agents.core.seat import Seat
from turnover_agents.evaluation.pairing import agent_seed, choose_cards, cut_into_pieces
from turnover_agents.loading import take_seat
from turnover_agents.parallel.pieces import can_travel, deals_in_a_piece
from turnover_agents.parallel.workers import Jobs, Report, workers_for
from turnover_env import OBSERVATION_VERSION, BatchEnv
from turnover_env.engine.dealing import MAX_SEED, derive_seed, spread_seed
from turnover_env.errors import count, integer
from turnover_env.options import GameOptions

FORMAT_VERSION = 1
MAX_GAMES = 100_000_000
_BATCH = {"round": 256, "match": 32}  # games in memory at once: about 12,000 transitions
CHUNK = 256  # rows that are compressed together


def write_transitions(
    path: Path,
    agents: Sequence[str],
    *,
    games: int,
    options: GameOptions,
    seed: int,
    progress: Callable[[int], object],
    jobs: Jobs = 1,
) -> int:
    """Write a new HDF5 file with `agents` in seats 0 and 1. Returns the number of transitions."""
    games = count("games", games, 1, MAX_GAMES)
    stream = derive_seed("data", integer("seed", seed, 0, MAX_SEED))
    records = [describe(name, options.size) for name in agents]
    choosers = _seats(records, options, stream, 0)
    size = _BATCH[options.episode]
    travels = all(map(can_travel, records, (seat.agent for seat in choosers)))
    if travels:
        size = min(size, 2 * deals_in_a_piece(records, options))
    pieces = cut_into_pieces([games], size)[0]
    attributes = {
        "format": "turnover-bridge transitions",
        "format_version": FORMAT_VERSION,
        "observation_version": OBSERVATION_VERSION,
        "agents": [record.name for record in records],
        "networks": [record.shipped_networks or "" for record in records],
        "checksums": [record.short_checksum for record in records],
        "games": games,
        "seed": np.uint64(seed),
        **_stored_options(options),
    }
    transitions = 0
    with ExitStack() as stack:
        workers = stack.enter_context(workers_for(jobs))
        raw = stack.enter_context(atomic_file(path))
        append = stack.enter_context(_hdf5_appender(raw, attributes))
        if travels:
            batches = workers.map(partial(_play_piece, records, options, stream), pieces, progress)
        else:
            batches = (_transitions(choosers, options, stream, each, progress) for each in pieces)
        for batch in stack.enter_context(closing(batches)):
            append(batch)
            transitions += len(batch["actions"])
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


def _stored_options(options: GameOptions) -> dict[str, Any]:
    return {name: value for name, value in asdict(options).items() if name != "illegal"}


def _append(file: h5py.File, name: str, rows: np.ndarray) -> None:
    if name not in file:
        row = rows.shape[1:]
        layout = {"maxshape": (None, *row), "chunks": (CHUNK, *row)}
        file.create_dataset(
            name, (0, *row), rows.dtype, compression="gzip", compression_opts=1, **layout
        )
    column = file[name]
    column.resize(len(column) + len(rows), axis=0)
    column[-len(rows) :] = rows


def _seats(
    records: Sequence[AgentRecord], options: GameOptions, stream: int, first_game: int
) -> list[Seat]:
    piece = [first_game] if first_game else []
    return [
        take_seat(record, options, agent_seed(stream, seat, *piece))
        for seat, record in enumerate(records)
    ]


def _play_piece(
    records: Sequence[AgentRecord], options: GameOptions, stream: int, games: range, report: Report
) -> dict[str, np.ndarray]:
    return _transitions(
        _seats(records, options, stream, games.start), options, stream, games, report
    )


def _transitions(
    choosers: list[Seat], options: GameOptions, stream: int, games: range, report: Report
) -> dict[str, np.ndarray]:
    """The rows of the games with these numbers."""
    env = BatchEnv(len(games), autoreset=False, **_stored_options(options))
    for seat in choosers:
        seat.start(np.arange(len(games)), options)
    batch = _play(env, spread_seed(stream, games.start, games.stop), choosers, report)
    batch["games"] += games.start
    return batch


def _play(
    env: BatchEnv, seeds: np.ndarray, choosers: list[Seat], report: Report
) -> dict[str, np.ndarray]:
    """Play one episode per seed. Returns the transitions, sorted by game, then seat, then time."""
    step, moves, slots = env.reset(seed=seeds), [], np.arange(len(seeds))
    earned = np.zeros((len(seeds), 2))  # cumulative reward, by seat
    while (live := step.action_mask.max(axis=1) > 0).any():
        cards, game = choose_cards(step, live, slots, choosers), np.flatnonzero(live)
        seat, seen, masks = step.player[game], step.observation[game], step.action_mask[game]
        moves.append((game, seat, seen, masks, cards[game], earned[game, seat]))
        step = env.step(cards)
        earned += step.reward
        report(int(step.done.sum()))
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
