"""Scores an agent on a fixed exam, which asks for one card in each of its positions."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from turnover_agents.analysis.exam import Exam, last_observations, load_exam
from turnover_agents.analysis.mistakes import DECISION_KINDS, role_and_stage
from turnover_agents.core.agent_record import AgentRecord
from turnover_agents.core.protocol import FORFEIT
from turnover_agents.core.seat import Seat
from turnover_agents.evaluation.lineups import lineup_of, pinned
from turnover_agents.evaluation.pairing import agent_seed
from turnover_agents.evaluation.statistics import Interval, ratio
from turnover_agents.loading import Player, take_seat
from turnover_agents.parallel.pieces import can_run_in_worker, deals_in_a_piece
from turnover_agents.parallel.workers import Jobs, Report, Workers, workers_for
from turnover_agents.text.replies import ReplyTotals
from turnover_agents.text.text_agent import reply_totals, text_agents
from turnover_env import Record, rules
from turnover_env.cards import card_mask
from turnover_env.engine.dealing import MAX_SEED
from turnover_env.errors import integer
from turnover_env.options import STANDARD_SETUP

_BATCH_SIZE = 250  # the positions that are answered between two reports of progress
# Pieces of parallel work are sized in deals, and this many positions count as one deal.
_POSITIONS_PER_DEAL = 4


class Loss(NamedTuple):
    """The tricks lost per decision in some positions, with its 95% interval."""

    positions: int
    loss: float
    loss_ci: Interval


@dataclass(frozen=True, kw_only=True)
class Grade:
    """The result of `grade`. A forfeit counts as the worst legal card."""

    agent: str
    """The agent's name, or its class name if it was given as an object."""
    agent_network: str | None
    """The network that it played with, as in `Result`."""
    exam: str
    """The exam's name, such as `"exam-1"`."""
    judge: str
    """The agent that valued the cards."""
    kinds: dict[str, Loss]
    """`positions`, `loss` and `loss_ci` for "all", "leading", "following", "early", "middle" and
    "late". If there were forfeits, "without_forfeits" covers the positions in which the agent was
    asked and gave a legal card."""
    forfeits: int
    """The positions in which the agent found no legal card."""
    replies: ReplyTotals | None = None
    """For a language model: the prompt's version, the rejected replies by cause, and the tokens."""
    losses: np.ndarray = field(repr=False, compare=False)
    """The tricks (N,) lost in each position, which allow a paired comparison of two agents."""

    def to_dict(self) -> dict[str, Any]:
        """A JSON-serializable dict of every field."""
        kinds = {kind: loss._asdict() for kind, loss in self.kinds.items()}
        return asdict(self) | {"kinds": kinds, "losses": self.losses.round(3).tolist()}


def grade(
    agent: Player,
    *,
    positions: int | None = None,
    exam: str | None = None,
    seed: int = 0,
    progress: Callable[[int], object] | None = None,
    jobs: Jobs = 1,
) -> Grade:
    """The tricks that `agent` loses per decision, compared with the best card of a strong judge.

    Args:
        agent: An agent, or anything that `load_agent` accepts. One with a memory is first shown
            the earlier turns of its seat, each with only the card that was played in its mask.
        positions: Use only this many, from the start of the exam.
        exam: A shipped exam. By default, the latest.
        seed: Seeds an agent that is given by name.
        progress: Called with the number of positions that have just been answered.
        jobs: As in `evaluate`.

    Raises:
        ValueError: An argument is invalid, or the agent returns anything but legal cards or
            `FORFEIT`.
    """
    questions = load_exam(exam, positions)
    game = questions.game
    player = pinned(agent, game)
    seed = integer("seed", seed, 0, MAX_SEED)
    seat = take_seat(player, game, seed)

    is_asked = np.ones(len(questions.records), bool)
    if text_agents(seat.agent):
        # Calls to a language model cost money, so it is not asked where all cards have one value.
        is_asked = questions.worst_losses > 0
    with workers_for(jobs) as workers:
        if isinstance(player, AgentRecord) and can_run_in_worker(player, seat.agent):
            cards = _answer_in_pieces(workers, player, questions, seed, progress)
        else:
            cards = _answer(seat, questions, is_asked, progress)

    worst_losses = questions.worst_losses
    is_answered = cards != FORFEIT
    losses = worst_losses.copy()
    losses[is_answered] = questions.losses[is_answered, cards[is_answered]]
    masks = _masks_by_kind(questions.records)
    if not is_answered.all():
        masks["without_forfeits"] = is_answered & is_asked
    kinds = {
        kind: _mean_loss(losses[mask], worst_losses[mask])
        for kind, mask in masks.items()
        if mask.any()
    }
    return Grade(
        agent=seat.name,
        agent_network=lineup_of(player, game).network,
        exam=questions.name,
        judge=questions.judge,
        kinds=kinds,
        forfeits=int((~is_answered).sum()),
        replies=reply_totals(seat.agent),
        losses=losses,
    )


