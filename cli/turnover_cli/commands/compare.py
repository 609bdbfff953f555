"""`turnover compare`: tables and curves for groups of runs, with intervals across seeds."""

from typing import Annotated

import typer

from turnover_cli import flags
from turnover_cli.output import writer
from turnover_cli.output.paths import output_folder
from turnover_env.errors import one_of

_RUNS_HELP = (
    "Sweeps or run folders, whose runs are grouped by their settings. "
    "NAME=PATTERN makes one group of the runs that match."
)
_METRIC_HELP = "A logged metric to compare. May be repeated. Default: the measures of strength."
_AT_HELP = "Compare at this point of the axis. Default: the last step of each group."
_BASELINE_HELP = "Show each group's difference from this one, within each game."
_ACROSS_HELP = "Show how each method's result changes with this config key."
_STATISTIC_HELP = "Summarize a group's runs by their mean, or by their interquartile mean."
_REFERENCE_HELP = "Also show the result of a fixed agent, such as nash. May be repeated."
_FORMAT_HELP = "The file format of the curves. May be repeated. Default: png."


def command(
    runs: Annotated[list[str], flags.argument("RUNS...", _RUNS_HELP)],
    metric: Annotated[list[str] | None, flags.option("TAG", _METRIC_HELP)] = None,
    axis: Annotated[str, flags.option("steps|cpu", "The x axis of the curves.")] = "steps",
    at: Annotated[float | None, flags.option("X", _AT_HELP)] = None,
    baseline: Annotated[str | None, flags.option("GROUP", _BASELINE_HELP)] = None,
    across: Annotated[str | None, flags.option("KEY", _ACROSS_HELP)] = None,
    statistic: Annotated[str, flags.option("mean|iqm", _STATISTIC_HELP)] = "mean",
    reference: Annotated[list[str] | None, flags.option("AGENT", _REFERENCE_HELP)] = None,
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

    formats = formats or ["png"]
    for file_format in formats:
        one_of("--format", file_format, FORMATS)
    with writer.prints_to_stderr():
        comparison = compare(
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
    report = save_comparison(comparison, out, formats)
    if as_json:
        writer.print_json(report)
    else:
        print_comparison(comparison, out)
