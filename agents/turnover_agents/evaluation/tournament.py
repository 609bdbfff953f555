"""A round robin that keeps each pairing's games on disk, so that it can be stopped and resumed."""

import io
import json
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing, nullcontext
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from turnover_agents.core.agent_record import (
    AgentRecord,
    changes,
    describe,
    read_records,
    release_1_records,
    with_nash_reward,
)
from turnover_agents.core.agent_spec import name_text, parse
from turnover_agents.core.code_files import check_stored_names, is_running_script
from turnover_agents.core.files import locked, write_atomically
from turnover_agents.core.user_code import require_main_guard
from turnover_agents.evaluation import arena
from turnover_agents.evaluation.conditions import Conditions
from turnover_agents.evaluation.faults import Chooser, GuardedSeat
from turnover_agents.evaluation.isolation import IsolatedAgent
from turnover_agents.evaluation.results import game_dtype
from turnover_agents.evaluation.standings import Played, Standings, tabulate
from turnover_agents.loading import take_seat
from turnover_agents.text.prompt import PROMPT_VERSION
from turnover_agents.text.text_agent import keep_calls, logged_totals
from turnover_env.engine.dealing import derive_seed
from turnover_env.errors import InputError, count, integer
from turnover_env.options import GameOptions
from turnover_env.size import overridden
from turnover_env.text_files import user_path

FORMAT_VERSION = 4  # adds `prompt_version`, logs of calls, and `nash_reward` in agents' records
MAX_AGENTS = 100
_MANIFEST = "tournament.json"


@dataclass(frozen=True, kw_only=True)
class Terms:
    """The settings that all pairings of a tournament share."""

    deals: int = 500
    seed: int = 0
    time_limit: float | None = None  # seconds for a move; if set, agents run in subprocesses
    conditions: Conditions = field(default_factory=Conditions.of)

    def __post_init__(self) -> None:
        object.__setattr__(self, "deals", count("deals", self.deals, 2, arena.MAX_DEALS))
        arena.evaluation_stream(self.seed)
        if self.time_limit is not None and not 0 < self.time_limit <= 3600:
            raise InputError(
                f"the time limit must be above 0 and at most 3600, not {self.time_limit}"
            )

    @classmethod
    def of(cls, **keywords: Any) -> "Terms":
        """The terms for these fields, and for the arguments of `Conditions.of`."""
        own = {key: keywords.pop(key) for key in ("deals", "seed", "time_limit") if key in keywords}
        return cls(**own, conditions=Conditions.of(**keywords))

    def keywords(self) -> dict[str, Any]:
        """The reverse of `of`."""
        own = {"deals": self.deals, "seed": self.seed, "time_limit": self.time_limit}
        return own | self.conditions.keywords()


def tournament(
    agents: Sequence[str | os.PathLike[str]],
    out: str | os.PathLike[str] | None = None,
    *,
    resume: bool = False,
    progress: Callable[[int], object] | None = None,
    **terms: Any,
) -> Standings:
    """Play a round robin on the same paired deals, as `turnover tournament` does.

    Args:
        agents: Up to 100 names that `load_agent` accepts. A fault loses only its episode.
        out: A folder that keeps the finished pairings. By default nothing is kept.
        resume: Play only what `out` lacks, with its agents and terms and any further `agents`.
        progress: As in `evaluate`.
        **terms: `deals` (500), `seed`, and the game as in `evaluate`. With a `time_limit`, in
            seconds a move, each agent runs in its own process.

    Raises:
        ValueError: An argument is invalid, or an agent cannot be loaded or has changed.
    """
    require_main_guard("tournament")
    if isinstance(agents, str) or not all(isinstance(a, str | os.PathLike) for a in agents):
        raise InputError(
            "agents must be a list of names: save a module with save_agent, and name a class as "
            "module:Class"
        )
    with TemporaryDirectory() if out is None else nullcontext(out) as path:
        folder = user_path(path)
        checked = Terms.of(**overridden(stored(folder).get("terms", {}) if resume else {}, terms))
        return run_tournament(
            [name_text(agent) for agent in agents],
            checked,
            folder,
            resume=resume,
            progress=progress,
        )


