"""The outcome of an evaluation, and its statistics."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from turnover_agents.evaluation.conditions import Conditions
from turnover_agents.evaluation.lineups import Lineup
from turnover_agents.evaluation.statistics import Interval, ratio
from turnover_agents.text.replies import ReplyTotals
from turnover_env import rules
from turnover_env.options import Setup

# One row per episode, from the evaluated agent's point of view.
GAME = np.dtype(
    [
        ("deal", np.int32),
        ("seat", np.int8),
        ("dealer", np.int8),  # the seat that dealt first
        ("tricks", np.int16),  # over all the episode's rounds
        ("opponent_tricks", np.int16),
        ("rounds", np.int16),
        ("outcome", np.int8),  # 1 won, 0 drawn, -1 lost
        ("fault", np.int8),  # the `faults.Fault` that ended the episode, or 0
        ("opponent_fault", np.int8),
    ]
)
# With a stake, there is also the number of the episode's rounds won, minus those lost.
STAKED_GAME = np.dtype([*GAME.descr, ("pots", np.int16)])


def game_dtype(conditions: Conditions) -> np.dtype:
    """The type of the rows of games under these conditions."""
    return GAME if conditions.stake is None else STAKED_GAME


@dataclass(frozen=True, kw_only=True)
class Summary:
    """Share, margin and winnings, with their 95% confidence intervals."""

    share: float
    """Wins plus half the draws, divided by the number of episodes."""
    share_ci: Interval
    """The 95% confidence interval of `share`, as (low, high)."""
    margin: float
    """The agent's tricks minus the opponent's, per round."""
    margin_ci: Interval
    """The 95% confidence interval of `margin`, as (low, high)."""
    winnings: float | None = None
    """The money that the agent won per round, or None if there was no stake."""
    winnings_ci: Interval | None = None
    """The 95% confidence interval of `winnings`, as (low, high), or None."""

    def __repr__(self) -> str:
        return f"<Summary: {self._measures()}>"

    def _measures(self) -> str:
        parts = []
        for name, form in {"margin": "+.2f", "share": ".3f", "winnings": "+.3g"}.items():
            value = getattr(self, name)
            if value is not None:
                low, high = getattr(self, f"{name}_ci")
                parts.append(f"{name} {value:{form}} ({low:{form}} to {high:{form}})")
        return ", ".join(parts)

    def to_dict(self) -> dict[str, Any]:
        """The fields as a JSON-serializable dict."""
        values: dict[str, Any] = {
            "share": self.share,
            "share_ci": list(self.share_ci),
            "margin": self.margin,
            "margin_ci": list(self.margin_ci),
        }
        if self.winnings is not None:
            values["winnings"] = self.winnings
            values["winnings_ci"] = list(self.winnings_ci or ())
        return values


@dataclass(frozen=True, kw_only=True)
class Result(Summary):
    """The result of `evaluate`, from the point of view of `agent`."""

    agent: str
    """The agent's name, or its class name if it was given as an object."""
    opponent: str
    """The opponent's name, in the same form."""
    agent_network: str | None = None
    """The network that the agent played with, such as `"champion-1"`. Several are joined by `+`.

    A path that is in the agent's name is left out. It is None if that leaves no network, or if the
    weights are not those of a checkpoint.
    """
    opponent_network: str | None = None
    """The same for the opponent."""
    agent_nash_reward: str | None = None
    """If the agent is `nash`, what its equilibrium was solved for: `"tricks"` or `"win"`."""
    opponent_nash_reward: str | None = None
    """The same for the opponent."""
    agent_replies: ReplyTotals | None = None
    """For a language model: the prompt's version, the rejected replies by cause, and the tokens."""
    opponent_replies: ReplyTotals | None = None
    """The same for the opponent."""
    episode: str
    """`"round"` or `"match"`."""
    deals: int
    """The number of deals. Each was played twice."""
    wins: int
    """The number of episodes won."""
    draws: int
    """The number of episodes drawn."""
    losses: int
    """The number of episodes lost."""
    as_dealer: Summary | None
    """`share`, `margin`, `winnings` and their intervals in the rounds that the agent dealt.

    It is None for matches, in which the dealer alternates.
    """
    as_non_dealer: Summary | None
    """The same for the rounds that the opponent dealt."""
    forfeits: int = 0
    """The episodes that the agent lost by a fault. They count as losing every remaining trick."""
    opponent_forfeits: int = 0
    """The same for the opponent."""
    without_forfeits: Summary | None = None
    """The measures over the deals in which nobody forfeited, if there are both kinds of deal.

    Those deals are not a random sample, since a forfeit is likelier in a long or hard game.
    """
    games: np.ndarray = field(repr=False, compare=False)
    """A structured array (2 * deals,) with a row for each episode, sorted by deal and then seat.

    Its fields are `deal`, `seat`, `dealer` (the seat that dealt first), `tricks`,
    `opponent_tricks`, `rounds`, `outcome` (1 won, 0 drawn, -1 lost), `fault` and `opponent_fault`.
    The last two are 0 unless that player forfeited. With a stake there is also `pots`: the
    episode's rounds won, minus those lost.
    """

    def __repr__(self) -> str:
        figures = self._measures()
        if self.forfeits or self.opponent_forfeits:
            figures += f", forfeits {self.forfeits:,} and {self.opponent_forfeits:,}"
        games = f"{self.deals:,} paired deals of a {self.episode}"
        return f"<Result of {self.agent!r} v {self.opponent!r}, {games}: {figures}>"

    def to_dict(self) -> dict[str, Any]:
        """A JSON-serializable dict of every field but `agent`, `episode` and `games`."""
        subsets = {
            "as_dealer": self.as_dealer,
            "as_non_dealer": self.as_non_dealer,
            "without_forfeits": self.without_forfeits,
        }
        replies = {"agent_replies": self.agent_replies, "opponent_replies": self.opponent_replies}
        return {
            "opponent": self.opponent,
            "deals": self.deals,
            **super().to_dict(),
            "wins": self.wins,
            "draws": self.draws,
            "losses": self.losses,
            "forfeits": self.forfeits,
            "opponent_forfeits": self.opponent_forfeits,
            **{name: summary.to_dict() for name, summary in subsets.items() if summary},
            "agent_network": self.agent_network,
            "opponent_network": self.opponent_network,
            "agent_nash_reward": self.agent_nash_reward,
            "opponent_nash_reward": self.opponent_nash_reward,
            **{name: totals.to_dict() for name, totals in replies.items() if totals},
        }


