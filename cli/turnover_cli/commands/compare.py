"""`turnover compare`."""

import sys
from contextlib import redirect_stdout
from typing import Annotated

import typer

from turnover_cli import flags
from turnover_cli.output.paths import output_folder
from turnover_env.errors import one_of

_RUNS_HELP = "Sweeps, or run folders, which are grouped by their settings, or NAME=PATTERN."
_AT_HELP = "Compare at this point of the axis. Default: the last step of each group."
_FORMAT_HELP = "The format of the curves. May be repeated. Default: png."


def command(
    runs: Annotated[list[str], flags.argument("RUNS...", _RUNS_HELP)],
    metric: Annotated[
        list[str] | None, flags.option("TAG", "May be repeated. Default: the measures of strength.")
    ] = None,
    axis: Annotated[str, flags.option("steps|cpu", "The x axis of the curves.")] = "steps",
    at: Annotated[float | None, flags.option("X", _AT_HELP)] = None,
    baseline: Annotated[
        str | None,
        flags.option("GROUP", "Show each group's difference from this one, in each game."),
    ] = None,
    across: Annotated[
        str | None, flags.option("KEY", "Show the result against this key, for each method.")
    ] = None,
    statistic: Annotated[
        str, flags.option("mean|iqm", "iqm is the interquartile mean of the runs.")
    ] = "mean",
    reference: Annotated[
        list[str] | None, flags.option("AGENT", "A fixed agent, such as nash. May be repeated.")
    ] = None,
    formats: Annotated[
        list[str] | None, typer.Option("--format", metavar="png|pdf|svg", help=_FORMAT_HELP)
    ] = None,
    out: flags.Out = None,
    as_json: flags.Json = False,
) -> None:
    """Compare groups of runs, with intervals across seeds."""
    from turnover_cli.output.comparison import print_comparison, save_comparison
    from turnover_train.experiments.comparison import compare
    from turnover_train.experiments.figures import FORMATS

    for file_format in formats or []:
        one_of("--format", file_format, FORMATS)
    # What a user's agent prints must not end up in the JSON.
    with redirect_stdout(sys.stderr):
        found = compare(
            runs,
            metrics=metric,
            axis=axis,
            at=at,
            baseline=baseline,
            across=across,
            statistic=statistic,
            references=reference or (),
        )
    out = output_folder(out, "compare", resume=False)
    text = save_comparison(found, out, formats or ["png"])
    if as_json:
        print(text, end="")
    else:
        print_comparison(found, out)
