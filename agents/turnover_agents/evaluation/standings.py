"""The outcome of a round robin."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from turnover_agents.core.agent_record import AgentRecord
from turnover_agents.evaluation.conditions import Conditions
from turnover_agents.evaluation.faults import Fault
from turnover_agents.evaluation.lineups import lineup_of
from turnover_agents.evaluation.results import STAKED_GAME, Result, deal_points, summarize
from turnover_agents.evaluation.statistics import Interval, rate_round_robin
from turnover_agents.text.replies import ReplyTotals


@dataclass(frozen=True, kw_only=True)
class Entry:
    """One agent's row in the standings."""

    agent: str
    rating: float  # Elo; the mean over all agents is zero
    rating_ci: Interval
    faults: dict[str, int]  # episodes lost, by cause


@dataclass(frozen=True)
class Standings:
    """The result of `tournament`."""

    entries: list[Entry]
    """Best first. Each has `agent`, its Elo `rating`, `rating_ci`, and `faults` by cause."""
    results: dict[tuple[str, str], Result]
    """By (agent, opponent), in both orders."""

    def to_dict(self) -> dict[str, Any]:
        """The ratings and the results as a JSON-serializable dict."""
        ratings = [vars(entry) for entry in self.entries]
        results = [{"agent": result.agent, **result.to_dict()} for result in self.results.values()]
        return {"ratings": ratings, "results": results}


class Played(NamedTuple):
    """A finished pairing."""

    games: np.ndarray  # GAME (deals, 2), from the first agent's point of view
    replies: Sequence[ReplyTotals | None]  # of each agent, if it is a language model


def _swap_players(games: np.ndarray) -> np.ndarray:
    """`games`, GAME (deals, 2), from the opponent's point of view."""
    games = games[:, ::-1]  # the opponent has seat 0 in each deal's second game
    swapped = games.copy()
    swapped["seat"] = 1 - games["seat"]
    swapped["outcome"] = -games["outcome"]
    for name in ("tricks", "fault"):
        swapped[name] = games[f"opponent_{name}"]
        swapped[f"opponent_{name}"] = games[name]
    if games.dtype == STAKED_GAME:
        swapped["pots"] = -games["pots"]
    return swapped


def tabulate(
    agents: Mapping[str, AgentRecord], pairings: Sequence[Played], conditions: Conditions
) -> Standings:
    """The standings, from the `pairings` in the order of `itertools.combinations`.

    `agents` maps each entrant to its record.
    """
    results = {}
    lineups = {name: lineup_of(record, conditions.game) for name, record in agents.items()}
    for (a, b), (games, replies) in zip(combinations(agents, 2), pairings, strict=True):
        first = lineups[a]._replace(replies=replies[0])
        second = lineups[b]._replace(replies=replies[1])
        results[a, b] = summarize(games, first, second, conditions)
        results[b, a] = summarize(_swap_players(games), second, first, conditions)
    points = np.array([deal_points(played.games) for played in pairings])
    ratings, intervals = rate_round_robin(points, len(agents))
    entries = [
        Entry(
            agent=agent,
            rating=float(rating),
            rating_ci=(float(low), float(high)),
            faults=_count_faults(agent, results.values()),
        )
        for agent, rating, (low, high) in zip(agents, ratings, intervals, strict=True)
    ]
    return Standings(sorted(entries, key=lambda entry: -entry.rating), results)


def _count_faults(agent: str, results: Iterable[Result]) -> dict[str, int]:
    """The episodes that `agent` forfeited in all of its results, by cause."""
    faults = np.concatenate([result.games["fault"] for result in results if result.agent == agent])
    return {fault.name.lower(): int((faults == fault).sum()) for fault in Fault}
