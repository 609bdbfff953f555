"""A human's game against an agent, saved after every move."""

from pathlib import Path

from turnover_agents.core.files import write_atomically
from turnover_cli.table.opponents import HUMAN, Opponent
from turnover_env import Record, format_record, rules
from turnover_env.cards import card_label
from turnover_env.engine import inputs
from turnover_env.engine.dealing import random_seed
from turnover_env.errors import InputError
from turnover_env.records.record import seeded_round


class HumanGame:
    """A game in which the human has `seat`. Each move is saved to `path` before it counts."""

    def __init__(self, record: Record, seat: int, opponent: Opponent, path: Path) -> None:
        self.record = record
        self.seat = seat
        self.opponent = opponent
        self.path = path
        self._saved_bytes = path.read_bytes() if path.exists() else None
        opponent.seat_for(record)  # refuses an agent that cannot play this game
        has_human = record.players[seat].lower() == HUMAN
        has_same_players = has_human and opponent.plays_in(record, 1 - seat)
        self._advance(record if has_same_players else opponent.seated(record, seat))

    @property
    def index(self) -> int:
        """The index of the current round. A finished round stays current until `next_round`."""
        return len(self.record.rounds) - 1

    @property
    def is_outdated(self) -> bool:
        """Whether something else has changed the file."""
        return self.path.exists() and self.path.read_bytes() != self._saved_bytes

    def play(self, card: int) -> None:
        """Play the human's card, and the agent's until it is the human's turn again."""
        self.require_turn()
        position = self.record.positions[-1][-1]
        variant = self.record.setup.variant
        is_legal = (rules.legal_cards(position, variant) >> card) & 1
        if not is_legal:
            rule = inputs.rule_against(position, card, variant)
            raise InputError(f"You cannot play {card_label(card)}: {rule}.")
        self._advance(self.record.with_card(card))

    def next_round(self) -> None:
        """Deal the next round, and play the agent's card if it leads."""
        record = self.record
        if record.is_over:
            raise InputError("The game is over.")
        if not record.is_finished(-1):
            raise InputError("Finish this round first.")
        seed = random_seed() if record.seed is None else record.seed
        new_round = seeded_round(seed, len(record.rounds), record.setup)[0]
        self._advance(record.with_round(new_round))

    def require_turn(self) -> None:
        if self.record.is_finished(-1):
            raise InputError("The round is over.")

    def _advance(self, record: Record) -> None:
        """Add the agent's cards to `record` until the human is to move, and save the result."""
        while not record.is_finished(-1) and record.positions[-1][-1].mover != self.seat:
            record = record.with_card(self.opponent.choose(record))
        if self.is_outdated:
            raise InputError(
                f"Something else has changed {self.path}, so this move was not made. "
                "Open the game again, or continue it with --resume."
            )
        # Opening a game must not change the file's time, which says when it was last played.
        if record is not self.record or not self.path.exists():
            data = format_record(record).encode()
            write_atomically(self.path, data)
            self.record = record
            self._saved_bytes = data