def _answer_in_pieces(
    workers: Workers, player: AgentRecord, exam: Exam, seed: int, progress: Report | None
) -> np.ndarray:
    """The agent's card or FORFEIT (N,) in every position, from pieces that `workers` share."""
    piece_size = _POSITIONS_PER_DEAL * deals_in_a_piece([player], exam.game)
    starts = range(0, len(exam.records), piece_size)
    pieces = [(start, exam.part(start, start + piece_size)) for start in starts]
    answers = workers.map(partial(_answer_piece, player, seed), pieces, progress)
    return np.concatenate(list(answers))


def _answer_piece(
    player: AgentRecord, seed: int, piece: tuple[int, Exam], report: Report
) -> np.ndarray:
    """The cards for one `piece`: the index of its first position, and that part of the exam."""
    start, exam = piece
    piece_seed = seed if start == 0 else agent_seed(seed, start)
    seat = take_seat(player, exam.game, piece_seed)
    return _answer(seat, exam, np.ones(len(exam.records), bool), report)


def _answer(seat: Seat, exam: Exam, is_asked: np.ndarray, progress: Report | None) -> np.ndarray:
    """The agent's card or FORFEIT (N,) where `is_asked` (N,), and any legal card elsewhere."""
    legal = np.isfinite(exam.values).astype(np.int8)
    cards = legal.argmax(axis=1)
    for start in range(0, len(cards), _BATCH_SIZE):
        is_asked_in_batch = is_asked[start : start + _BATCH_SIZE]
        # To the agent, each position is a game of its own, in the slot with the same index.
        slots = start + np.flatnonzero(is_asked_in_batch)
        if len(slots):
            records = [exam.records[slot] for slot in slots]
            seat.start(slots, exam.game)
            if seat.has_memory:
                _show_earlier_turns(seat, records, slots)
            answers = seat.answer(last_observations(records), legal[slots], slots)
            cards[slots] = seat.checked(answers, legal[slots])
        if progress:
            progress(len(is_asked_in_batch))
    return cards


def _show_earlier_turns(seat: Seat, records: Sequence[Record], slots: np.ndarray) -> None:
    """Show the agent, in order, the earlier turns of the player who is to move in each record.

    Each mask holds only the card that was played, so the agent remembers that card as its own.
    """
    games = [record.game_at(0, 0) for record in records]
    for cards_played in range(2 * rules.TRICKS):
        observations, masks, moving_slots = [], [], []
        for slot, game, record in zip(slots, games, records, strict=True):
            cards = record.rounds[0].cards
            if cards_played >= len(cards):
                continue
            card = cards[cards_played]
            agents_seat = record.positions[0][-1].mover
            if game.position.mover == agents_seat:
                observations.append(game.observe(agents_seat))
                masks.append(card_mask(1 << card))
                moving_slots.append(slot)
            game.play(card)
        if moving_slots:
            seat.answer(np.array(observations), np.array(masks), np.array(moving_slots))


def _masks_by_kind(records: Sequence[Record]) -> dict[str, np.ndarray]:
    """For each of DECISION_KINDS, which of the positions are of that kind, bool (N,)."""
    kinds_by_position = [
        ("all", *role_and_stage(len(record.rounds[0].cards), STANDARD_SETUP.tricks))
        for record in records
    ]
    return {
        kind: np.array([kind in kinds for kinds in kinds_by_position]) for kind in DECISION_KINDS
    }


def _mean_loss(losses: np.ndarray, worst_losses: np.ndarray) -> Loss:
    """The mean of `losses` (N,) and its interval, given that they cannot exceed `worst_losses`."""
    bounds = 0.0, float(worst_losses.max())
    mean, interval = ratio(losses, np.ones(len(losses)), bounds)
    return Loss(len(losses), mean, interval)
