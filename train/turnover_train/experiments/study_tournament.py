"""Plays a sweep's methods against each other within each game, pooled over seeds."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict
from itertools import permutations
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from turnover_agents.core.code_files import check_stored_names
from turnover_agents.evaluation.results import Result
from turnover_agents.evaluation.tournament import run_tournament
from turnover_agents.evaluation.tournament_games import Terms
from turnover_agents.parallel.workers import Jobs, workers_for
from turnover_env.engine.dealing import derive_seed
from turnover_env.errors import InputError
from turnover_env.options import Setup
from turnover_train.experiments.estimates import Samples
from turnover_train.experiments.layout import Layout
from turnover_train.experiments.run_groups import Run, find_groups
from turnover_train.experiments.sweep_folder import folder_name
from turnover_train.runs.run_agent import agent_name, way_of_playing


class Heat(NamedTuple):
    """A round robin of one run of each method. Heats share no run and no deal."""

    game: Setup
    number: int  # within its game
    runs: dict[str, Run]  # by method

    def entrant(self, method: str) -> str:
        """The name of the agent that plays for `method`."""
        run = self.runs[method]
        return agent_name(run.path, run.config)

    def entrants(self) -> list[str]:
        """The names of the agents of all methods."""
        return [self.entrant(method) for method in self.runs]


def plan_heats(study: Path, trusted: Iterable[str]) -> list[Heat]:
    """The heats of the sweep in `study`. Its stored code must be the user's own, or `trusted`.

    The first heat of a game has each method's lowest seed, the second its next, and so on.
    """
    groups = find_groups([("", str(study))])
    layout = Layout(groups)
    by_game: dict[Setup, dict[str, list[Run]]] = defaultdict(dict)
    for name, runs in groups.items():
        by_seed = sorted(runs, key=lambda run: run.config.seed)
        by_game[layout.games[name]][layout.methods[name]] = by_seed
    heats = []
    for game, methods in by_game.items():
        most_seeds = max(len(runs) for runs in methods.values())
        for number in range(most_seeds):
            entrants = {
                method: runs[number] for method, runs in methods.items() if number < len(runs)
            }
            if len(entrants) > 1:
                heats.append(Heat(game, number, entrants))
    if not heats:
        raise InputError(f"{study} has no game with finished runs of two methods")
    names = [name for heat in heats for name in heat.entrants()]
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

    `settings` are those of `Terms.of`, without the game's setup.
    """
    games = list(dict.fromkeys(heat.game for heat in heats))
    # For each game, method and opponent: the heats in which those two met, with their results.
    meetings: dict[tuple[Setup, str, str], list[tuple[Heat, Result]]] = defaultdict(list)
    # By default timed games get one process, since other pairings could slow an agent down.
    is_timed = settings.get("time_limit") is not None
    with workers_for(1 if jobs is None and is_timed else jobs) as workers:
        for heat in heats:
            seed = derive_seed("heat", settings.get("seed", 0), heat.number)
            terms = Terms.of(**{**settings, "seed": seed, **asdict(heat.game)})
            folder = out / folder_name(games.index(heat.game) + 1, str(heat.game))
            standings = run_tournament(
                heat.entrants(),
                terms,
                folder / f"heat-{heat.number}",
                resume=resume,
                progress=progress,
                jobs=workers if slurm is None else jobs,
                slurm=slurm,
            )
            for method, opponent in permutations(heat.runs, 2):
                result = standings.results[heat.entrant(method), heat.entrant(opponent)]
                meetings[heat.game, method, opponent].append((heat, result))
    return [
        _pooled(game, method, opponent, played)
        for (game, method, opponent), played in meetings.items()
    ]


def _pooled(
    game: Setup, method: str, opponent: str, played: list[tuple[Heat, Result]]
) -> dict[str, Any]:
    """The result of `method` against `opponent` over all their heats, as JSON values."""
    results = [result for _, result in played]
    first_heat, _ = played[0]
    run = first_heat.runs[method]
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
        if None in values:  # there are no winnings without a stake
            continue
        pooled[measure], pooled[f"{measure}_ci"] = _mean_across_seeds(values)
        pooled[f"{measure}_by_seed"] = values
    return pooled


def _mean_across_seeds(values: list[float]) -> tuple[float, list[float | None]]:
    """The mean and its 95% interval. A single seed has the interval [None, None]."""
    # Each heat has its own deals, so the spread across seeds includes their luck.
    samples = Samples(
        positions=np.zeros(1), values=np.array(values)[:, None], shared_error=np.zeros(1)
    )
    estimate = samples.estimate("mean")
    mean = float(estimate.value[0])
    if len(values) == 1:
        return mean, [None, None]
    half_width = float(estimate.half[0])
    return mean, [mean - half_width, mean + half_width]
