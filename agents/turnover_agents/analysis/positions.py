"""What each card of a position is worth, and what a score is worth."""

from dataclasses import asdict, dataclass, fields
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from turnover_agents.analysis.judges import Judge, as_searcher
from turnover_agents.loading import Player
from turnover_agents.parallel.workers import Jobs, Report, workers_for
from turnover_agents.search.card_values import CardSearch, CardValues
from turnover_agents.search.guided import SearchAgent
from turnover_agents.search.objectives import EQUITY, MEASURES, in_match
from turnover_agents.search.sampled_deals import legal_masks, playable_rows
from turnover_env import LAYOUT
from turnover_env.cards import CARDS
from turnover_env.engine import inputs
from turnover_env.engine.dealing import MAX_SEED, derive_seed
from turnover_env.errors import InputError, integer
from turnover_env.options import GameOptions
from turnover_env.size import checked_size
from turnover_env.view import by_size, require_shown

# Positions that are searched together. A GPU needs many more to be kept busy.
_CPU_PIECE, _GPU_PIECE = 64, 4096


@dataclass(frozen=True, kw_only=True)
class Analysis:
    """The result of `analyze` for N positions, from the point of view of the player to move.

    The values of cards are float64 (N, 52), by card number. They are NaN for a card that is not
    legal. `pot`, `winnings` and `equity` are all NaN without a trained outcome head. Each
    `_error` is a standard error from the sampling of deals, and leaves out the network's own error.
    """

    legal: np.ndarray
    """bool (N, 52): the legal cards."""
    policy: np.ndarray
    """The network's probability of playing each card, which is 0 for a card that is not legal.
    For a value network, it is the softmax of its values in tenths of a trick."""
    margin: np.ndarray
    """The expected final margin of the round, after playing each card."""
    margin_error: np.ndarray
    pot: np.ndarray
    """The chance of winning the round, and so the pot. A draw is not a win."""
    pot_error: np.ndarray
    winnings: np.ndarray
    """The expected money, in stakes: the chance of winning the round minus that of losing it."""
    winnings_error: np.ndarray
    equity: np.ndarray
    """The chance of winning the match. It is NaN in a single round."""
    equity_error: np.ndarray
    measure: np.ndarray
    """str (N,): what the agent's objective maximizes: "margin", "winnings" or "equity"."""
    best: np.ndarray
    """int64 (N,): the card with the highest value of `measure`."""
    loss: np.ndarray
    """How far each card is below `best`, in `measure`."""
    loss_error: np.ndarray
    """The standard error of `loss`. It is small, since all cards are tried in the same deals."""
    losses: dict[str, np.ndarray]
    """For "margin", "pot", "winnings" and "equity": how far each card is below the best in that."""
    loss_errors: dict[str, np.ndarray]
    """The standard errors of `losses`."""
    is_solved: np.ndarray
    """bool (N,): the ending solver gave the values, and so their errors are 0."""
    opponent_holds: np.ndarray
    """The chance that each card is in the opponent's hand. It is 0 for a card already seen.
    Where a larger hand has over 325 possibilities, it is estimated from that many."""


def analyze(
    observations: ArrayLike,
    agent: Player = "search",
    *,
    seed: int = 0,
    infer_hand: bool = True,
    jobs: Jobs = 1,
    **size: Any,
) -> Analysis:
    """Value every legal card of each position, using only what its player can see.

    Args:
        observations: float32 (N, 560), each from the player to move. One of (560,) gives N = 1.
        agent: `"search"` with any options, a network, or either of them already loaded. A network
            searches with the default options. Every legal card is tried in all `budget` deals.
        seed: Fixes the sampled deals. The agent's own random stream is not used.
        infer_hand: Whether to weight the opponent's possible hands by its latest plays, assuming
            that it plays as the network does. If false, all possible hands are equally likely.
        jobs: As in `evaluate`.
        **size: Optional, as for `evaluate`. They must agree with the observations.

    Raises:
        ValueError: There is no observation, one is not of a player who is to move in a round in
            progress, or the agent has no network.
    """
    rows = playable_rows(np.atleast_2d(observations))
    if not len(rows):
        raise InputError("there must be at least one observation")
    for row in np.flatnonzero(rows[:, LAYOUT["to_move"].start] == 0):
        raise InputError(f"observation {row} is not of the player who is to move")
    seed, judge = integer("seed", seed, 0, MAX_SEED), Judge(agent)
    for game, _ in by_size(rows):
        require_shown(game, size)
        checked_size(size | asdict(game))  # refuses an unknown argument
        judge.searcher.check_game(game)
    groups = []
    for search, group in judge.searcher.searches(rows):
        most = _CPU_PIECE if search.model.network.device.type == "cpu" else _GPU_PIECE
        groups += np.split(group, range(most, len(group), most))
    pieces = [
        (derive_seed("analysis", seed, number) if number else seed, rows[group])
        for number, group in enumerate(groups)
    ]
    with workers_for(jobs) as workers:
        parts = list(judge.map(workers, partial(_analyze_piece, infer_hand), pieces))
    order = np.concatenate(groups).argsort()

    def joined(values: list[Any]) -> Any:
        if isinstance(values[0], dict):
            return {key: joined([each[key] for each in values]) for key in values[0]}
        return np.concatenate(values)[order]

    names = [field.name for field in fields(Analysis)]
    return Analysis(**{name: joined([getattr(part, name) for part in parts]) for name in names})


