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
from turnover_agents.search.legal_cards import legal_masks
from turnover_agents.search.objectives import EQUITY, MEASURES, in_match
from turnover_agents.search.sampled_deals import playable_rows
from turnover_env import LAYOUT
from turnover_env.cards import CARDS
from turnover_env.engine import inputs
from turnover_env.engine.dealing import MAX_SEED, derive_seed
from turnover_env.errors import InputError, integer
from turnover_env.options import GameOptions, checked_setup
from turnover_env.view import by_setup, require_shown

# The positions in one piece of work. A GPU needs many more to be kept busy.
_CPU_PIECE = 64
_GPU_PIECE = 4096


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
    """For "margin", "pot", "winnings" and "equity": how far each card is below the best card in
    that measure."""
    loss_errors: dict[str, np.ndarray]
    """The standard errors of `losses`."""
    is_solved: np.ndarray
    """bool (N,): whether the ending solver gave the values. Their errors are then 0."""
    opponent_holds: np.ndarray
    """The chance that each card is in the opponent's hand. It is 0 for a card already seen.
    Where more than 325 hands are possible, it is estimated from a sample of that many."""


def analyze(
    observations: ArrayLike,
    agent: Player = "search",
    *,
    seed: int = 0,
    infer_hand: bool = True,
    jobs: Jobs = 1,
    **setup: Any,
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
        **setup: Optional, as for `evaluate`. They must agree with the observations.

    Raises:
        ValueError: There is no observation, one is not of a player who is to move in a round in
            progress, or the agent has no network.
    """
    rows = playable_rows(np.atleast_2d(observations))
    if not len(rows):
        raise InputError("there must be at least one observation")
    not_to_move = np.flatnonzero(rows[:, LAYOUT["to_move"].start] == 0)
    if len(not_to_move):
        raise InputError(f"observation {not_to_move[0]} is not of the player who is to move")
    seed = integer("seed", seed, 0, MAX_SEED)
    judge = Judge(agent)
    for game, _ in by_setup(rows):
        require_shown(game, setup)
        checked_setup(setup | asdict(game))  # This refuses an unknown argument.
        judge.searcher.check_game(game)

    piece_indices = _split_into_pieces(judge.searcher, rows)
    pieces = []
    for number, indices in enumerate(piece_indices):
        piece_seed = seed if number == 0 else derive_seed("analysis", seed, number)
        pieces.append((piece_seed, rows[indices]))
    with workers_for(jobs) as workers:
        parts = list(judge.map(workers, partial(_analyze_piece, infer_hand), pieces))
    return _concatenate(parts, order=np.concatenate(piece_indices).argsort())


def _split_into_pieces(searcher: SearchAgent, rows: np.ndarray) -> list[np.ndarray]:
    """The indices of the `rows` in each piece of work. The rows of a piece need the same search."""
    pieces = []
    for search, group in searcher.searches(rows):
        piece_size = _CPU_PIECE if search.model.network.device.type == "cpu" else _GPU_PIECE
        for start in range(0, len(group), piece_size):
            pieces.append(group[start : start + piece_size])
    return pieces


def _analyze_piece(
    infer_hand: bool, searcher: SearchAgent, piece: tuple[int, np.ndarray], report: Report
) -> Analysis:
    """The analysis of one `piece`: a seed, and observations (N, D) that need the same search."""
    seed, rows = piece
    [(search, _)] = searcher.searches(rows)
    search = search.for_analysis(infers_hand=infer_hand)
    search.model.seed(seed)
    analysis, _ = value_cards(search, rows, np.random.default_rng(seed))
    return analysis


def _concatenate(parts: list[Analysis], order: np.ndarray) -> Analysis:
    """One analysis of the positions of all `parts`, rearranged by the indices `order` (N,)."""

    def join(values: list[Any]) -> Any:
        if isinstance(values[0], dict):
            return {key: join([value[key] for value in values]) for key in values[0]}
        return np.concatenate(values)[order]

    names = [field.name for field in fields(Analysis)]
    return Analysis(**{name: join([getattr(part, name) for part in parts]) for name in names})


def value_cards(
    search: CardSearch,
    rows: np.ndarray,
    rng: np.random.Generator,
    references: np.ndarray | None = None,
) -> tuple[Analysis, CardValues]:
    """The analysis of `rows` (N, D), and the result of `CardSearch.evaluate` behind it."""
    legal = legal_masks(rows)
    policy = search.model.priors(rows, legal)
    values = search.evaluate(rows, policy, legal, rng, references)

    def by_measure(array: np.ndarray) -> dict[str, np.ndarray]:
        """`array` (N, 52, Q) as an array (N, 52) for each measure, with NaN where it is unknown."""
        padded = np.full((len(MEASURES), len(rows), CARDS), np.nan)
        padded[: array.shape[2]] = array.transpose(2, 0, 1)
        padded[EQUITY, ~in_match(rows)] = np.nan
        return dict(zip(MEASURES, padded, strict=True))

    means = by_measure(values.means)
    errors = by_measure(values.errors)
    every_row = np.arange(len(rows))
    goals = search.objective.measures(rows)
    goal_means = values.means[every_row, :, goals]  # (N, 52)
    # The policy breaks near ties, so a card can be very slightly above the best.
    loss = (goal_means[every_row, values.best, None] - goal_means).clip(0)
    analysis = Analysis(
        legal=legal,
        policy=policy.astype(np.float64),
        margin=means["margin"],
        margin_error=errors["margin"],
        pot=means["pot"],
        pot_error=errors["pot"],
        winnings=means["winnings"],
        winnings_error=errors["winnings"],
        equity=means["equity"],
        equity_error=errors["equity"],
        measure=np.array(MEASURES)[goals],
        best=values.best,
        loss=loss,
        loss_error=values.gap_errors[every_row, :, goals],
        losses=by_measure(np.nanmax(values.means, axis=1, keepdims=True) - values.means),
        loss_errors=by_measure(values.gap_errors),
        is_solved=values.is_solved,
        opponent_holds=values.opponent_holds,
    )
    return analysis, values


def match_equity(
    scores: tuple[int, int],
    *,
    deals_next: bool,
    target: int = 100,
    agent: Player = "search",
    **setup: Any,
) -> float:
    """A player's chance of winning the match between two rounds, against an equal opponent.

    Args:
        scores: The player's score, and then the opponent's.
        deals_next: Whether the player deals the next round.
        target: The points that end the match, up to 10,000.
        agent: As in `analyze`. Its network predicts how rounds end.
        **setup: `suits`, `ranks`, `piles`, `hand_cards`, `follow` and `trump`.

    Raises:
        ValueError: An argument is invalid, or the agent has no network with an outcome head.
    """
    target = GameOptions(target=target).target
    if np.shape(scores) != (2,):
        raise InputError(f"scores must be a pair, not {scores!r}")
    own, other = (integer("a score", score, 0, inputs.MAX_SCORE) for score in scores)
    game = checked_setup(setup)
    searcher = as_searcher(agent)
    searcher.check_game(game)
    table = searcher.search_for(game).objective.table(game)
    equities = table(
        needed=np.array([target - own]),
        other=np.array([target - other]),
        deals_next=np.array([bool(deals_next)]),
    )
    return float(equities[0])
