"""`turnover tournament`."""

import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from turnover_agents.core.agent_spec import parse
from turnover_agents.core.checkpoint_files import is_existing_path
from turnover_agents.core.code_files import SWEEP_MANIFEST
from turnover_agents.core.files import write_atomically
from turnover_agents.core.name_syntax import split_agent
from turnover_agents.core.protocol import ServiceError
from turnover_agents.evaluation.standings import Standings
from turnover_agents.evaluation.terms import Terms
from turnover_agents.evaluation.tournament import roster, run_tournament, stored
from turnover_agents.parallel.process import WorkerDiedError
from turnover_agents.text.replies import ReplyTotals
from turnover_cli import flags
from turnover_cli.output.formats import csv_text, json_report
from turnover_cli.output.messages import note, printable, say
from turnover_cli.output.paths import output_folder
from turnover_cli.output.progress import games_bar
from turnover_cli.output.reply_tables import print_replies
from turnover_cli.output.shell import shell_line
from turnover_cli.output.tables import (
    describe,
    measured,
    print_networks,
    print_table,
    with_interval,
)
from turnover_env.errors import InputError
from turnover_env.size import overridden
from turnover_env.text_files import user_path

DEFAULT_TIME_LIMIT = 2.0
_ISOLATE_HELP = "Run each agent in its own process, with a time limit. This is not a sandbox."


@flags.game_flags()
def command(
    agents: Annotated[list[str] | None, flags.argument("[AGENT]...", flags.AGENT_HELP)] = None,
    snapshots: Annotated[
        list[str] | None, flags.option("RUN", "Add a run's saved agents. May be repeated.")
    ] = None,
    deals: Annotated[int | None, flags.count("Paired deals per pairing. Default: 500.")] = None,
    episode: flags.Episode = None,
    target: flags.Target = None,
    stake: flags.Stake = None,
    scores: flags.Scores = None,
    seed: Annotated[int | None, flags.count("The seed of the deals. Default: 0.")] = None,
    isolate: Annotated[bool, typer.Option("--isolate", help=_ISOLATE_HELP)] = False,
    time_limit: Annotated[
        float | None, flags.option("SECONDS", "For one move; implies --isolate. Default: 2.")
    ] = None,
    trust: flags.Trust = None,
    out: flags.Out = None,
    resume: flags.Resume = False,
    jobs: flags.Jobs = None,
    slurm: flags.Slurm = False,
    slurm_set: flags.SlurmSet = None,
    as_json: flags.Json = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print the pairings as CSV.")] = False,
    **size: Any,
) -> None:
    """Play a round robin, for a cross table and ratings. Name a sweep to compare its methods."""
    if as_json and as_csv:
        raise InputError("choose one of --json and --csv; both are always saved in the folder")
    out = output_folder(out, "tournament", resume=resume)
    settings = stored(out).get("terms", {}) if resume else {}
    agents = [*(agents or []), *(file for folder in snapshots or [] for file in _snapshots(folder))]
    study = _study(agents)
    if study and flags.given(**size):
        raise InputError(
            "a sweep's runs play the games that they were trained on: drop those flags"
        )
    if trust and not study:
        raise InputError("--trust is for a sweep. Otherwise, name the agent with its code")
    if settings:
        settings = overridden(settings, flags.given(**size))
    elif not study:
        settings = asdict(flags.chosen_size(size, agents))
    settings |= flags.given(deals=deals, seed=seed, time_limit=time_limit)
    settings |= flags.conditions(episode, target, stake, scores)
    if isolate and settings.get("time_limit") is None:
        settings["time_limit"] = DEFAULT_TIME_LIMIT
    how: dict[str, Any] = {"jobs": jobs, "slurm": flags.slurm_options(slurm, slurm_set)}
    if study:
        from turnover_cli.studies import play_study, print_study  # loads scipy

        terms, results, texts = play_study(
            study, settings, out, trusted=trust or (), resume=resume, **how
        )
        if as_json or as_csv:
            _print_file(texts["results.json" if as_json else "results.csv"])
        else:
            print_study(results, _main_measure(terms), terms.deals)
            say(f"\nJSON and CSV are in {out}")
        return
    terms = Terms.of(**settings)
    entrants = len(roster(agents, out))
    total = entrants * (entrants - 1) * terms.deals
    try:
        with redirect_stdout(sys.stderr), games_bar(total) as bar:
            standings = run_tournament(
                agents, terms, out, resume=resume, progress=bar.update, **how
            )
    except (KeyboardInterrupt, ServiceError, WorkerDiedError):
        # A stored name of code or of a server is used only if the command names it again.
        again = [name for name in roster(agents, out) if parse(name).code_names()]
        words = ["turnover", "tournament", *again, "--out", str(out), "--resume"]
        if stored(out):
            note(f"Finished pairings and calls are saved. Continue with: {shell_line(*words)}")
        raise

    report = terms.keywords() | standings.to_dict()
    texts = {
        "results.json": json_report(**report),
        "results.csv": csv_text(report["results"]),
        "ratings.csv": csv_text(report["ratings"]),
    }
    for name, text in texts.items():
        write_atomically(out / name, text.encode())
    from turnover_cli.output.plots import plot_ratings  # loads matplotlib

    title = describe(terms.conditions, terms.deals)
    plot_ratings(standings.entries, title, out / "ratings.png")
    if as_json or as_csv:
        _print_file(texts["results.json" if as_json else "results.csv"])
    else:
        _print_standings(standings, title, terms)
        say(f"\nJSON, CSV and a plot are in {out}")


