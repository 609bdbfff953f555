"""Tables for a terminal: the shared layout, and the results of evaluations."""

import math
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from turnover_agents import ReplyTotals, Result
from turnover_agents.core.text import one_line
from turnover_agents.evaluation.conditions import Conditions
from turnover_agents.evaluation.lineups import Lineup
from turnover_agents.evaluation.results import Summary
from turnover_agents.evaluation.sequential import Verdict
from turnover_agents.evaluation.statistics import Interval
from turnover_agents.text.replies import CAUSES, TOKENS
from turnover_cli.output.writer import say
from turnover_env.options import GameOptions

_NUMBER_FORMATS = {"margin": "+.2f", "share": ".3f"}


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print a table whose first column holds names, and whose other columns hold numbers."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for column, heading in enumerate(headings):
        table.add_column(Text(one_line(heading)), justify="left" if column == 0 else "right")
    for row in rows:
        # `Text` keeps rich from reading brackets in a name as markup.
        table.add_row(*(Text(one_line(cell)) for cell in row))
    # The console is wider than any table, since rich would cut numbers to fit a narrow terminal.
    Console(width=10_000).print(table)


def with_interval(value: float, interval: Interval, form: str) -> str:
    """Text such as `+4.21 ±0.10`. An asymmetric interval shows its longer side."""
    half_width = max(value - interval[0], interval[1] - value)
    unsigned_form = form.lstrip("+")
    return f"{value:{form}} ±{half_width:{unsigned_form}}"


def measured(summary: Summary, measure: str) -> str:
    """The "margin", the "share" or the "winnings", with its interval."""
    value = getattr(summary, measure)
    low, high = getattr(summary, f"{measure}_ci")
    form = _NUMBER_FORMATS.get(measure)
    if form is None:
        # Winnings grow with the stake, so they get the decimals that show two digits of the ±.
        magnitude = math.floor(math.log10((high - low) / 2))
        form = f"+.{max(1 - magnitude, 0)}f"
    return with_interval(value, (low, high), form)


def conditions_text(conditions: Conditions) -> str:
    """Text such as `matches to 50 from 40-40 with 52 cards, for a stake of 2`."""
    game, scores = conditions.game, conditions.scores
    if not game.is_match:
        text = "rounds"
    elif any(scores):
        text = f"matches to {game.target:,} from {scores[0]}-{scores[1]}"
    elif game.target != GameOptions.target:
        text = f"matches to {game.target:,}"
    else:
        text = "matches"
    text += f" with {game.setup}"
    if conditions.stake is not None:
        text += f", for a stake of {game.stake:,.10g}"
    return text


def evaluation_text(conditions: Conditions, deals: int) -> str:
    """Text such as `rounds with 52 cards, 1,000 paired deals`."""
    return f"{conditions_text(conditions)}, {deals:,} paired deals"


def print_results(results: Sequence[Result], conditions: Conditions) -> None:
    """Print one agent's results, with a row for each opponent."""
    first = results[0]
    say(f"{one_line(first.agent)}: {evaluation_text(conditions, first.deals)}, 95% intervals")
    measures = ["share", "margin"]
    if conditions.stake is not None:
        measures.insert(0, "winnings")
    roles = ["as dealer", "as non-dealer"] if first.as_dealer else []
    rows = []
    for result in results:
        overall = [measured(result, measure) for measure in measures]
        parts = result.as_dealer, result.as_non_dealer
        by_role = [measured(part, "margin") for part in parts if part]
        rows.append([result.opponent, *overall, *by_role])
    print_table(["opponent", *measures, *roles], rows)
    _print_forfeits(results)
    print_networks(results)


def print_verdicts(verdicts: Sequence[Verdict], conditions: Conditions) -> None:
    """Print one agent's sequential tests, with a row for each opponent."""
    results = [verdict.result for verdict in verdicts]
    test = verdicts[0].hypotheses
    values = f"0 or {test.margin:+g} a round" if test.share is None else f"0.5 or {test.share:g}"
    say(
        f"{one_line(results[0].agent)}, in {conditions_text(conditions)}: "
        f"is its {test.measure} {values}? Error rate {100 * test.error:g}%"
    )
    measures = [test.measure]
    if conditions.stake is not None:
        measures.append("winnings")
    rows = []
    for verdict, result in zip(verdicts, results, strict=True):
        figures = [measured(result, measure) for measure in measures]
        ratio = f"{verdict.log_likelihood_ratio:+.2f}"
        rows.append([result.opponent, verdict.decision, f"{result.deals:,}", *figures, ratio])
    headings = ["opponent", "verdict", "paired deals", *measures, f"LLR (bound ±{test.bound:.2f})"]
    print_table(headings, rows)
    _print_forfeits(results)
    print_networks(results)


def _print_forfeits(results: Sequence[Result]) -> None:
    rows = []
    for result in results:
        if result.forfeits or result.opponent_forfeits:
            counts = 2 * result.deals, result.forfeits, result.opponent_forfeits
            unaffected = result.without_forfeits
            margin = measured(unaffected, "margin") if unaffected else "none"
            rows.append([result.opponent, *(f"{count:,}" for count in counts), margin])
    if rows:
        say("\nA forfeit counts above as losing every remaining trick")
        print_table(
            ["opponent", "episodes", "agent's forfeits", "opponent's", "margin in deals without"],
            rows,
        )


def print_lineups(lineups: Iterable[Lineup]) -> None:
    """Say what each name such as `champion` or `nash` stood for, since a release may change it."""
    distinct = dict.fromkeys((each.name, each.network, each.nash_reward) for each in lineups)
    networks, equilibria = [], []
    for name, network, nash_reward in distinct:
        # A name such as `quick-2` already says which network it is.
        if network and not all(part in name for part in network.split("+")):
            networks.append(f"{name} = {network}")
        if nash_reward:
            equilibria.append(f"{name} has reward={nash_reward}")
    if networks:
        say(one_line(f"Networks: {'; '.join(networks)}"))
    if equilibria:
        say(one_line(f"Equilibria: {'; '.join(equilibria)}"))


def print_networks(results: Iterable[Result]) -> None:
    """Call `print_lineups` for both players of each result."""
    lineups = []
    for result in results:
        agent = Lineup(result.agent, result.agent_network, result.agent_nash_reward)
        opponent = Lineup(result.opponent, result.opponent_network, result.opponent_nash_reward)
        lineups += [agent, opponent]
    print_lineups(lineups)


def print_replies(players: Iterable[tuple[str, ReplyTotals | None]]) -> None:
    """Print the calls, rejected replies and tokens of each player that is a language model."""
    models = [(name, totals) for name, totals in players if totals]
    if not models:
        return
    _, first_totals = models[0]
    say(
        f"\nReplies to version {first_totals.prompt_version} of the prompt. "
        "In brackets: those that forfeited, since they answered a retry"
    )
    headings = [name.replace("_", " ") for name in (*CAUSES, *TOKENS)]
    rows = [[name, *_reply_cells(totals)] for name, totals in models]
    print_table(["model", "calls", *headings], rows)
    if any(totals.rejected["cut_off"] for _, totals in models):
        say(
            "A reply that is cut off plays no card. Raise the limit with ,max_tokens=N or, where "
            "the server wants that, ,max_completion_tokens=N. The server's context must hold it."
        )


def _reply_cells(totals: ReplyTotals) -> list[str]:
    rejected = [f"{totals.rejected[cause]:,} ({totals.forfeits[cause]:,})" for cause in CAUSES]
    tokens = ["unknown" if count is None else f"{count:,}" for count in totals.tokens.values()]
    return [f"{totals.calls:,}", *rejected, *tokens]