def deal_points(games: np.ndarray) -> np.ndarray:
    """Each deal's wins plus half its draws (deals,), from `games`, GAME (deals, K)."""
    return (games["outcome"] + 1).sum(axis=1) / 2


def deal_totals(
    games: np.ndarray, measure: str, setup: Setup
) -> tuple[np.ndarray, np.ndarray, Interval]:
    """Each deal's total and count (deals,) for the "share" or the "margin", and the bounds.

    `games` is GAME (deals, K). A deal's K games are not independent, so a deal is the unit.
    """
    if measure == "share":
        return deal_points(games), np.full(len(games), games.shape[1]), (0.0, 1.0)
    margins = games["tricks"] - games["opponent_tricks"]
    largest = float(rules.majority(setup.tricks))
    return margins.sum(axis=1), games["rounds"].sum(axis=1), (-largest, largest)


def _summary_fields(games: np.ndarray, conditions: Conditions) -> dict[str, Any]:
    """The fields of a Summary for `games` (deals, K)."""
    fields: dict[str, Any] = {}
    for measure in "share", "margin":
        totals, counts, bounds = deal_totals(games, measure, conditions.game.setup)
        fields[measure], fields[f"{measure}_ci"] = ratio(totals, counts, bounds)
    if stake := conditions.stake:
        pots, (low, high) = ratio(games["pots"].sum(axis=1), games["rounds"].sum(axis=1), (-1, 1))
        fields |= {"winnings": stake * pots, "winnings_ci": (stake * low, stake * high)}
    return fields


def summarize(games: np.ndarray, agent: Lineup, opponent: Lineup, conditions: Conditions) -> Result:
    """The result of `games`, GAME (deals, 2): each deal, played from seat 0 and from seat 1."""

    def in_role(has_role: np.ndarray) -> Summary | None:
        """The summary of the one game of each deal for which `has_role` (deals, 2) is true."""
        if conditions.game.is_match:
            return None
        return Summary(**_summary_fields(games[has_role][:, None], conditions))

    has_forfeit = (games["fault"] | games["opponent_fault"]).any(axis=1)
    without_forfeits = None
    if has_forfeit.any() and not has_forfeit.all():
        without_forfeits = Summary(**_summary_fields(games[~has_forfeit], conditions))
    is_dealer = games["seat"] == games["dealer"]
    return Result(
        agent=agent.name,
        opponent=opponent.name,
        agent_network=agent.network,
        opponent_network=opponent.network,
        agent_nash_reward=agent.nash_reward,
        opponent_nash_reward=opponent.nash_reward,
        agent_replies=agent.replies,
        opponent_replies=opponent.replies,
        episode=conditions.game.episode,
        deals=len(games),
        wins=int((games["outcome"] > 0).sum()),
        draws=int((games["outcome"] == 0).sum()),
        losses=int((games["outcome"] < 0).sum()),
        as_dealer=in_role(is_dealer),
        as_non_dealer=in_role(~is_dealer),
        forfeits=int(np.count_nonzero(games["fault"])),
        opponent_forfeits=int(np.count_nonzero(games["opponent_fault"])),
        without_forfeits=without_forfeits,
        games=games.reshape(-1),
        **_summary_fields(games, conditions),
    )
