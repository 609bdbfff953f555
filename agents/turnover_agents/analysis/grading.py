"""Scores an agent on a fixed exam, at one decision for each position."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from turnover_agents.analysis.decisions import KINDS, role_and_stage
from turnover_agents.analysis.exam import Exam, last_observations, load_exam
from turnover_agents.core.agent_record import AgentRecord
from turnover_agents.core.protocol import FORFEIT
from turnover_agents.core.seat import Seat
from turnover_agents.evaluation.intervals import Interval, ratio
from turnover_agents.evaluation.lineups import lineup_of, pinned
from turnover_agents.evaluation.pairing import agent_seed
from turnover_agents.loading import Player, take_seat
from turnover_agents.parallel.pieces import can_travel, deals_in_a_piece
from turnover_agents.parallel.workers import Jobs, Report, workers_for
from turnover_agents.text.replies import ReplyTotals
from turnover_agents.text.text_agent import reply_totals, text_agents
from turnover_env import Record, rules
from turnover_env.cards import card_mask
from turnover_env.engine.dealing import MAX_SEED
from turnover_env.errors import integer
from turnover_env.size import FULL

_AT_ONCE = 250  # positions between two reports of progress
_POSITIONS_PER_DEAL = 4  # in a piece of work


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
    "late". With some forfeits, "without_forfeits" has the other positions that were asked."""
    forfeits: int
    """The positions in which the agent found no legal card."""
    replies: ReplyTotals | None = None
    """For a language model: the prompt's version, the rejected replies by cause, and the tokens."""
    losses: np.ndarray = field(repr=False, compare=False)
    """The tricks (N,) lost in each position. Two agents' differences are paired."""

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
    """The tricks that `agent` loses per decision, beside the best card of a strong judge.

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
    paper = load_exam(exam, positions)
    game = paper.game
    player = pinned(agent, game)
    seat = take_seat(player, game, seed := integer("seed", seed, 0, MAX_SEED))
    by_card, worst = paper.losses, paper.worst_losses
    every = np.arange(len(paper.records))
    # A language model's calls cost money, so it is not asked where every card has the same value.
    is_asked = worst > 0 if text_agents(seat.agent) else np.ones(len(every), bool)
    with workers_for(jobs) as workers:
        if isinstance(player, AgentRecord) and can_travel(player, seat.agent):
            size = _POSITIONS_PER_DEAL * deals_in_a_piece([player], game)
            pieces = [(start, paper.part(start, start + size)) for start in every[::size].tolist()]
            cards = np.concatenate(
                list(workers.map(partial(_answer_piece, player, seed), pieces, progress))
            )
        else:
            cards = _answer(seat, paper, is_asked, progress)

    answered = cards != FORFEIT
    losses = np.where(answered, by_card[every, cards * answered], worst)
    labels = [role_and_stage(len(r.rounds[0].cards), FULL.tricks) for r in paper.records]
    groups = {kind: np.array([kind in ("all", *own) for own in labels]) for kind in KINDS}
    if not answered.all():
        groups["without_forfeits"] = answered & is_asked
    return Grade(
        agent=seat.name,
        agent_network=lineup_of(player, game).network,
        exam=paper.name,
        judge=paper.judge,
        kinds={
            kind: _mean(losses[rows], worst[rows]) for kind, rows in groups.items() if any(rows)
        },
        forfeits=int((~answered).sum()),
        replies=reply_totals(seat.agent),
        losses=losses,
    )


def _answer_piece(
    player: AgentRecord, seed: int, piece: tuple[int, Exam], report: Report
) -> np.ndarray:
    """The cards for a part of an exam, which begins at the given position."""
    start, paper = piece
    seat = take_seat(player, paper.game, agent_seed(seed, start) if start else seed)
    return _answer(seat, paper, np.ones(len(paper.records), bool), report)


def _answer(seat: Seat, paper: Exam, is_asked: np.ndarray, progress: Report | None) -> np.ndarray:
    """The agent's card or FORFEIT (N,) where `is_asked` (N,), and any legal card elsewhere."""
    legal = np.isfinite(paper.values).astype(np.int8)
    cards, every = legal.argmax(axis=1), np.arange(len(legal))
    for batch in np.split(every, range(_AT_ONCE, len(every), _AT_ONCE)):
        if len(slots := batch[is_asked[batch]]):
            records = [paper.records[slot] for slot in slots]
            seat.start(slots, paper.game)
            if seat.has_memory:
                _show_earlier_turns(seat, records, slots)
            answers = seat.answer(last_observations(records), legal[slots], slots)
            cards[slots] = seat.checked(answers, legal[slots])
        if progress:
            progress(len(batch))
    return cards


def _mean(losses: np.ndarray, worst: np.ndarray) -> Loss:
    return Loss(len(losses), *ratio(losses, np.ones(len(losses)), (0.0, float(worst.max()))))


def _show_earlier_turns(seat: Seat, records: Sequence[Record], slots: np.ndarray) -> None:
    """Lead the agent through the turns that its seat had before each record's end."""
    games = [record.game_at(0, 0) for record in records]
    for count in range(2 * rules.TRICKS):
        turns = []
        for slot, game, record in zip(slots, games, records, strict=True):
            if count < len(cards := record.rounds[0].cards):
                if (mover := game.position.mover) == record.positions[0][-1].mover:
                    turns.append((game.observe(mover), card_mask(1 << cards[count]), slot))
                game.play(cards[count])
        if turns:
            seat.answer(*map(np.array, zip(*turns, strict=True)))