def run_tournament(
    agents: Sequence[str],
    terms: Terms,
    folder: Path,
    *,
    resume: bool = False,
    progress: Callable[[int], object] | None = None,
) -> Standings:
    """Play every pairing of the `roster` that `folder` does not already hold."""

    def checked_entrants() -> dict[str, AgentRecord]:
        _check_folder(folder, terms, resume)
        return _entrants(agents, terms, folder)

    # Before the folder is created, and again below while it is locked.
    for record in checked_entrants().values():
        if terms.time_limit is not None:
            _check_script(record, terms.conditions.game)
    with locked(folder, "another process is playing a tournament"):
        records = checked_entrants()
        manifest = {"format_version": FORMAT_VERSION, **terms.keywords(), "agents": list(records)}
        manifest["prompt_version"] = _prompt_version(records.values(), folder)
        manifest["records"] = {name: record.to_dict() for name, record in records.items()}
        write_atomically(folder / _MANIFEST, f"{json.dumps(manifest, indent=2)}\n".encode())
        pairings = [
            _play_pairing(pair, terms, folder, progress)
            for pair in combinations(records.values(), 2)
        ]
    return tabulate(records, pairings, terms.conditions)


def roster(agents: Sequence[str], folder: Path) -> list[str]:
    """The agents of any tournament in `folder`, then those of `agents` that are new to it."""
    if repeated := [name for name in agents if agents.count(name) > 1]:
        raise InputError(f"agent {repeated[0]!r} is named twice")
    return list(dict.fromkeys([*stored(folder).get("agents", []), *agents]))


def stored(folder: Path) -> dict[str, Any]:
    """The agents, their records and the terms of the tournament in `folder`, if there is one."""
    if not (folder / _MANIFEST).is_file():
        return {}
    try:
        manifest = json.loads((folder / _MANIFEST).read_bytes())
        if (version := manifest["format_version"]) in range(1, FORMAT_VERSION + 1):
            terms = Terms.of(**{k: manifest[k] for k in Terms().keywords() if k in manifest})
            entries = manifest.get("records", manifest.get("weights"))
            records = (
                release_1_records(manifest["agents"]) if entries is None else read_records(entries)
            )
            if version < 4:
                records = with_nash_reward(records, "win")
            return {
                "agents": manifest["agents"],
                "terms": terms.keywords(),
                "records": records,
                "prompt_version": manifest.get("prompt_version", 1),
            }
    except (KeyError, TypeError, ValueError):
        raise InputError(f"{folder / _MANIFEST} is not the record of a tournament") from None
    raise InputError(f"{folder} has tournament format version {version}: upgrade turnover-bridge")


def _entrants(named: Sequence[str], terms: Terms, folder: Path) -> dict[str, AgentRecord]:
    """The record of each agent in the `roster`. Refuses any that cannot play as it did before."""
    agents, earlier = roster(named, folder), stored(folder).get("records", {})
    pairings = len(agents) * (len(agents) - 1) // 2
    integer("the number of agents", len(agents), 2, MAX_AGENTS)
    if pairings * terms.deals > arena.MAX_DEALS:
        raise InputError(f"deals times the {pairings} pairings must be at most {arena.MAX_DEALS:,}")
    specs = {name: parse(name) for name in agents}
    remedy = "name that agent again in the command"
    check_stored_names(agents, [folder], named=named, remedy=remedy)
    _refuse_changes(earlier.values(), folder)
    game = terms.conditions.game
    records = {
        name: earlier[name].located() if name in earlier else describe(spec, game.size)
        for name, spec in specs.items()
    }
    for record in records.values():
        # Under a time limit, a user's code never runs in this process.
        if terms.time_limit is None or not record.spec.code_names():
            take_seat(record, game, 0)
            continue
        for leaf in record.spec.leaves():
            if leaf.kind.calls_server or not leaf.code_names():
                take_seat(leaf, game, 0)
    return records


def _prompt_version(records: Iterable[AgentRecord], folder: Path) -> int:
    """The version of the prompt that the language models play under. One table cannot mix two."""
    earlier = stored(folder).get("prompt_version", PROMPT_VERSION)
    are_played = [
        _games_file(pair, folder).exists()
        for pair in combinations(records, 2)
        if any(leaf.kind.calls_server for record in pair for leaf in record.spec.leaves())
    ]
    if earlier == PROMPT_VERSION or not any(are_played):
        return PROMPT_VERSION
    if not all(are_played):
        raise InputError(
            f"a language model played in {folder} under version {earlier} of the prompt, and would "
            f"now get version {PROMPT_VERSION}. One table cannot hold both: start in a new folder"
        )
    return earlier


