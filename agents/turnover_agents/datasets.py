"""Games between two agents as transitions in an HDF5 file, for offline RL and imitation."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import h5py
import numpy as np

from turnover_agents.core.agent_record import AgentRecord, describe_agent
from turnover_agents.core.files import atomic_file
from turnover_agents.core.interrupts import signals_held
from turnover_agents.core.seat import Seat
from turnover_agents.evaluation.pairing import agent_seed, choose_cards, cut_into_pieces
from turnover_agents.loading import take_seat
from turnover_agents.parallel.pieces import can_run_in_worker, deals_in_a_piece
from turnover_agents.parallel.workers import Jobs, Report, workers_for
from turnover_env import OBSERVATION_VERSION, BatchEnv
from turnover_env.engine.dealing import MAX_SEED, derive_seed, spread_seed
from turnover_env.errors import count, integer
from turnover_env.options import GameOptions

FORMAT_VERSION = 1
MAX_GAMES = 100_000_000
CHUNK = 256  # rows that are compressed together
# The most games in one piece of work. This keeps about 12,000 transitions in memory at once.
_MAX_GAMES_IN_A_PIECE = {"round": 256, "match": 32}

Rows = dict[str, np.ndarray]  # Arrays by column name, with the transitions as their first axis.


class _Decisions(NamedTuple):
    """K cards that were played, and what their players saw."""

    game: np.ndarray  # (K,)
    seat: np.ndarray  # (K,)
    observation: np.ndarray  # (K, D)
    action_mask: np.ndarray  # (K, 52)
    card: np.ndarray  # (K,)
    earned: np.ndarray  # (K,): the sum of the player's rewards in the episode, before this card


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
    records = [describe_agent(name, options.setup) for name in agents]
    seats = _take_seats(records, options, stream, first_game=0)
    can_use_workers = all(
        can_run_in_worker(record, seat.agent) for record, seat in zip(records, seats, strict=True)
    )
    piece_size = _MAX_GAMES_IN_A_PIECE[options.episode]
    if can_use_workers:
        # An evaluation plays each deal twice, so this is as many games as one of its pieces.
        piece_size = min(piece_size, 2 * deals_in_a_piece(records, options))
    pieces = cut_into_pieces([games], piece_size)[0]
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
        if can_use_workers:
            batches = workers.map(partial(_play_piece, records, options, stream), pieces, progress)
        else:
            batches = (_play_games(seats, options, stream, piece, progress) for piece in pieces)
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
                _append_to_column(file, name, rows)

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
    """The options that define the game, which are all but the handling of illegal cards."""
    return {name: value for name, value in asdict(options).items() if name != "illegal"}


def _append_to_column(file: h5py.File, name: str, rows: np.ndarray) -> None:
    """Append `rows` to the dataset `name`, which is created if need be."""
    if name not in file:
        row_shape = rows.shape[1:]
        file.create_dataset(
            name,
            shape=(0, *row_shape),
            dtype=rows.dtype,
            maxshape=(None, *row_shape),
            chunks=(CHUNK, *row_shape),
            compression="gzip",
            compression_opts=1,
        )
    column = file[name]
    column.resize(len(column) + len(rows), axis=0)
    column[-len(rows) :] = rows


def _take_seats(
    records: Sequence[AgentRecord], options: GameOptions, stream: int, first_game: int
) -> list[Seat]:
    """Load the agents, with the seeds of the piece that begins at `first_game`."""
    piece_label = [first_game] if first_game else []  # The first piece's seeds have no label.
    return [
        take_seat(record, options, agent_seed(stream, seat, *piece_label))
        for seat, record in enumerate(records)
    ]


def _play_piece(
    records: Sequence[AgentRecord], options: GameOptions, stream: int, games: range, report: Report
) -> Rows:
    """`_play_games` with newly loaded agents, so that it can run in any process."""
    seats = _take_seats(records, options, stream, games.start)
    return _play_games(seats, options, stream, games, report)


def _play_games(
    seats: list[Seat], options: GameOptions, stream: int, games: range, report: Report
) -> Rows:
    """Play one episode of each of `games`, and return the transitions."""
    env = BatchEnv(len(games), autoreset=False, **_stored_options(options))
    slots = np.arange(len(games))
    for seat in seats:
        seat.start(slots, options)
    step = env.reset(seed=spread_seed(stream, games.start, games.stop))
    earned = np.zeros((len(games), 2))  # the sum of the rewards so far, by seat
    steps = []
    while step.action_mask.any():
        is_live = step.action_mask.max(axis=1) > 0
        cards = choose_cards(step, is_live, slots, seats)
        live = np.flatnonzero(is_live)
        movers = step.player[live]
        decisions = _Decisions(
            game=live,
            seat=movers,
            observation=step.observation[live],
            action_mask=step.action_mask[live],
            card=cards[live],
            earned=earned[live, movers],
        )
        steps.append(decisions)
        step = env.step(cards)
        earned += step.reward
        report(int(step.done.sum()))
    final_observations = np.stack([env.observe(0), env.observe(1)], axis=1)
    rows = _transitions(_joined_in_order(steps), final_observations, earned)
    rows["games"] += games.start
    return rows


def _joined_in_order(steps: list[_Decisions]) -> _Decisions:
    """The decisions of all the steps, sorted by game, then seat, then time."""
    joined = _Decisions(*(np.concatenate(column) for column in zip(*steps, strict=True)))
    order = np.lexsort((joined.seat, joined.game))  # The sort is stable, so times stay in order.
    return _Decisions(*(column[order] for column in joined))


def _transitions(
    decisions: _Decisions, final_observations: np.ndarray, final_earned: np.ndarray
) -> Rows:
    """The transition from each decision to the same player's next, or to the end of the episode.

    Args:
        decisions: Sorted by game, then seat, then time.
        final_observations: (N, 2, D): what each seat sees at the end of each game.
        final_earned: (N, 2): the sum of each seat's rewards in each game.
    """
    trajectory = 2 * decisions.game + decisions.seat  # one number for each seat of each game
    is_last = np.diff(trajectory, append=-1) != 0
    game_and_seat = decisions.game[is_last], decisions.seat[is_last]

    def next_rows(rows: np.ndarray, after_last: Any) -> np.ndarray:
        shifted = np.roll(rows, -1, axis=0)
        shifted[is_last] = after_last
        return shifted

    rewards = next_rows(decisions.earned, final_earned[game_and_seat]) - decisions.earned
    return {
        "observations": decisions.observation,
        "action_masks": decisions.action_mask,
        "actions": decisions.card,
        "rewards": rewards.astype(np.float32),
        "next_observations": next_rows(decisions.observation, final_observations[game_and_seat]),
        "next_action_masks": next_rows(decisions.action_mask, 0),
        "terminals": is_last,
        "timeouts": np.zeros_like(is_last),
        "games": decisions.game,
        "seats": decisions.seat.astype(np.int8),
    }
