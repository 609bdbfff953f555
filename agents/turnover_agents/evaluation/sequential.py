"""A sequential probability ratio test over deal pairs: is one agent stronger than another?"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from turnover_agents.evaluation import arena
from turnover_agents.evaluation.intervals import log_likelihood, ratio_error
from turnover_agents.evaluation.results import Result, scores, summarize
from turnover_agents.loading import Player, name_of
from turnover_env.errors import InputError
from turnover_env.rules import TRICKS_TO_WIN
from turnover_env.size import FULL, checked_size

DEFAULT_LIMIT = 100_000  # deals
# The variance is estimated from the pairs, which takes about this many to be trusted.
_FIRST_LOOK = 100
# Taken off the empirical evidence, whose alternative is fitted to the same pairs. Without it, a
# test between agents that differ only by rare routs errs in 7% of simulations at a stated 5%.
_FITTING = 0.5


@dataclass(frozen=True, kw_only=True)
class Hypotheses:
    """A margin of 0 against a margin of `margin`, each wrongly refused at a rate of `error`.

    With a `share`, they are a share of 0.5 against that share.
    """

    margin: float = 0.2
    share: float | None = None
    error: float = 0.05

    def __post_init__(self) -> None:
        if not 0 < self.margin <= TRICKS_TO_WIN:
            raise InputError(f"the test's margin must be above 0 and at most 14, not {self.margin}")
        if self.share is not None and not 0.5 < self.share < 1:
            raise InputError(f"the test's share must be between 0.5 and 1, not {self.share}")
        if not 0 < self.error < 0.5:
            raise InputError(f"the test's error must be between 0 and 0.5, not {self.error}")

    @property
    def measure(self) -> str:
        return "margin" if self.share is None else "share"

    @property
    def bound(self) -> float:
        """Wald's bound on the log-likelihood ratio, on either side of zero."""
        return math.log((1 - self.error) / self.error)

    def evidence(self, games: np.ndarray) -> float:
        """The log-likelihood ratio of `games`, GAME (deals, 2), in its normal approximation.

        Pairs that are mostly tied understate the variance. So the ratio counts no further than the
        empirical likelihood, which needs no variance, speaks against the hypothesis that is losing.
        """
        totals, counts, bounds = scores(games, self.measure, FULL)
        level, stronger = (0, self.margin) if self.share is None else (0.5, self.share)
        estimate, error = ratio_error(totals, counts)
        normal = (stronger - level) * (estimate - (level + stronger) / 2) / max(error**2, 1e-12)
        losing = log_likelihood(totals, counts, level if normal > 0 else stronger, bounds)
        limit = max(-losing - _FITTING, 0)
        return math.copysign(min(abs(normal), limit), normal)


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """The end of a sequential test."""

    decision: str  # "stronger", "not stronger", or "undecided" if the deals ran out
    log_likelihood_ratio: float
    hypotheses: Hypotheses
    result: Result  # its intervals take no account of the early stop

    def to_dict(self) -> dict[str, Any]:
        """The result's JSON-ready values, with the test's under `sprt`."""
        test = {"decision": self.decision, "log_likelihood_ratio": self.log_likelihood_ratio}
        limits = {name: getattr(self.hypotheses, name) for name in ("measure", "error", "bound")}
        limits[self.hypotheses.measure] = getattr(self.hypotheses, self.hypotheses.measure)
        return {**self.result.to_dict(), "sprt": test | limits}


def looks(deals: int) -> list[int]:
    """Batch sizes that add up to `deals`. Each adds a tenth, so little is played in vain."""
    sizes: list[int] = []
    while (played := sum(sizes)) < deals:
        sizes.append(min(max(_FIRST_LOOK, played // 10), arena.BATCH, deals - played))
    return sizes


def decide(batches: Iterable[np.ndarray], hypotheses: Hypotheses) -> tuple[str, float, np.ndarray]:
    """Take batches of games until the evidence suffices: the decision, the evidence, the games."""
    seen = []
    for batch in batches:
        seen.append(batch)
        games = np.concatenate(seen)
        evidence = hypotheses.evidence(games) if len(games) >= _FIRST_LOOK else 0.0
        if abs(evidence) >= hypotheses.bound:
            return "stronger" if evidence > 0 else "not stronger", evidence, games
    return "undecided", evidence, games


def sequential_test(
    agent: Player,
    opponent: Player,
    *,
    margin: float = 0.2,
    share: float | None = None,
    error: float = 0.05,
    deals: int = DEFAULT_LIMIT,
    episode: str = "round",
    target: int = 100,
    seed: int = 0,
    progress: Callable[[int], object] | None = None,
    on_game: arena.OnGame | None = None,
    **size: int,
) -> Verdict:
    """Play the deals of `evaluate`, at most `deals` of them, until it is known who is stronger.

    It tests a margin per round of 0 against `margin`, or with `share`, a share of 0.5 against that.
    """
    hypotheses, game_size = Hypotheses(margin=margin, share=share, error=error), checked_size(size)
    batches = arena.pair_batches(
        (agent, opponent),
        counts=looks(arena.checked_deals(deals)),
        episode=episode,
        stream=arena.evaluation_stream(seed),
        progress=progress,
        on_game=on_game,
        target=target,
        size=game_size,
    )
    decision, evidence, games = decide(batches, hypotheses)
    names = {"agent": name_of(agent), "opponent": name_of(opponent)}
    result = summarize(games, episode=episode, size=game_size, **names)
    return Verdict(
        decision=decision, log_likelihood_ratio=evidence, hypotheses=hypotheses, result=result
    )
