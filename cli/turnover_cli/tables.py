"""Results as tables for a terminal."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from turnover_agents import Result
from turnover_agents.results import Interval
from turnover_agents.sequential import Verdict


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """The first column is names, and the rest are figures."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for column, heading in enumerate(headings):
        table.add_column(Text(heading), justify="right" if column else "left")
    for row in rows:
        table.add_row(*map(Text, row))  # as Text, brackets in a name are not read as markup
    # Wider than any table, since rich would cut figures short to fit a narrow terminal.
    Console(width=10_000).print(table)


def with_interval(value: float, interval: Interval, form: str) -> str:
    """Such as `+4.21 ±0.10`. An interval cut short by a bound shows its longer side."""
    half = max(value - interval[0], interval[1] - value)
    return f"{value:{form}} ±{half:{form.lstrip('+')}}"


def describe(episode: str, deals: int) -> str:
    return f"{'rounds' if episode == 'round' else 'matches'}, {deals:,} paired deals"


def print_verdicts(verdicts: Sequence[Verdict]) -> None:
    """One agent's sequential tests, a row for each opponent."""
    agent, test = verdicts[0].result.agent, verdicts[0].hypotheses
    print(f"{agent}: is its margin 0 or {test.margin:+g}? Error rate {100 * test.error:g}%")
    print_table(
        ["opponent", "verdict", "paired deals", "margin", f"LLR (bound ±{test.bound:.2f})"],
        (
            [
                v.result.opponent,
                v.decision,
                f"{v.result.deals:,}",
                with_interval(v.result.margin, v.result.margin_ci, "+.2f"),
                f"{v.log_likelihood_ratio:+.2f}",
            ]
            for v in verdicts
        ),
    )


def print_results(results: Sequence[Result]) -> None:
    """One agent's results, a row for each opponent."""
    first = results[0]
    print(f"{first.agent}: {describe(first.episode, first.deals)}, 95% intervals")
    roles = ["as dealer", "as non-dealer"] if first.as_dealer else []
    rows = [
        [
            result.opponent,
            with_interval(result.share, result.share_ci, ".3f"),
            *(
                with_interval(part.margin, part.margin_ci, "+.2f")
                for part in (result, result.as_dealer, result.as_non_dealer)
                if part
            ),
        ]
        for result in results
    ]
    print_table(["opponent", "share", "margin", *roles], rows)
