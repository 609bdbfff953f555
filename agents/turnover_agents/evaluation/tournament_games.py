"""The terms of a tournament's pairings, and the playing of them.

A pairing is played in this process, in workers or on Slurm, and its games are kept in a file.
"""

import errno
import io
import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from turnover_agents.core.agent_record import AgentRecord, changes
from turnover_agents.core.files import write_atomically
from turnover_agents.core.protocol import ServiceError
from turnover_agents.evaluation import arena
from turnover_agents.evaluation.conditions import Conditions
from turnover_agents.evaluation.faults import Chooser, GuardedSeat
from turnover_agents.evaluation.isolation import IsolatedAgent
from turnover_agents.evaluation.pairing import Pairing, cut_into_pieces
from turnover_agents.evaluation.results import game_dtype
from turnover_agents.evaluation.standings import Played
from turnover_agents.loading import take_seat
from turnover_agents.parallel.pieces import deals_in_a_piece
from turnover_agents.parallel.workers import Jobs, Report, workers_for
from turnover_agents.text.text_agent import keep_calls, logged_totals
from turnover_env.engine.dealing import derive_seed
from turnover_env.errors import InputError, count

if TYPE_CHECKING:
    from turnover_agents.parallel.slurm import SlurmArray

Pair = tuple[AgentRecord, AgentRecord]
_OWN_SETTINGS = "deals", "seed", "time_limit"  # the fields of `Terms` apart from the game


@dataclass(frozen=True, kw_only=True)
class Terms:
    """The settings that all pairings of a tournament share."""

    deals: int = 500
    seed: int = 0
    time_limit: float | None = None  # seconds for a move; if set, agents run in subprocesses
    conditions: Conditions = field(default_factory=Conditions.of)

    def __post_init__(self) -> None:
        object.__setattr__(self, "deals", count("deals", self.deals, 2, arena.MAX_DEALS))
        arena.evaluation_stream(self.seed)  # refuses an invalid seed
        if self.time_limit is not None and not 0 < self.time_limit <= 3600:
            raise InputError(
                f"the time limit must be above 0 and at most 3600, not {self.time_limit}"
            )

    @classmethod
    def of(cls, **keywords: Any) -> "Terms":
        """The terms for these fields, and for the arguments of `Conditions.of`."""
        own = {key: value for key, value in keywords.items() if key in _OWN_SETTINGS}
        game = {key: value for key, value in keywords.items() if key not in _OWN_SETTINGS}
        return cls(**own, conditions=Conditions.of(**game))

    def keywords(self) -> dict[str, Any]:
        """The arguments for which `of` gives these terms."""
        own = {key: getattr(self, key) for key in _OWN_SETTINGS}
        return own | self.conditions.keywords()


class _Piece(NamedTuple):
    """Some deals of one pairing, which one process plays."""

    pair: Pair
    deals: range


def play_pairings(
    pairs: Sequence[Pair],
    terms: Terms,
    folder: Path,
    *,
    local_agents: Collection[str],
    jobs: Jobs,
    slurm: "SlurmArray | None",
    progress: Report | None,
) -> list[Played]:
    """Play those of `pairs` that `folder` lacks, and return the games of all.

    The pairings of the agents named in `local_agents` are played from this process.
    """
    report = progress or (lambda amount: None)
    for_workers = []
    for_this_process = []
    for pair in pairs:
        path = games_file(pair, folder)
        if path.exists():
            report(_load_games(path, terms).size)
        elif any(record.name in local_agents for record in pair):
            for_this_process.append(pair)
        else:
            for_workers.append(pair)
    if slurm and for_workers:
        _play_on_slurm(for_workers, terms, folder, slurm, report)
    else:
        _play_in_pieces(for_workers, terms, folder, jobs, report)
    for pair in for_this_process:
        games = _play_piece(terms, folder, _Piece(pair, range(terms.deals)), report)
        _save_games(pair, games, terms, folder)
    return [_load_pairing(pair, terms, folder) for pair in pairs]


def refuse_changes(records: Iterable[AgentRecord], folder: Path) -> None:
    """Raise an InputError if the weights or the code of an agent differ from its record."""
    for record in records:
        changed = changes(record.checksums(), record.located().checksums())
        if changed:
            raise InputError(
                f"{changed[0]} has changed since it entered the tournament in {folder}, and one "
                "table cannot hold both: put the old file back, or start in a new folder. To "
                "enter the new code beside the old, keep it in a file of another name"
            )


def games_file(records: Sequence[AgentRecord], folder: Path) -> Path:
    """The file of a pairing's games. It is named by a hash, since a name may hold any text."""
    names = [record.name for record in records]
    return folder / "pairings" / f"{derive_seed(json.dumps(names)):016x}.npy"


