"""A human's game against an agent, saved after every move."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from turnover_agents import load_agent
from turnover_agents.core.files import write_atomically
from turnover_agents.core.names import STRONGEST_NETWORK
from turnover_agents.core.validation import checked_act
from turnover_env import Record, format_record, rules
from turnover_env.cards import card_label, card_mask
from turnover_env.engine import inputs
from turnover_env.errors import InputError
from turnover_env.records.record import seeded_round

HUMAN = "you"


class Opponent:
    """The agent that the human plays against."""

    def __init__(self, name: str, seed: int | None) -> None:
        self.name = name
        self.agent: Any = load_agent(name, seed=seed)

    @property
    def evaluator_name(self) -> str:
        """The agent that estimates margins: this one if it can, else the strongest network."""
        return self.name if hasattr(self.agent, "expected_margin") else STRONGEST_NETWORK

    @cached_property
    def evaluator(self) -> Any:
        return self.agent if self.evaluator_name == self.name else load_agent(self.evaluator_name)


class Hint(NamedTuple):
    probabilities: dict[int, float]  # by legal card, likeliest first
    margin: float


class HumanGame:
    """A game that is saved to `path` before `record` changes. `seed` deals the later rounds."""

    def __init__(
        self, record: Record, seat: int, opponent: Opponent, path: Path, seed: int
    ) -> None:
        self.seat, self.opponent, self.path, self._seed = seat, opponent, path, seed
        self._saved = path.read_bytes() if path.exists() else None
        players = (opponent.name, HUMAN) if seat else (HUMAN, opponent.name)
        self._advance(replace(record, players=players))

    @property
    def index(self) -> int:
        """The index of the current round. A finished round stays current until `next_round`."""
        return len(self.record.rounds) - 1

    def play(self, card: int) -> None:
        """Play the human's card, and the agent's until it is the human's turn again."""
        self._require_turn()
        p = self.record.positions[-1][-1]
        if not rules.legal_cards(p) >> card & 1:
            raise InputError(f"You cannot play {card_label(card)}: {inputs.rule_against(p, card)}.")
        self._advance(self.record.with_card(card))

    def next_round(self) -> None:
        record = self.record
        if record.is_over or not record.is_finished(-1):
            raise InputError("The game is over." if record.is_over else "Finish this round first.")
        dealt, _ = seeded_round(self._seed, len(record.rounds), record.size)
        self._advance(replace(record, rounds=(*record.rounds, dealt)))

    def hint(self) -> Hint:
        """What the agent would do in the human's place, seeing only what the human sees."""
        self._require_turn()
        seen, mask = _movers_view(self.record)
        agent = self.opponent.agent
        if hasattr(agent, "probabilities"):
            policy = np.asarray(agent.probabilities(seen, mask))[0]
        else:
            policy = np.arange(mask.shape[1]) == checked_act(agent, self.opponent.name, seen, mask)
        legal = np.flatnonzero(mask[0]).tolist()
        ranked = sorted(legal, key=lambda card: -float(policy[card]))
        margin = float(self.opponent.evaluator.expected_margin(seen)[0])
        return Hint({card: float(policy[card]) for card in ranked}, margin)

    def _require_turn(self) -> None:
        if self.record.is_finished(-1):
            raise InputError("The round is over.")

    def _advance(self, record: Record) -> None:
        while not record.is_finished(-1) and record.positions[-1][-1].mover != self.seat:
            cards = checked_act(self.opponent.agent, self.opponent.name, *_movers_view(record))
            record = record.with_card(int(cards[0]))
        if self.path.exists() and self.path.read_bytes() != self._saved:
            raise InputError(
                f"Something else has changed {self.path}, so this move was not made. "
                "Start again with --resume to play on from the file."
            )
        data = format_record(record).encode()
        write_atomically(self.path, data)
        self.record, self._saved = record, data


def _movers_view(record: Record) -> tuple[np.ndarray, np.ndarray]:
    """The observation (1, D) and mask (1, 52) at the end of `record`."""
    game = record.game_at(len(record.rounds) - 1, len(record.rounds[-1].cards))
    return game.observe(game.position.mover)[None], card_mask(game.legal)[None]
