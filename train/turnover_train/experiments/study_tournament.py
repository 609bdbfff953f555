"""Plays a sweep's methods against each other within each game, pooled over seeds."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict
from itertools import permutations
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from turnover_agents.core.code_files import check_stored_names
from turnover_agents.evaluation.standings import Standings
from turnover_agents.evaluation.terms import Terms
from turnover_agents.evaluation.tournament import run_tournament
from turnover_agents.parallel.workers import Jobs, workers_for
from turnover_env.engine.dealing import derive_seed
from turnover_env.errors import InputError
from turnover_env.size import Size
from turnover_train.experiments.estimates import Samples
from turnover_train.experiments.layout import Layout
from turnover_train.experiments.run_groups import Run, find_groups
from turnover_train.experiments.sweep_folder import folder_name
from turnover_train.runs.run_agent import agent_name, way_of_playing


class Heat(NamedTuple):
    """A round robin of one run of each method. Heats share no run and no deal."""

    game: Size
    number: int  # within its game
    runs: dict[str, Run]  # by method


def plan_heats(study: Path, trusted: Iterable[str]) -> list[Heat]:
    """The first heat of a game has each method's lowest seed, the second its next, and so on."""
    groups = find_groups([("", str(study))])
    layout = Layout(groups)
    by_game: dict[Size, dict[str, list[Run]]] = defaultdict(dict)
    for name, runs in groups.items():
        by_seed = sorted(runs, key=lambda run: run.config.seed)
        by_game[layout.games[name]][layout.methods[name]] = by_seed
    heats = []
    for game, methods in by_game.items():
        for number in range(max(map(len, methods.values()))):
            entrants = {method: runs[number] for method, runs in methods.items() if runs[number:]}
            if len(entrants) > 1:
                heats.append(Heat(game, number, entrants))
    if not heats:
        raise InputError(f"{study} has no game with finished runs of two methods")
    names = [agent_name(run.path, run.config) for heat in heats for run in heat.runs.values()]
    check_stored_names(names, [study], named=trusted, remedy="name it with --trust")
    return heats


def play_heats(
    heats: Sequence[Heat],
    settings: Mapping[str, Any],
    out: Path,
    *,
    resume: bool,
    jobs: Jobs,
    slurm: Mapping[str, Any] | None,
    progress: Callable[[int], object],
) -> list[dict[str, Any]]:
    """A result for each game and each ordered pair of methods. Each heat has a folder in `out`.

    `settings` are those of `Terms.of`, without the game's size.
    """
    games = list(dict.fromkeys(heat.game for heat in heats))
    played: dict[tuple[Size, str, str], list[tuple[Heat, Standings]]] = defaultdict(list)
    is_timed = settings.get("time_limit") is not None
    with workers_for(1 if jobs is None and is_timed else jobs) as workers:
        for heat in heats:
            seed = derive_seed("heat", settings.get("seed", 0), heat.number)
            terms = Terms.of(**{**settings, "seed": seed, **asdict(heat.game)})
            folder = out / folder_name(games.index(heat.game) + 1, str(heat.game))
            standings = run_tournament(
                [agent_name(run.path, run.config) for run in heat.runs.values()],
                terms,
                folder / f"heat-{heat.number}",
                resume=resume,
                progress=progress,
                jobs=workers if slurm is None else jobs,
                slurm=slurm,
            )
            for method, opponent in permutations(heat.runs, 2):
                played[heat.game, method, opponent].append((heat, standings))
    return [_pooled(*key, own) for key, own in played.items()]


def _pooled(
    game: Size, method: str, opponent: str, heats: list[tuple[Heat, Standings]]
) -> dict[str, Any]:
    results = []
    for heat, standings in heats:
        first, second = (
            agent_name(heat.runs[m].path, heat.runs[m].config) for m in (method, opponent)
        )
        results.append(standings.results[first, second])
    run = heats[0][0].runs[method]
    pooled: dict[str, Any] = {
        "game": asdict(game),
        "method": method,
        "opponent": opponent,
        "played": way_of_playing(run.path, run.config),
        "seeds": len(results),
        "forfeits": sum(result.forfeits for result in results),
    }
    for measure in "margin", "share", "winnings":
        values = [getattr(result, measure) for result in results]
        if None in values:
            continue
        # The spread across seeds includes the luck of the deals, since each heat has its own.
        estimate = Samples(np.zeros(1), np.array(values)[:, None], np.zeros(1)).estimate("mean")
        mean, half = float(estimate.value[0]), float(estimate.half[0])
        interval = [mean - half, mean + half] if len(values) > 1 else [None, None]
        pooled |= {measure: mean, f"{measure}_ci": interval, f"{measure}_by_seed": values}
    return pooled
