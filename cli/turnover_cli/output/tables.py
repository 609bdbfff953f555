"""Results as tables for a terminal."""

import math
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from turnover_agents import Result
from turnover_agents.core.text import one_line
from turnover_agents.evaluation.conditions import Conditions
from turnover_agents.evaluation.intervals import Interval
from turnover_agents.evaluation.lineups import Lineup
from turnover_agents.evaluation.results import Summary
from turnover_agents.evaluation.sequential import Verdict
from turnover_env.options import GameOptions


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
    """The "margin", the "share" or the "winnings", with its interval."""
    value, (low, high) = getattr(summary, measure), getattr(summary, f"{measure}_ci")
    form = {"margin": "+.2f", "share": ".3f"}.get(measure)
    if form is None:
        # Enough decimals to show two digits of the interval, whatever the stake.
        form = f"+.{max(1 - math.floor(math.log10((high - low) / 2)), 0)}f"
    return with_interval(value, (low, high), form)


def describe_game(conditions: Conditions) -> str:
    """Text such as `matches to 50 from 40-40 with 52 cards, for a stake of 2`."""
    game, scores = conditions.game, conditions.scores
    kind = "matches" if game.is_match else "rounds"
    if game.is_match and (game.target != GameOptions.target or any(scores)):
        kind += f" to {game.target:,}" + " from {}-{}".format(*scores) * any(scores)
    money = "" if conditions.stake is None else f", for a stake of {game.stake:,.10g}"
    return f"{kind} with {game.size}{money}"


def describe(game: Conditions, deals: int) -> str:
    return f"{describe_game(game)}, {deals:,} paired deals"


def print_lineups(lineups: Iterable[Lineup]) -> None:
    """Say what each name such as `champion` or `nash` stood for, since that may change."""
    distinct = dict.fromkeys((each.name, each.network, each.nash_reward) for each in lineups)
    networks = [
        f"{name} = {network}"
        for name, network, _ in distinct
        if network and not all(part in name for part in network.split("+"))
    ]
    rewards = [f"{name} has reward={reward}" for name, _, reward in distinct if reward]
    for heading, parts in ("Networks", networks), ("Equilibria", rewards):
        if parts:
            print(one_line(f"{heading}: {'; '.join(parts)}"))


def print_networks(results: Iterable[Result]) -> None:
    """`print_lineups` for both players of each result."""
    lineups = []
    for r in results:
        lineups.append(Lineup(r.agent, r.agent_network, r.agent_nash_reward))
        lineups.append(Lineup(r.opponent, r.opponent_network, r.opponent_nash_reward))
    print_lineups(lineups)


def _print_forfeits(results: Sequence[Result]) -> None:
    if faulty := [result for result in results if result.forfeits or result.opponent_forfeits]:
        print("\nA forfeit counts above as losing every remaining trick")
        print_table(
            ["opponent", "episodes", "agent's forfeits", "opponent's", "margin in deals without"],
            (
                [
                    r.opponent,
                    *(f"{n:,}" for n in (2 * r.deals, r.forfeits, r.opponent_forfeits)),
                    measured(r.without_forfeits, "margin") if r.without_forfeits else "none",
                ]
                for r in faulty
            ),
        )


def print_verdicts(verdicts: Sequence[Verdict], game: Conditions) -> None:
    """One agent's sequential tests, a row for each opponent."""
    first, test = verdicts[0].result, verdicts[0].hypotheses
    measure = test.measure
    values = f"0 or {test.margin:+g} a round" if test.share is None else f"0.5 or {test.share:g}"
    print(
        f"{one_line(first.agent)}, in {describe_game(game)}: "
        f"is its {measure} {values}? Error rate {100 * test.error:g}%"
    )
    shown = [measure] + ["winnings"] * (game.stake is not None)
    print_table(
        ["opponent", "verdict", "paired deals", *shown, f"LLR (bound ±{test.bound:.2f})"],
        (
            [
                v.result.opponent,
                v.decision,
                f"{v.result.deals:,}",
                *(measured(v.result, name) for name in shown),
                f"{v.log_likelihood_ratio:+.2f}",
            ]
            for v in verdicts
        ),
    )
    _print_forfeits([v.result for v in verdicts])
    print_networks(v.result for v in verdicts)


def print_results(results: Sequence[Result], game: Conditions) -> None:
    """One agent's results, a row for each opponent."""
    first = results[0]
    print(f"{one_line(first.agent)}: {describe(game, first.deals)}, 95% intervals")
    roles = ["as dealer", "as non-dealer"] if first.as_dealer else []
    leading = ["winnings"] * (game.stake is not None) + ["share"]
    rows = [
        [
            result.opponent,
            *(measured(result, name) for name in leading),
            *(
                measured(part, "margin")
                for part in (result, result.as_dealer, result.as_non_dealer)
                if part
            ),
        ]
        for result in results
    ]
    print_table(["opponent", *leading, "margin", *roles], rows)
    _print_forfeits(results)
    print_networks(results)
