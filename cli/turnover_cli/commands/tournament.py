"""`turnover tournament`: a round robin of agents, or of a sweep's methods in each of its games."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from turnover_agents.core import store
from turnover_agents.core.agent_spec import parse
from turnover_agents.core.checkpoint_files import is_existing_path
from turnover_agents.core.name_syntax import split_agent
from turnover_agents.core.protocol import ServiceError
from turnover_agents.evaluation.standings import Standings
from turnover_agents.evaluation.tournament import roster, run_tournament, stored_settings
from turnover_agents.evaluation.tournament_games import Terms
from turnover_agents.parallel.process import WorkerDiedError
from turnover_cli import flags
from turnover_cli.output import writer
from turnover_cli.output.paths import output_folder, require_empty_unless_resuming, shell_line
from turnover_cli.output.tables import evaluation_text
from turnover_cli.output.tournament_tables import print_standings, print_study
from turnover_env.errors import InputError
from turnover_env.options import SETUP_OPTIONS, overridden
from turnover_env.text_files import user_path

DEFAULT_TIME_LIMIT = 2.0
_SNAPSHOTS_HELP = "Add the agents that a run saved during training. May be repeated."
_DEALS_HELP = "The number of paired deals for each pair of agents. Default: 500."
_ISOLATE_HELP = "Run each agent in its own process, with a time limit. This is not a sandbox."
_TIME_LIMIT_HELP = "The time allowed for one move. Implies --isolate. Default: 2."


class _Launch(NamedTuple):
    """Where and how a tournament's games are played."""

    out: Path
    resume: bool
    jobs: int | None
    slurm: dict[str, Any] | None


@flags.game_flags()
def command(
    agents: Annotated[list[str] | None, flags.argument("[AGENT]...", flags.AGENT_HELP)] = None,
    snapshots: Annotated[list[str] | None, flags.option("RUN", _SNAPSHOTS_HELP)] = None,
    deals: Annotated[int | None, flags.count(_DEALS_HELP)] = None,
    episode: flags.Episode = None,
    target: flags.Target = None,
    stake: flags.Stake = None,
    scores: flags.Scores = None,
    seed: Annotated[int | None, flags.count("The seed of the deals. Default: 0.")] = None,
    isolate: Annotated[bool, flags.switch("--isolate", _ISOLATE_HELP)] = False,
    time_limit: Annotated[float | None, flags.option("SECONDS", _TIME_LIMIT_HELP)] = None,
    trust: flags.Trust = None,
    out: flags.Out = None,
    resume: flags.Resume = False,
    jobs: flags.Jobs = None,
    slurm: flags.Slurm = False,
    slurm_set: flags.SlurmSet = None,
    as_json: flags.Json = False,
    as_csv: Annotated[bool, flags.switch("--csv", "Print the pairings as CSV.")] = False,
    **setup_flags: Any,
) -> None:
    """Play a round robin, for a cross table and ratings. Name a sweep to compare its methods."""
    if as_json and as_csv:
        raise InputError("choose one of --json and --csv; both are always saved in the folder")
    out = output_folder(out, "tournament", resume=resume)
    # `settings` gathers the keywords of `Terms.of`. Flags override those of a resumed tournament.
    settings = stored_settings(out) if resume else {}
    agents = list(agents or [])
    for run in snapshots or []:
        agents += _snapshots_of(run)
    study = _named_sweep(agents)
    setup_changes = flags.given(**setup_flags)
    if study and setup_changes:
        raise InputError(
            "a sweep's runs play the games that they were trained on, "
            "so leave out the flags for the deck, the layout and the rules"
        )
    if trust and not study:
        raise InputError("--trust is for a sweep. Otherwise, name the agent with its code")
    if settings:
        settings = overridden(settings, setup_changes)
    elif not study:
        settings = asdict(flags.chosen_setup(setup_flags, agents))
    settings |= flags.given(deals=deals, seed=seed, time_limit=time_limit)
    settings |= flags.conditions(episode, target, stake, scores)
    if isolate and settings.get("time_limit") is None:
        settings["time_limit"] = DEFAULT_TIME_LIMIT
    launch = _Launch(out, resume, jobs, flags.slurm_options(slurm, slurm_set))
    terms = Terms.of(**settings)

    standings = None
    if study:
        results = _play_study(study, settings, trust or (), launch)
        report = _save_study(study, results, terms, out)
    else:
        standings = _play_round_robin(agents, terms, launch)
        report = _save_round_robin(standings, terms, out)

    if as_json:
        writer.print_json(report)
    elif as_csv:
        writer.print_csv(report["results"])
    elif standings is None:
        print_study(report["results"], terms)
        writer.say(f"\nJSON and CSV are in {out}")
    else:
        print_standings(standings, terms)
        writer.say(f"\nJSON, CSV and a plot are in {out}")


