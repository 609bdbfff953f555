"""A round robin that keeps each pairing's games on disk, so that it can be stopped and resumed."""

import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing, nullcontext
from itertools import combinations
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from turnover_agents.core.agent_record import (
    AgentRecord,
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
from turnover_agents.evaluation.isolation import IsolatedAgent
from turnover_agents.evaluation.standings import Standings, tabulate
from turnover_agents.evaluation.terms import Terms
from turnover_agents.evaluation.tournament_games import games_file, play_pairings, refuse_changes
from turnover_agents.loading import take_seat
from turnover_agents.parallel.pieces import can_travel
from turnover_agents.parallel.workers import MAX_JOBS, Jobs, workers_for
from turnover_agents.text.prompt import PROMPT_VERSION
from turnover_env.errors import InputError, count, integer
from turnover_env.options import GameOptions
from turnover_env.size import overridden
from turnover_env.text_files import user_path

FORMAT_VERSION = 4  # adds `prompt_version`, logs of calls, and `nash_reward` in agents' records
MAX_AGENTS = 100
_MANIFEST = "tournament.json"


def tournament(
    agents: Sequence[str | os.PathLike[str]],
    out: str | os.PathLike[str] | None = None,
    *,
    resume: bool = False,
    progress: Callable[[int], object] | None = None,
    jobs: Jobs = 1,
    slurm: Mapping[str, Any] | None = None,
    **terms: Any,
) -> Standings:
    """Play a round robin on the same paired deals, as `turnover tournament` does.

    Args:
        agents: Up to 100 names that `load_agent` accepts. A fault loses only its episode.
        out: A folder that keeps the finished pairings. By default nothing is kept.
        resume: Play only what `out` lacks, with its agents and terms and any further `agents`.
        progress: As in `evaluate`.
        jobs: As in `evaluate`. On Slurm, it is the most pairings at a time, and None is all.
        slurm: Play each pairing as a job, with these options of `submitit.SlurmExecutor`. It needs
            an `out` that the jobs can reach.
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
    if slurm is not None and out is None:
        raise InputError("slurm needs out, a folder that the jobs can reach")
    with TemporaryDirectory() if out is None else nullcontext(out) as path:
        folder = user_path(path)
        checked = Terms.of(**overridden(stored(folder).get("terms", {}) if resume else {}, terms))
        return run_tournament(
            [name_text(agent) for agent in agents],
            checked,
            folder,
            resume=resume,
            progress=progress,
            jobs=jobs,
            slurm=slurm,
        )


def run_tournament(
    agents: Sequence[str],
    terms: Terms,
    folder: Path,
    *,
    resume: bool = False,
    progress: Callable[[int], object] | None = None,
    jobs: Jobs = 1,
    slurm: Mapping[str, Any] | None = None,
) -> Standings:
    """Play every pairing of the `roster` that `folder` does not already hold."""

    def checked_entrants() -> dict[str, AgentRecord]:
        _check_folder(folder, terms, resume)
        return _entrants(agents, terms, folder)

    array = None
    if slurm is not None:
        from turnover_agents.parallel.slurm import SlurmArray  # needs an extra

        array = SlurmArray(folder, slurm, count("jobs", jobs or MAX_JOBS, 1, MAX_JOBS), 1)
    if jobs is None and terms.time_limit is not None:
        jobs = 1  # other pairings could slow an agent down, and cost it games
    # Before the folder is created, and again below while it is locked.
    staying = {name for name, record in checked_entrants().items() if _must_stay(record, terms)}
    with workers_for(jobs) as workers, locked(folder, "another process is playing a tournament"):
        records = checked_entrants()
        manifest = {"format_version": FORMAT_VERSION, **terms.keywords(), "agents": list(records)}
        manifest["prompt_version"] = _prompt_version(records.values(), folder)
        manifest["records"] = {name: record.to_dict() for name, record in records.items()}
        write_atomically(folder / _MANIFEST, f"{json.dumps(manifest, indent=2)}\n".encode())
        pairs = list(combinations(records.values(), 2))
        pairings = play_pairings(
            pairs, terms, folder, staying=staying, jobs=workers, slurm=array, progress=progress
        )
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
    refuse_changes(earlier.values(), folder)
    game = terms.conditions.game
    return {
        name: earlier[name].located() if name in earlier else describe(spec, game.size)
        for name, spec in specs.items()
    }


def _must_stay(record: AgentRecord, terms: Terms) -> bool:
    """Whether its pairings are played from this process. Refuses an agent that cannot play."""
    game = terms.conditions.game
    if terms.time_limit is None or not record.spec.code_names():
        return not can_travel(record, take_seat(record, game, 0).agent)
    # Under a time limit, a user's code never runs in this process.
    for leaf in record.spec.leaves():
        if leaf.kind.calls_server or not leaf.code_names():
            take_seat(leaf, game, 0)
    _check_script(record, game)
    return any(leaf.kind.calls_server for leaf in record.spec.leaves())


def _prompt_version(records: Iterable[AgentRecord], folder: Path) -> int:
    """The version of the prompt that the language models play under. One table cannot mix two."""
    earlier = stored(folder).get("prompt_version", PROMPT_VERSION)
    are_played = [
        games_file(pair, folder).exists()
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


def _check_folder(folder: Path, terms: Terms, resume: bool) -> None:
    if not (earlier := stored(folder)):
        if folder.exists() and any(not path.name.startswith(".") for path in folder.iterdir()):
            raise InputError(f"{folder} holds other files: choose a new or empty folder")
    elif not resume:
        raise InputError(f"{folder} already holds a tournament: continue it with --resume")
    for key, value in terms.keywords().items():
        if (before := earlier.get("terms", {}).get(key, value)) != value:
            raise InputError(f"the tournament in {folder} has {key} {before}, not {value}")
