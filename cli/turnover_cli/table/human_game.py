"""A human's game against an agent, saved after every move."""

from pathlib import Path
from typing import Any

import numpy as np

from turnover_agents import load_agent
from turnover_agents.core.agent_record import describe, describe_as_in_release
from turnover_agents.core.files import write_atomically
from turnover_agents.core.names import normalized
from turnover_agents.core.validation import checked_act
from turnover_env import Record, format_record, rules
from turnover_env.cards import card_label, card_mask
from turnover_env.engine import inputs
from turnover_env.engine.dealing import random_seed
from turnover_env.errors import InputError
from turnover_env.records.record import seeded_round

HUMAN = "you"


class Opponent:
    """The agent that the human plays against."""

    def __init__(self, name: str, seed: int | None) -> None:
        self.name, self.record = name, describe(name)
        self.agent: Any = load_agent(self.record, seed=seed)

    def seated(self, record: Record, human_seat: int) -> Record:
        """`record`, played on by the human and this agent."""
        name, checksum = self.record.lasting_name, self.record.short_checksum
        if human_seat:
            return record.taken_over((name, HUMAN), (checksum, ""))
        return record.taken_over((HUMAN, name), ("", checksum))

    def plays_in(self, record: Record, seat: int) -> bool:
        """Whether this is the agent that `record` has in `seat`."""
        is_named = (
            recorded_name(record.players[seat]).split()
            == recorded_name(self.record.lasting_name).split()
        )
        return is_named and record.checksums[seat] in ("", self.record.short_checksum)

    def choose(self, record: Record) -> int:
        """The card that the agent plays at the end of `record`."""
        return int(checked_act(self.agent, self.name, *movers_view(record))[0])

    def policy(self, record: Record) -> np.ndarray:
        """The probability (52,) of each card. An agent without a policy gives its choice 1."""
        seen, mask = movers_view(record)
        if hasattr(self.agent, "probabilities"):
            return np.asarray(self.agent.probabilities(seen, mask))[0]
        return (np.arange(mask.shape[1]) == self.choose(record)).astype(float)


class HumanGame:
    """A game that is saved to `path` before `record` changes."""

    def __init__(self, record: Record, seat: int, opponent: Opponent, path: Path) -> None:
        self.seat, self.opponent, self.path = seat, opponent, path
        self._saved = path.read_bytes() if path.exists() else None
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
        p = self.record.positions[-1][-1]
        if not rules.legal_cards(p) >> card & 1:
            raise InputError(f"You cannot play {card_label(card)}: {inputs.rule_against(p, card)}.")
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
                "To play on from the file, continue it from the saved games or with --resume."
            )
        # Opening a game must not change the file's time, which says when it was last played.
        if (data := format_record(record).encode()) != self._saved or not self.path.exists():
            write_atomically(self.path, data)
        self.record, self._saved = record, data


def recorded_name(name: str) -> str:
    """The agent that a record means. Release 2 was the last to leave out a network's number."""
    return describe_as_in_release(normalized(name), 2).lasting_name


def movers_view(record: Record) -> tuple[np.ndarray, np.ndarray]:
    """The observation (1, D) and mask (1, 52) at the end of `record`."""
    game = record.game_at(len(record.rounds) - 1, len(record.rounds[-1].cards))
    return game.observe(game.position.mover)[None], card_mask(game.legal)[None]
