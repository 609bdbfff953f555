"""`turnover tournament`."""

import json
import shlex
import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import Any

from turnover_agents.core.files import write_atomically
from turnover_agents.core.names import split_options
from turnover_agents.evaluation.standings import Standings
from turnover_agents.evaluation.tournament import Terms, roster, run_tournament, stored
from turnover_cli.output.messages import note, printable, say
from turnover_cli.output.output_paths import output_folder
from turnover_cli.output.spreadsheets import as_csv_text
from turnover_cli.output.tables import describe, measured, print_table, with_interval
from turnover_cli.tasks.scoring import JSON_VERSION, games_bar
from turnover_env.errors import InputError
from turnover_env.text_files import user_path

DEFAULT_TIME_LIMIT = 2.0


def run(
    agents: list[str],
    *,
    snapshots: list[str],
    flags: dict[str, Any],
    isolate: bool,
    out: Path | None,
    resume: bool,
    as_json: bool,
    as_csv: bool,
) -> None:
    """`flags` are the terms, None where the user gave no flag."""
    if as_json and as_csv:
        raise InputError("choose one of --json and --csv; both are always saved in the folder")
    out = output_folder(out, "tournament", resume=resume)
    settings = (stored(out) if resume else {}) | {k: v for k, v in flags.items() if v is not None}
    settings = {key: value for key, value in settings.items() if key in flags}
    agents = [*agents, *(file for folder in snapshots for file in _snapshots(folder))]
    if isolate and settings.get("time_limit") is None:
        settings["time_limit"] = DEFAULT_TIME_LIMIT
    terms = Terms(**settings)
    entrants = len(roster(agents, out))
    total = entrants * (entrants - 1) * terms.deals
    try:
        with redirect_stdout(sys.stderr), games_bar(total) as bar:
            standings = run_tournament(agents, terms, out, resume=resume, progress=bar.update)
    except KeyboardInterrupt:
        again = f"turnover tournament --out {shlex.quote(str(out))} --resume"
        note(f"Finished pairings are saved. Continue with: {again}")
        raise

    report = {"format_version": JSON_VERSION, **asdict(terms), **standings.to_dict()}
    texts = {
        "results.json": json.dumps(report, indent=2) + "\n",
        "results.csv": as_csv_text(report["results"]),
        "ratings.csv": as_csv_text(report["ratings"]),
    }
    for name, text in texts.items():
        write_atomically(out / name, text.encode())
    from turnover_cli.output.plots import plot_ratings

    title = describe(terms.episode, terms.deals)
    plot_ratings(standings.entries, title, out / "ratings.png")
    if as_json or as_csv:
        text = texts["results.json" if as_json else "results.csv"]
        print(printable(text) if sys.stdout.isatty() else text, end="")
    else:
        _print(standings, title, terms.episode)
        say(f"\nJSON, CSV and a plot are in {out}")


def _snapshots(run: str) -> list[str]:
    """The agents saved in a run. Options that follow its name go to each."""
    from turnover_train.runs.run_folder import RunFolder  # loads torch

    folder, _ = split_options(run)
    if files := RunFolder(user_path(folder)).snapshots():
        return [f"{file}{run.removeprefix(folder)}" for file in files]
    raise InputError(f"{folder} is not a run folder with snapshots")


def _print(standings: Standings, title: str, episode: str) -> None:
    entries = standings.entries
    measure = "margin" if episode == "round" else "share"

    def cell(agent: str, opponent: str) -> str:
        return "" if agent == opponent else measured(standings.results[agent, opponent], measure)

    say(f"The row's {measure} against the column: {title}, 95% intervals")
    print_table(
        ["agent", "Elo", *(str(place) for place in range(1, len(entries) + 1))],
        (
            [
                f"{place} {entry.agent}",
                with_interval(entry.rating, entry.rating_ci, "+.0f"),
                *(cell(entry.agent, other.agent) for other in entries),
            ]
            for place, entry in enumerate(entries, start=1)
        ),
    )
    if faulty := [entry for entry in entries if any(entry.faults.values())]:
        say("\nEpisodes lost by a fault")
        print_table(
            ["agent", *faulty[0].faults],
            ([entry.agent, *map(str, entry.faults.values())] for entry in faulty),
        )
