"""The outcome of an evaluation, and its statistics."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from turnover_agents.evaluation.intervals import Interval, ratio
from turnover_env import rules
from turnover_env.size import FULL, Size

# One row per episode, from the evaluated agent's side.
GAME = np.dtype(
    [
        ("deal", np.int32),
        ("seat", np.int8),
        ("dealer", np.int8),  # the seat that dealt first
        ("tricks", np.int16),  # over all the episode's rounds
        ("opponent_tricks", np.int16),
        ("rounds", np.int16),
        ("outcome", np.int8),  # 1 won, 0 drawn, -1 lost
        ("fault", np.int8),  # in a tournament, the `faults.Fault` that ended the episode; else 0
        ("opponent_fault", np.int8),
    ]
)


@dataclass(frozen=True, kw_only=True)
class Summary:
    """Share and margin, with their 95% intervals."""

    share: float
    share_ci: Interval
    margin: float
    margin_ci: Interval

    def to_dict(self) -> dict[str, Any]:
        """The figures as JSON-ready values."""
        return {
            "share": self.share,
            "share_ci": list(self.share_ci),
            "margin": self.margin,
            "margin_ci": list(self.margin_ci),
        }


@dataclass(frozen=True, kw_only=True)
class Result(Summary):
    """How `agent` did against `opponent`."""

    agent: str
    opponent: str
    episode: str
    deals: int
    wins: int
    draws: int
    losses: int
    as_dealer: Summary | None  # None for matches, in which the deal alternates
    as_non_dealer: Summary | None
    games: np.ndarray = field(repr=False, compare=False)  # GAME (2 * deals,), by deal then seat

    def to_dict(self) -> dict[str, Any]:
        """Everything but the row per game, as JSON-ready values."""
        roles = {"as_dealer": self.as_dealer, "as_non_dealer": self.as_non_dealer}
        return {
            "opponent": self.opponent,
            "deals": self.deals,
            **super().to_dict(),
            "wins": self.wins,
            "draws": self.draws,
            "losses": self.losses,
            **{name: role.to_dict() for name, role in roles.items() if role},
        }


def scores(games: np.ndarray, measure: str, size: Size) -> tuple[np.ndarray, np.ndarray, Interval]:
    """Each deal's total and count (deals,) for the "share" or the "margin", and the bounds.

    `games` is GAME (deals, K). A deal's K games are not independent, so a deal is the unit.
    """
    if measure == "share":
        points = (games["outcome"] + 1).sum(axis=1) / 2
        return points, np.full(len(games), games.shape[1]), (0.0, 1.0)
    tricks, most = games["tricks"] - games["opponent_tricks"], float(rules.majority(size.tricks))
    return tricks.sum(axis=1), games["rounds"].sum(axis=1), (-most, most)


def _figures(games: np.ndarray, size: Size) -> dict[str, Any]:
    """The fields of a Summary for `games` (deals, K)."""
    share, share_ci = ratio(*scores(games, "share", size))
    margin, margin_ci = ratio(*scores(games, "margin", size))
    return {"share": share, "share_ci": share_ci, "margin": margin, "margin_ci": margin_ci}


def summarize(
    games: np.ndarray, *, agent: str, opponent: str, episode: str, size: Size = FULL
) -> Result:
    """The result of `games`, GAME (deals, 2): each deal, played from seat 0 and from seat 1."""

    def role(rows: np.ndarray) -> Summary | None:
        return Summary(**_figures(games[rows][:, None], size)) if episode == "round" else None

    dealt = games["seat"] == games["dealer"]
    return Result(
        agent=agent,
        opponent=opponent,
        episode=episode,
        deals=len(games),
        wins=int((games["outcome"] > 0).sum()),
        draws=int((games["outcome"] == 0).sum()),
        losses=int((games["outcome"] < 0).sum()),
        as_dealer=role(dealt),
        as_non_dealer=role(~dealt),
        games=games.reshape(-1),
        **_figures(games, size),
    )