def _calls_file(games: Path, index: int, seat: int) -> Path:
    """The log of the pairing's agent `index`, in the games in which agent 0 has this `seat`."""
    return games.with_name(f"{games.stem}-calls-{index}-{seat}.jsonl")


def _play_in_pieces(
    pairs: Sequence[Pair], terms: Terms, folder: Path, jobs: Jobs, report: Report | None
) -> None:
    """Play `pairs` in workers. Each pairing is saved as soon as all its pieces are finished."""
    pieces = [_Piece(pair, deals) for pair in pairs for deals in _deal_ranges(pair, terms)]
    # For each unfinished pairing, the games of its finished pieces by their first deal.
    finished: dict[Pair, dict[int, np.ndarray]] = defaultdict(dict)

    def collect(index: int, games: np.ndarray) -> None:
        pair, deals = pieces[index]
        parts = finished[pair]
        parts[deals.start] = games
        if sum(map(len, parts.values())) == terms.deals:
            all_games = np.concatenate([parts[start] for start in sorted(parts)])
            _save_games(pair, all_games, terms, folder)
            del finished[pair]

    with workers_for(jobs) as workers:
        for _ in workers.map(partial(_play_piece, terms, folder), pieces, report, collect):
            pass  # `collect` has received each result, in the order of finishing


def _deal_ranges(pair: Pair, terms: Terms) -> list[range]:
    """The deals of each piece. They are those of `evaluate`, so the two give the same games."""
    if terms.time_limit is not None:  # each piece would start the agents' processes again
        return [range(terms.deals)]
    (ranges,) = cut_into_pieces([terms.deals], deals_in_a_piece(pair, terms.conditions.game))
    return ranges


def _play_on_slurm(
    pairs: Sequence[Pair], terms: Terms, folder: Path, slurm: "SlurmArray", report: Report
) -> None:
    """Play each pairing as a Slurm job. If one fails, the others go on."""
    cores = slurm.cpus if terms.time_limit is None else 1
    by_file = {games_file(pair, folder): pair for pair in pairs}
    arguments = {path: (pair, terms, folder, cores) for path, pair in by_file.items()}
    failures = []
    with closing(slurm.run(_slurm_job, arguments, Path.exists)) as outcomes:
        for ended in outcomes:
            for path, cause in ended.items():
                report(2 * terms.deals)
                if cause:
                    first, second = by_file[path]
                    failures.append(f"{first.name} against {second.name}: {cause}")
    if failures:
        raise ServiceError(errno.EIO, f"{len(failures)} of the pairings failed. {failures[0]}")


def _slurm_job(pair: Pair, terms: Terms, folder: Path, cores: int) -> None:
    _play_in_pieces([pair], terms, folder, cores, None)


def _play_piece(terms: Terms, folder: Path, piece: _Piece, report: Report) -> np.ndarray:
    """The piece's games, GAME (deals, 2), from the first agent's point of view."""
    pair, deals = piece
    refuse_changes(pair, folder)
    with ExitStack() as stack:

        def make_chooser(record: Any, seed: int, index: int, seat: int) -> Chooser:
            calls = _calls_file(games_file(pair, folder), index, seat)
            if terms.time_limit is None:
                guarded = take_seat(record, terms.conditions.game, seed, GuardedSeat)
                keep_calls(guarded.agent, calls)
                return guarded
            process = IsolatedAgent(record, seed, move_seconds=terms.time_limit, calls=calls)
            return stack.enter_context(closing(process))

        stream = arena.evaluation_stream(terms.seed)
        pairing = Pairing(*pair, terms.conditions, stream, make_chooser, deals.start)
        return pairing.play_next(len(deals), arena.BATCH, report)


def _save_games(pair: Pair, games: np.ndarray, terms: Terms, folder: Path) -> None:
    if terms.time_limit is not None:  # each new process has read the agent's files again
        refuse_changes(pair, folder)
    data = io.BytesIO()
    np.save(data, games, allow_pickle=False)
    write_atomically(games_file(pair, folder), data.getvalue())


def _load_pairing(pair: Pair, terms: Terms, folder: Path) -> Played:
    path = games_file(pair, folder)
    games = _load_games(path, terms)
    replies = []
    for index in (0, 1):
        logs = [_calls_file(path, index, seat) for seat in (0, 1)]
        replies.append(logged_totals(logs))
    return Played(games, replies)


def _load_games(path: Path, terms: Terms) -> np.ndarray:
    """A pairing's games, GAME (deals, 2)."""
    damaged = InputError(f"{path} is damaged: move it away to play that pairing again")
    try:
        games = np.load(path, allow_pickle=False)
    except (ValueError, EOFError):
        raise damaged from None
    if games.dtype != game_dtype(terms.conditions) or games.shape != (terms.deals, 2):
        raise damaged
    # Every game has at least one round, so this detects a file that ends in zeros.
    if not games["rounds"].all():
        raise damaged
    return games
