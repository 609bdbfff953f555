"""A round robin that keeps each pairing's games on disk, so that it can be stopped and resumed."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing, nullcontext
from itertools import combinations
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from turnover_agents.core import store
from turnover_agents.core.agent_record import AgentRecord, describe_agent, read_records
from turnover_agents.core.agent_spec import name_text
from turnover_agents.core.code_files import check_stored_names, is_running_script
from turnover_agents.core.older_formats.manifests import upgraded_tournament
from turnover_agents.core.user_code import require_main_guard
from turnover_agents.evaluation import arena
from turnover_agents.evaluation.isolation import IsolatedAgent
from turnover_agents.evaluation.standings import Standings, tabulate
from turnover_agents.evaluation.tournament_games import (
    Terms,
    games_file,
    play_pairings,
    refuse_changes,
)
from turnover_agents.loading import take_seat
from turnover_agents.parallel.pieces import can_run_in_worker
from turnover_agents.parallel.workers import MAX_JOBS, Jobs, workers_for
from turnover_agents.text.prompt import PROMPT_VERSION
from turnover_env.errors import InputError, count, integer
from turnover_env.options import GameOptions, overridden
from turnover_env.text_files import user_path

MAX_AGENTS = 100


class _Manifest(NamedTuple):
    """What a tournament's folder says of it."""

    agents: list[str]
    terms: Terms
    records: dict[str, AgentRecord]  # a folder of release 1 lacks those of the user's own agents
    prompt_version: int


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
        earlier_settings = stored_settings(folder) if resume else {}
        return run_tournament(
            [name_text(agent) for agent in agents],
            Terms.of(**overridden(earlier_settings, terms)),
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
    array = None
    if slurm is not None:
        from turnover_agents.parallel.slurm import SlurmArray  # needs an extra

        array = SlurmArray(folder, slurm, count("jobs", jobs or MAX_JOBS, 1, MAX_JOBS), 1)
    if jobs is None and terms.time_limit is not None:
        jobs = 1  # other pairings could slow an agent down, and cost it games
    # The first check comes before the folder is created, so that a refusal leaves nothing behind.
    # The second is under the lock, since another process may have changed the folder meanwhile.
    records = _checked_entrants(agents, terms, folder, resume)
    local_agents = {name for name, record in records.items() if _must_play_here(record, terms)}
    with workers_for(jobs) as workers, store.TOURNAMENT.lock(folder):
        records = _checked_entrants(agents, terms, folder, resume)
        _write_manifest(folder, terms, records)
        pairings = play_pairings(
            list(combinations(records.values(), 2)),
            terms,
            folder,
            local_agents=local_agents,
            jobs=workers,
            slurm=array,
            progress=progress,
        )
    return tabulate(records, pairings, terms.conditions)


def roster(agents: Sequence[str], folder: Path) -> list[str]:
    """The agents of any tournament in `folder`, then those of `agents` that are new to it."""
    repeated = [name for name in agents if agents.count(name) > 1]
    if repeated:
        raise InputError(f"agent {repeated[0]!r} is named twice")
    manifest = _read_manifest(folder)
    earlier_agents = manifest.agents if manifest else []
    return list(dict.fromkeys([*earlier_agents, *agents]))


def stored_settings(folder: Path) -> dict[str, Any]:
    """The settings of the tournament in `folder`, for `Terms.of`. Empty if it holds none."""
    manifest = _read_manifest(folder)
    return manifest.terms.keywords() if manifest else {}


def _read_manifest(folder: Path) -> _Manifest | None:
    if not store.TOURNAMENT.is_in(folder):
        return None
    return store.TOURNAMENT.read(folder, _parse_manifest)


def _parse_manifest(content: dict[str, Any]) -> _Manifest:
    content = upgraded_tournament(content)
    settings = {key: content[key] for key in Terms().keywords() if key in content}
    return _Manifest(
        agents=content["agents"],
        terms=Terms.of(**settings),
        records=read_records(content["records"]),
        prompt_version=content["prompt_version"],
    )


def _write_manifest(folder: Path, terms: Terms, records: Mapping[str, AgentRecord]) -> None:
    content = {
        **terms.keywords(),
        "agents": list(records),
        "prompt_version": _prompt_version(records.values(), folder),
        "records": {name: record.to_dict() for name, record in records.items()},
    }
    store.TOURNAMENT.write(folder, content)


def _checked_entrants(
    named: Sequence[str], terms: Terms, folder: Path, resume: bool
) -> dict[str, AgentRecord]:
    """The record of each agent in the `roster`.

    Raises an InputError if the folder does not suit, or an agent cannot play as it did before.
    """
    manifest = _read_manifest(folder)
    _check_folder(folder, manifest, terms, resume)
    agents = roster(named, folder)
    integer("the number of agents", len(agents), 2, MAX_AGENTS)
    pairings = len(agents) * (len(agents) - 1) // 2
    if pairings * terms.deals > arena.MAX_DEALS:
        raise InputError(f"deals times the {pairings} pairings must be at most {arena.MAX_DEALS:,}")
    check_stored_names(agents, [folder], named=named, remedy="name that agent again in the command")
    earlier = manifest.records if manifest else {}
    refuse_changes(earlier.values(), folder)
    setup = terms.conditions.game.setup
    return {
        name: earlier[name].located() if name in earlier else describe_agent(name, setup)
        for name in agents
    }


def _check_folder(folder: Path, manifest: _Manifest | None, terms: Terms, resume: bool) -> None:
    """Refuse a folder unless it is empty, or holds a tournament to resume with these `terms`."""
    if manifest is None:
        if folder.exists() and any(not path.name.startswith(".") for path in folder.iterdir()):
            raise InputError(f"{folder} holds other files: choose a new or empty folder")
        return
    if not resume:
        raise InputError(f"{folder} already holds a tournament: continue it with --resume")
    earlier = manifest.terms.keywords()
    for key, value in terms.keywords().items():
        if earlier[key] != value:
            raise InputError(f"the tournament in {folder} has {key} {earlier[key]}, not {value}")


def _must_play_here(record: AgentRecord, terms: Terms) -> bool:
    """Whether the agent's pairings must be played from this process, and not by a worker.

    This also loads what it safely can of the agent, to refuse one that cannot play the game.
    """
    game = terms.conditions.game
    if terms.time_limit is None or not record.spec.code_names():
        return not can_run_in_worker(record, take_seat(record, game, 0).agent)
    # Under a time limit, a user's code never runs in this process.
    for leaf in record.spec.leaves():
        if leaf.kind.calls_server or not leaf.code_names():
            take_seat(leaf, game, 0)
    _check_script(record, game)
    return _calls_server(record)


def _calls_server(record: AgentRecord) -> bool:
    return any(leaf.kind.calls_server for leaf in record.spec.leaves())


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


def _prompt_version(records: Iterable[AgentRecord], folder: Path) -> int:
    """The version of the prompt that the language models play under. One table cannot mix two."""
    manifest = _read_manifest(folder)
    earlier = manifest.prompt_version if manifest else PROMPT_VERSION
    pairs_with_model = [pair for pair in combinations(records, 2) if any(map(_calls_server, pair))]
    are_finished = [games_file(pair, folder).exists() for pair in pairs_with_model]
    if earlier == PROMPT_VERSION or not any(are_finished):
        return PROMPT_VERSION
    if not all(are_finished):
        raise InputError(
            f"a language model played in {folder} under version {earlier} of the prompt, and would "
            f"now get version {PROMPT_VERSION}. One table cannot hold both: start in a new folder"
        )
    return earlier