def _analyze_piece(
    infer_hand: bool, searcher: SearchAgent, piece: tuple[int, np.ndarray], report: Report
) -> Analysis:
    """The analysis with a seed, of observations (N, D) that all need the same search."""
    seed, rows = piece
    ((search, _),) = searcher.searches(rows)
    search.model.seed(seed)
    thorough = search.for_analysis(infers_hand=infer_hand)
    return value_cards(thorough, rows, np.random.default_rng(seed))[0]


def value_cards(
    search: CardSearch,
    rows: np.ndarray,
    rng: np.random.Generator,
    references: np.ndarray | None = None,
) -> tuple[Analysis, CardValues]:
    """The analysis of `rows` (N, D), and the result of `CardSearch.evaluate` behind it."""
    legal = legal_masks(rows)
    policy = search.model.priors(rows, legal)
    found = search.evaluate(rows, policy, legal, rng, references)

    every, goals = np.arange(len(rows)), search.objective.measures(rows)

    def by_measure(known: np.ndarray) -> dict[str, np.ndarray]:
        padded = np.full((len(MEASURES), len(rows), CARDS), np.nan)
        padded[: known.shape[2]] = known.transpose(2, 0, 1)
        padded[EQUITY, ~in_match(rows)] = np.nan
        return dict(zip(MEASURES, padded, strict=True))

    errors = {f"{name}_error": part for name, part in by_measure(found.errors).items()}
    analysis = Analysis(
        legal=legal,
        policy=policy.astype(np.float64),
        measure=np.array(MEASURES)[goals],
        best=found.best,
        loss=(found.means[every, found.best, goals, None] - found.means[every, :, goals]).clip(0),
        loss_error=found.gap_errors[every, :, goals],
        losses=by_measure(np.nanmax(found.means, axis=1, keepdims=True) - found.means),
        loss_errors=by_measure(found.gap_errors),
        is_solved=found.is_solved,
        opponent_holds=found.opponent_holds,
        **by_measure(found.means),
        **errors,
    )
    return analysis, found


def match_equity(
    scores: tuple[int, int],
    *,
    deals_next: bool,
    target: int = 100,
    agent: Player = "search",
    **size: Any,
) -> float:
    """A player's chance of winning the match between two rounds, against an equal opponent.

    Args:
        scores: The player's score, and then the opponent's.
        deals_next: Whether the player deals the next round.
        target: The points that end the match, up to 10,000.
        agent: As in `analyze`. Its network predicts how rounds end.
        **size: `suits`, `ranks`, `piles`, `hand_cards`, `follow` and `trump`.

    Raises:
        ValueError: An argument is invalid, or the agent has no network with an outcome head.
    """
    target = GameOptions(target=target).target
    if np.shape(scores) != (2,):
        raise InputError(f"scores must be a pair, not {scores!r}")
    needed = np.array([[target - integer("a score", s, 0, inputs.MAX_SCORE)] for s in scores])
    game, searcher = checked_size(size), as_searcher(agent)
    searcher.check_game(game)
    table = searcher.search_for(game).objective.table(game)
    return float(table(needed[0], needed[1], np.array([bool(deals_next)]))[0])