def _check_script(record: AgentRecord, options: GameOptions) -> None:
    """Refuse an agent from the running script that a process of its own could not import."""
    codes = record.spec.code_names()
    if any(code.startswith("__main__:") for code in codes):
        raise InputError(
            f"with a time limit, {record.name} plays in a process of its own, which has no such "
            "__main__: name its file, as in my_file:MyClass"
        )
    if any(map(is_running_script, codes)):
        with closing(IsolatedAgent(record, 0, move_seconds=0)) as process:
            process.check_loading(options)


def _refuse_changes(records: Iterable[AgentRecord], folder: Path) -> None:
    for record in records:
        for part in changes(record.checksums(), record.located().checksums()):
            raise InputError(
                f"{part} has changed since it entered the tournament in {folder}, and one table "
                "cannot hold both: put the old file back, or start in a new folder. To enter the "
                "new code beside the old, keep it in a file of another name"
            )


def _check_folder(folder: Path, terms: Terms, resume: bool) -> None:
    if not (earlier := stored(folder)):
        if folder.exists() and any(not path.name.startswith(".") for path in folder.iterdir()):
            raise InputError(f"{folder} holds other files: choose a new or empty folder")
    elif not resume:
        raise InputError(f"{folder} already holds a tournament: continue it with --resume")
    for key, value in terms.keywords().items():
        if (before := earlier.get("terms", {}).get(key, value)) != value:
            raise InputError(f"the tournament in {folder} has {key} {before}, not {value}")


def _games_file(records: Sequence[AgentRecord], folder: Path) -> Path:
    names = [record.name for record in records]
    return folder / "pairings" / f"{derive_seed(json.dumps(names)):016x}.npy"


def _calls_file(games_file: Path, index: int, seat: int) -> Path:
    """The log of the pairing's agent `index`, in the games in which agent 0 has this `seat`."""
    return games_file.with_name(f"{games_file.stem}-calls-{index}-{seat}.jsonl")


def _play_pairing(
    records: tuple[AgentRecord, AgentRecord],
    terms: Terms,
    folder: Path,
    progress: Callable[[int], object] | None,
) -> Played:
    """Play the pairing, unless `folder` has it."""
    path = _games_file(records, folder)
    if path.exists():
        games = _load_games(path, terms)
        if progress:
            progress(games.size)
    else:
        _refuse_changes(records, folder)
        games = _play_games(records, terms, path, progress)
        if terms.time_limit is not None:  # each new process has read the agent's files again
            _refuse_changes(records, folder)
        np.save(data := io.BytesIO(), games, allow_pickle=False)
        write_atomically(path, data.getvalue())
    logs = [[_calls_file(path, index, seat) for seat in (0, 1)] for index in (0, 1)]
    return Played(games, [logged_totals(own) for own in logs])


def _load_games(path: Path, terms: Terms) -> np.ndarray:
    try:
        games = np.load(path, allow_pickle=False)
    except (ValueError, EOFError):
        games = np.zeros(0)
    expected = game_dtype(terms.conditions), (terms.deals, 2)
    if (games.dtype, games.shape) != expected or not games["rounds"].all():
        raise InputError(f"{path} is damaged: move it away to play that pairing again")
    return games


def _play_games(
    records: tuple[AgentRecord, AgentRecord],
    terms: Terms,
    games_file: Path,
    progress: Callable[[int], object] | None,
) -> np.ndarray:
    """The games, GAME (deals, 2), from the first agent's point of view."""
    with ExitStack() as stack:

        def make_chooser(record: Any, seed: int, index: int, seat: int) -> Chooser:
            calls = _calls_file(games_file, index, seat)
            if terms.time_limit is None:
                guarded = take_seat(record, terms.conditions.game, seed, GuardedSeat)
                keep_calls(guarded.agent, calls)
                return guarded
            process = IsolatedAgent(record, seed, move_seconds=terms.time_limit, calls=calls)
            return stack.enter_context(closing(process))

        stream = arena.evaluation_stream(terms.seed)
        pairing = arena.Pairing(*records, terms.conditions, stream, make_chooser)
        counts = arena.batch_sizes(terms.deals, arena.BATCH)
        return np.concatenate(list(pairing.batches(counts, progress)))