def _study(agents: list[str]) -> Path | None:
    """The sweep that `agents` name, if any."""
    sweeps = [name for name in agents if is_existing_path(f"{name}/{SWEEP_MANIFEST}")]
    if sweeps and len(agents) > 1:
        raise InputError(f"{sweeps[0]} is a sweep, whose methods play each other: name it alone")
    return user_path(sweeps[0]) if sweeps else None


def _main_measure(terms: Terms) -> str:
    if terms.conditions.stake:
        return "winnings"
    return "share" if terms.conditions.game.is_match else "margin"


def _print_file(text: str) -> None:
    print(printable(text) if sys.stdout.isatty() else text, end="")


def _snapshots(run: str) -> list[str]:
    """The agents saved in a run. Any `,key=value` after the run's name is added to each."""
    from turnover_train.runs.run_folder import RunFolder  # loads torch

    folder = split_agent(run).source
    if files := RunFolder(user_path(folder)).snapshots():
        return [f"{file}{run.removeprefix(folder)}" for file in files]
    raise InputError(f"{folder} is not a run folder with snapshots")


def _print_standings(standings: Standings, title: str, terms: Terms) -> None:
    entries = standings.entries
    measure = _main_measure(terms)

    def cell(agent: str, opponent: str) -> str:
        return "" if agent == opponent else measured(standings.results[agent, opponent], measure)

    say(f"The row's {measure} against the column: {title}, 95% intervals")
    print_table(
        ["agent", "Elo", *(str(rank) for rank in range(1, len(entries) + 1))],
        (
            [
                f"{rank} {entry.agent}",
                with_interval(entry.rating, entry.rating_ci, "+.0f"),
                *(cell(entry.agent, other.agent) for other in entries),
            ]
            for rank, entry in enumerate(entries, start=1)
        ),
    )
    print_networks(standings.results.values())
    if faulty := [entry for entry in entries if any(entry.faults.values())]:
        say("\nEpisodes lost by a fault")
        print_table(
            ["agent", *faulty[0].faults],
            ([entry.agent, *map(str, entry.faults.values())] for entry in faulty),
        )
    replies = {
        entry.agent: ReplyTotals.sum(
            result.agent_replies
            for result in standings.results.values()
            if result.agent == entry.agent
        )
        for entry in entries
    }
    print_replies(replies.items())
