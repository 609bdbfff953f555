"""Results as tables for a terminal."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from turnover_agents import Result
from turnover_agents.evaluation.intervals import Interval
from turnover_agents.evaluation.results import Summary
from turnover_agents.evaluation.sequential import Verdict
from turnover_cli.output.messages import one_line
from turnover_env.size import FULL, Size


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print a table whose first column holds names, and whose other columns hold numbers."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for column, heading in enumerate(headings):
        table.add_column(Text(one_line(heading)), justify="right" if column else "left")
    for row in rows:
        # As Text, brackets in a name are not read as markup.
        table.add_row(*(Text(one_line(cell)) for cell in row))
    # Wider than any table, since rich would truncate numbers to fit a narrow terminal.
    Console(width=10_000).print(table)


def with_interval(value: float, interval: Interval, form: str) -> str:
    """Text such as `+4.21 ±0.10`. An asymmetric interval shows its longer side."""
    half = max(value - interval[0], interval[1] - value)
    return f"{value:{form}} ±{half:{form.lstrip('+')}}"


def measured(summary: Summary, measure: str) -> str:
    """The "margin" or the "share", with its interval."""
    if measure == "margin":
        return with_interval(summary.margin, summary.margin_ci, "+.2f")
    return with_interval(summary.share, summary.share_ci, ".3f")


def describe_game(episode: str, size: Size) -> str:
    return f"{'rounds' if episode == 'round' else 'matches'} with {size}"


def describe(episode: str, deals: int, size: Size = FULL) -> str:
    return f"{describe_game(episode, size)}, {deals:,} paired deals"


def print_verdicts(verdicts: Sequence[Verdict], size: Size) -> None:
    """One agent's sequential tests, a row for each opponent."""
    first, test = verdicts[0].result, verdicts[0].hypotheses
    measure = test.measure
    values = f"0 or {test.margin:+g} a round" if test.share is None else f"0.5 or {test.share:g}"
    print(
        f"{one_line(first.agent)}, in {describe_game(first.episode, size)}: "
        f"is its {measure} {values}? Error rate {100 * test.error:g}%"
    )
    print_table(
        ["opponent", "verdict", "paired deals", measure, f"LLR (bound ±{test.bound:.2f})"],
        (
            [
                v.result.opponent,
                v.decision,
                f"{v.result.deals:,}",
                measured(v.result, measure),
                f"{v.log_likelihood_ratio:+.2f}",
            ]
            for v in verdicts
        ),
    )


def print_results(results: Sequence[Result], size: Size) -> None:
    """One agent's results, a row for each opponent."""
    first = results[0]
    print(f"{one_line(first.agent)}: {describe(first.episode, first.deals, size)}, 95% intervals")
    roles = ["as dealer", "as non-dealer"] if first.as_dealer else []
    rows = [
        [
            result.opponent,
            measured(result, "share"),
            *(
                measured(part, "margin")
                for part in (result, result.as_dealer, result.as_non_dealer)
                if part
            ),
        ]
        for result in results
    ]
    print_table(["opponent", "share", "margin", *roles], rows)
