"""The cross tables of `turnover tournament`, for agents and for the methods of a sweep."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

from turnover_agents import ReplyTotals
from turnover_agents.evaluation.standings import Standings
from turnover_agents.evaluation.tournament_games import Terms
from turnover_cli.output.tables import (
    evaluation_text,
    measured,
    print_networks,
    print_replies,
    print_table,
    with_interval,
)
from turnover_cli.output.writer import say
from turnover_env.options import Setup


def print_standings(standings: Standings, terms: Terms) -> None:
    """Print the ratings and the cross table, then any faults and language models' replies."""
    measure = _main_measure(terms)
    agents = [entry.agent for entry in standings.entries]

    def cell(agent: str, opponent: str) -> str:
        return "" if agent == opponent else measured(standings.results[agent, opponent], measure)

    evaluation = evaluation_text(terms.conditions, terms.deals)
    say(f"The row's {measure} against the column: {evaluation}, 95% intervals")
    ranks, rows = [], []
    for rank, entry in enumerate(standings.entries, start=1):
        rating = with_interval(entry.rating, entry.rating_ci, "+.0f")
        cells = [cell(entry.agent, opponent) for opponent in agents]
        ranks.append(str(rank))
        rows.append([f"{rank} {entry.agent}", rating, *cells])
    print_table(["agent", "Elo", *ranks], rows)
    print_networks(standings.results.values())
    _print_faults(standings)
    print_replies((agent, _replies_of(agent, standings)) for agent in agents)


def print_study(results: Sequence[Mapping[str, Any]], terms: Terms) -> None:
    """Print a cross table of a sweep's methods for each of its games."""
    measure = _main_measure(terms)
    say(
        f"The row's {measure} against the column, on {terms.deals:,} paired deals for each seed, "
        "with 95% intervals across seeds"
    )
    for game, of_game in groupby(results, lambda result: result["game"]):
        by_pair = {(result["method"], result["opponent"]): result for result in of_game}
        how_played = {result["method"]: result["played"] for result in by_pair.values()}
        methods = list(how_played)
        rows = []
        for method in methods:
            cells = [_study_cell(by_pair.get((method, other)), measure) for other in methods]
            rows.append([method, how_played[method], *cells])
        say(f"\n{Setup(**game)}")
        print_table(["method", "played", *methods], rows)
    forfeits = sum(result["forfeits"] for result in results)
    if forfeits:
        say(f"\n{forfeits:,} episodes were lost by a fault. results.json says by whom.")


def _main_measure(terms: Terms) -> str:
    """The measure that the cells of a cross table show."""
    if terms.conditions.stake:
        return "winnings"
    return "share" if terms.conditions.game.is_match else "margin"


def _print_faults(standings: Standings) -> None:
    faulty = [entry for entry in standings.entries if any(entry.faults.values())]
    if faulty:
        say("\nEpisodes lost by a fault")
        rows = [[entry.agent, *map(str, entry.faults.values())] for entry in faulty]
        print_table(["agent", *faulty[0].faults], rows)


def _replies_of(agent: str, standings: Standings) -> ReplyTotals | None:
    results = [result for result in standings.results.values() if result.agent == agent]
    return ReplyTotals.sum(result.agent_replies for result in results)


def _study_cell(result: Mapping[str, Any] | None, measure: str) -> str:
    if result is None:
        return ""
    form = ".3f" if measure == "share" else "+.2f"
    if result["seeds"] == 1:
        return f"{result[measure]:{form}} (one seed)"
    return with_interval(result[measure], result[f"{measure}_ci"], form)
