"""`turnover tournament` for a sweep: method against method in each game."""

import sys
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import asdict
from itertools import groupby
from pathlib import Path
from typing import Any

from turnover_agents.core.files import write_atomically
from turnover_agents.evaluation.terms import Terms
from turnover_cli.output.formats import csv_text, json_report
from turnover_cli.output.messages import note, say
from turnover_cli.output.progress import games_bar
from turnover_cli.output.shell import shell_line
from turnover_cli.output.tables import print_table, with_interval
from turnover_env.errors import InputError
from turnover_env.size import FULL, Size
from turnover_train.experiments.study_tournament import plan_heats, play_heats


def play_study(
    study: Path,
    settings: dict[str, Any],
    out: Path,
    *,
    trusted: Sequence[str],
    resume: bool,
    **how: Any,
) -> tuple[Terms, list[dict[str, Any]], dict[str, str]]:
    """Play, and save the results. Returns the terms, the results, and each saved file's text."""
    terms, heats = Terms.of(**settings), plan_heats(study, trusted)
    if out.exists() and any(out.iterdir()) and not resume:
        raise InputError(f"{out} is not empty: continue in it with --resume, or choose another")
    total = sum(len(heat.runs) * (len(heat.runs) - 1) * terms.deals for heat in heats)
    try:
        with redirect_stdout(sys.stderr), games_bar(total) as bar:
            results = play_heats(heats, settings, out, resume=resume, progress=bar.update, **how)
    except KeyboardInterrupt:
        note(f"Continue with the same command and --out {shell_line(out)} --resume")
        raise
    shared = {key: value for key, value in terms.keywords().items() if key not in asdict(FULL)}
    texts = {
        "results.json": json_report(study=str(study), **shared, results=results),
        "results.csv": csv_text(results),
    }
    for name, text in texts.items():
        write_atomically(out / name, text.encode())
    return terms, results, texts


def print_study(results: Sequence[Mapping[str, Any]], measure: str, deals: int) -> None:
    """A cross table for each game."""
    say(
        f"The row's {measure} against the column, on {deals:,} paired deals for each seed, "
        "with 95% intervals across seeds"
    )
    for game, rows in groupby(results, lambda result: result["game"]):
        by_pair = {(result["method"], result["opponent"]): result for result in rows}
        played = {method: result["played"] for (method, _), result in by_pair.items()}
        say(f"\n{Size(**game)}")
        print_table(
            ["method", "played", *played],
            (
                [method, way, *(_cell(by_pair.get((method, other)), measure) for other in played)]
                for method, way in played.items()
            ),
        )
    if forfeits := sum(result["forfeits"] for result in results):
        say(f"\n{forfeits:,} episodes were lost by a fault. results.json says by whom.")


def _cell(result: Mapping[str, Any] | None, measure: str) -> str:
    if result is None:
        return ""
    form = ".3f" if measure == "share" else "+.2f"
    if result["seeds"] == 1:
        return f"{result[measure]:{form}} (one seed)"
    return with_interval(result[measure], result[f"{measure}_ci"], form)
