"""A sequential probability ratio test over deal pairs: is one agent stronger than another?"""

import math
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np

from turnover_agents.evaluation import arena
from turnover_agents.evaluation.conditions import Conditions
from turnover_agents.evaluation.pairing import OnGame, Pairing
from turnover_agents.evaluation.results import Result, deal_totals
from turnover_agents.evaluation.statistics import log_likelihood, ratio_error
from turnover_agents.loading import Player
from turnover_agents.parallel.workers import Jobs
from turnover_env.errors import InputError
from turnover_env.options import STANDARD_SETUP
from turnover_env.rules import TRICKS_TO_WIN

DEFAULT_LIMIT = 100_000  # deals
# Deal pairs before the first decision. With fewer, the estimate of the variance is unreliable.
_FIRST_LOOK = 100
# Subtracted from the empirical log-likelihood ratio, whose alternative is fitted to the same pairs.
# Without it, a stated error rate of 5% is 7% in simulations of agents that differ only by rare
# large wins.
_FIT_PENALTY = 0.5


@dataclass(frozen=True, kw_only=True)
class Hypotheses:
    """Null: the margin is 0. Alternative: it is `margin`. Both error rates are `error`.

    If `share` is given, the null is a share of 0.5 and the alternative is that share.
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
        """What is tested: "margin" or "share"."""
        return "margin" if self.share is None else "share"

    @property
    def bound(self) -> float:
        """Wald's bound on the log-likelihood ratio, on either side of zero."""
        return math.log((1 - self.error) / self.error)

    def evidence(self, games: np.ndarray) -> float:
        """The log-likelihood ratio of `games`, GAME (deals, 2), in its normal approximation.

        When most pairs are tied, their variance is underestimated. So the ratio is capped at the
        empirical likelihood's evidence against the less likely hypothesis, which needs no variance.
        """
        totals, counts, bounds = deal_totals(games, self.measure, STANDARD_SETUP)
        null, alternative = (0, self.margin) if self.share is None else (0.5, self.share)
        estimate, error = ratio_error(totals, counts)
        midpoint = (null + alternative) / 2
        normal = (alternative - null) * (estimate - midpoint) / max(error**2, 1e-12)
        less_likely = null if normal > 0 else alternative
        cap = max(-log_likelihood(totals, counts, less_likely, bounds) - _FIT_PENALTY, 0)
        return math.copysign(min(abs(normal), cap), normal)


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """The result of `sequential_test`."""

    decision: str
    """`"stronger"`, `"not stronger"`, or `"undecided"` if the limit on deals was reached first."""
    log_likelihood_ratio: float
    """The evidence when the test stopped. Positive values favour `"stronger"`."""
    hypotheses: Hypotheses
    """The test's `margin`, `share` and `error`, and the `bound` on the ratio at which it stops."""
    result: Result
    """The games played. Early stopping biases its estimates, and its intervals ignore that."""

    def to_dict(self) -> dict[str, Any]:
        """`result.to_dict()`, with the decision and the test's settings under the key `sprt`."""
        measure = self.hypotheses.measure
        test = {
            "decision": self.decision,
            "log_likelihood_ratio": self.log_likelihood_ratio,
            "measure": measure,
            "error": self.hypotheses.error,
            "bound": self.hypotheses.bound,
            measure: getattr(self.hypotheses, measure),
        }
        return {**self.result.to_dict(), "sprt": test}


def look_sizes(deals: int) -> list[int]:
    """The deals to play before each look at the data. Each adds about 10%, up to `deals` in all."""
    sizes = []
    played = 0
    while played < deals:
        wanted = max(_FIRST_LOOK, played // 10)
        sizes.append(min(wanted, arena.BATCH, deals - played))
        played += sizes[-1]
    return sizes


def decide(batches: Iterable[np.ndarray], hypotheses: Hypotheses) -> tuple[str, float, np.ndarray]:
    """Read batches until the test stops. Returns the decision, the evidence and all the games."""
    seen = []
    for batch in batches:
        seen.append(batch)
        games = np.concatenate(seen)
        evidence = hypotheses.evidence(games) if len(games) >= _FIRST_LOOK else 0.0
        if abs(evidence) >= hypotheses.bound:
            decision = "stronger" if evidence > 0 else "not stronger"
            return decision, evidence, games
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
    stake: float | None = None,
    scores: tuple[int, int] = (0, 0),
    seed: int = 0,
    progress: Callable[[int], object] | None = None,
    on_game: OnGame | None = None,
    jobs: Jobs = 1,
    **setup: Any,
) -> Verdict:
    """Test whether `agent` is stronger than `opponent`, and stop as soon as that is decided.

    This is a sequential probability ratio test on the paired deals of `evaluate`. It tests a margin
    of 0 against `margin`. A true value between the two can get either decision.

    Args:
        agent: An agent, or a name that `load_agent` accepts.
        opponent: The same, for the other player.
        margin: The margin under the alternative, in tricks per round: above 0 and at most 14.
        share: If given, test a share of 0.5 against this share instead. Between 0.5 and 1.
        error: The highest rate of each kind of wrong decision, between 0 and 0.5.
        deals: The most deals to play. The first decision is possible after 100.
        episode: `"round"` or `"match"`.
        target: The points that end a match.
        stake: As in `evaluate`. The test is still of the margin or the share.
        scores: As in `evaluate`.
        seed: Determines the deals, as in `evaluate`.
        progress: As in `evaluate`.
        on_game: As in `evaluate`.
        jobs: As in `evaluate`.
        **setup: `suits`, `ranks`, `piles`, `hand_cards`, `follow` and `trump`.

    Returns:
        The decision, and the result of the games that were played.

    Raises:
        ValueError: If an argument is invalid, an agent cannot be loaded, or an agent returns
            anything but legal cards.
    """
    hypotheses = Hypotheses(margin=margin, share=share, error=error)
    conditions = Conditions.of(episode=episode, target=target, stake=stake, scores=scores, **setup)
    if share is not None:
        conditions = conditions.for_share()
    counts = look_sizes(arena.checked_deals(deals))
    pairing = Pairing(agent, opponent, conditions, arena.evaluation_stream(seed))
    with closing(pairing.play(counts, arena.BATCH, jobs, progress, on_game)) as batches:
        decision, evidence, games = decide(batches, hypotheses)
    result = pairing.result(games)
    return Verdict(
        decision=decision, log_likelihood_ratio=evidence, hypotheses=hypotheses, result=result
    )