def _snapshots_of(run: str) -> list[str]:
    """The agents saved in a run. Any `,key=value` after the run's name is added to each."""
    from turnover_train.runs.run_folder import RunFolder  # loads torch

    folder = split_agent(run).source
    options = run.removeprefix(folder)
    files = RunFolder(user_path(folder)).snapshots()
    if not files:
        raise InputError(f"{folder} is not a run folder with snapshots")
    return [f"{file}{options}" for file in files]


def _named_sweep(agents: list[str]) -> Path | None:
    """The folder of the sweep that `agents` name, if they name one."""
    sweeps = [name for name in agents if is_existing_path(f"{name}/{store.SWEEP.manifest_name}")]
    if not sweeps:
        return None
    if len(agents) > 1:
        raise InputError(f"{sweeps[0]} is a sweep, whose methods play each other: name it alone")
    return user_path(sweeps[0])


def _game_count(entrants: int, deals: int) -> int:
    """Each pair of entrants plays each deal twice, once from each seat."""
    return entrants * (entrants - 1) * deals


def _play_round_robin(agents: list[str], terms: Terms, launch: _Launch) -> Standings:
    out, resume, jobs, slurm = launch
    total = _game_count(len(roster(agents, out)), terms.deals)
    try:
        with writer.games_progress(total) as advance:
            return run_tournament(
                agents, terms, out, resume=resume, progress=advance, jobs=jobs, slurm=slurm
            )
    except (KeyboardInterrupt, ServiceError, WorkerDiedError):
        if stored_settings(out):
            # A stored agent that runs code or calls a server is used only if it is named again.
            named_again = [name for name in roster(agents, out) if parse(name).code_names()]
            again = shell_line("turnover", "tournament", *named_again, "--out", out, "--resume")
            writer.note(f"Finished pairings and calls are saved. Continue with: {again}")
        raise


def _save_round_robin(standings: Standings, terms: Terms, out: Path) -> dict[str, Any]:
    """Write the results, the ratings and their plot, and return the fields of the JSON."""
    report = terms.keywords() | standings.to_dict()
    writer.save_json(out / "results.json", report)
    writer.save_csv(out / "results.csv", report["results"])
    writer.save_csv(out / "ratings.csv", report["ratings"])
    title = evaluation_text(terms.conditions, terms.deals)
    writer.save_ratings_plot(out / "ratings.png", standings.entries, title)
    return report


def _play_study(
    study: Path, settings: dict[str, Any], trusted: Sequence[str], launch: _Launch
) -> list[dict[str, Any]]:
    """Play a sweep's methods against each other. There is a result for each game and pair."""
    from turnover_train.experiments.study_tournament import plan_heats, play_heats  # loads scipy

    out, resume, jobs, slurm = launch
    heats = plan_heats(study, trusted)
    require_empty_unless_resuming(out, resume=resume)
    deals = Terms.of(**settings).deals
    total = sum(_game_count(len(heat.runs), deals) for heat in heats)
    try:
        with writer.games_progress(total) as advance:
            return play_heats(
                heats, settings, out, resume=resume, progress=advance, jobs=jobs, slurm=slurm
            )
    except KeyboardInterrupt:
        writer.note(f"Continue with the same command and --out {shell_line(out)} --resume")
        raise


def _save_study(
    study: Path, results: list[dict[str, Any]], terms: Terms, out: Path
) -> dict[str, Any]:
    """Write the results, and return the fields of the JSON."""
    # The setup is left out of the shared terms, since each result names its own game.
    shared = {key: value for key, value in terms.keywords().items() if key not in SETUP_OPTIONS}
    report = {"study": str(study), **shared, "results": results}
    writer.save_json(out / "results.json", report)
    writer.save_csv(out / "results.csv", results)
    return report
