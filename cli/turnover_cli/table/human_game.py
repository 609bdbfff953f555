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
    """A game that is saved to `path` before `record` changes."""

    def __init__(self, record: Record, seat: int, opponent: Opponent, path: Path) -> None:
        self.record, self.seat, self.opponent, self.path = record, seat, opponent, path
        self._saved = path.read_bytes() if path.exists() else None
        opponent.seat_for(record)  # refuses an agent that cannot play this game
        is_same = record.players[seat].lower() == HUMAN and opponent.plays_in(record, 1 - seat)
        self._advance(record if is_same else opponent.seated(record, seat))

    @property
    def index(self) -> int:
        """The index of the current round. A finished round stays current until `next_round`."""
        return len(self.record.rounds) - 1

    @property
    def is_outdated(self) -> bool:
        """Whether something else has changed the file."""
        return self.path.exists() and self.path.read_bytes() != self._saved

    def play(self, card: int) -> None:
        """Play the human's card, and the agent's until it is the human's turn again."""
        self.require_turn()
        p, variant = self.record.positions[-1][-1], self.record.size.variant
        if not rules.legal_cards(p, variant) >> card & 1:
            rule = inputs.rule_against(p, card, variant)
            raise InputError(f"You cannot play {card_label(card)}: {rule}.")
        self._advance(self.record.with_card(card))

    def next_round(self) -> None:
        record = self.record
        if record.is_over or not record.is_finished(-1):
            raise InputError("The game is over." if record.is_over else "Finish this round first.")
        seed = random_seed() if record.seed is None else record.seed
        self._advance(record.with_round(seeded_round(seed, len(record.rounds), record.size)[0]))

    def require_turn(self) -> None:
        if self.record.is_finished(-1):
            raise InputError("The round is over.")

    def _advance(self, record: Record) -> None:
        while not record.is_finished(-1) and record.positions[-1][-1].mover != self.seat:
            record = record.with_card(self.opponent.choose(record))
        if self.is_outdated:
            raise InputError(
                f"Something else has changed {self.path}, so this move was not made. "
                "Open the game again, or continue it with --resume."
            )
        # Opening a game must not change the file's time, which says when it was last played.
        if record is not self.record or not self.path.exists():
            write_atomically(self.path, data := format_record(record).encode())
            self.record, self._saved = record, data
