"""The shipped exams: positions in which a judge has valued every legal card.

An exam's file is JSON Lines. The first line is a header. Each other line is a position, with its
`dealer`, its `deck`, the `plays` so far, and the `values` of the legal cards.
"""

import json
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from turnover_agents.core.checkpoint_files import shipped_folder, split_number
from turnover_env import Record, card_name, parse_card
from turnover_env.cards import CARDS
from turnover_env.errors import InputError, count, one_of
from turnover_env.options import GameOptions
from turnover_env.records.record import Round

EXAM_VERSION = 1


class Exam(NamedTuple):
    """N positions, each from a deal of its own."""

    name: str  # such as `exam-1`, whose positions and values never change
    judge: str  # the agent that gave the values
    records: list[Record]  # each ends at its position
    values: np.ndarray  # (N, 52): the expected final margin after each card; NaN if it is illegal

    @property
    def losses(self) -> np.ndarray:
        """The tricks (N, 52) by which each card is below the best."""
        return np.nanmax(self.values, axis=1, keepdims=True) - self.values

    @property
    def worst_losses(self) -> np.ndarray:
        """The loss (N,) of each position's worst card. It is 0 where no choice matters."""
        return np.nanmax(self.losses, axis=1)

    @property
    def game(self) -> GameOptions:
        """The game of its positions. The values are margins, so it is played for tricks."""
        return replace(self.records[0].terms, reward="tricks")

    def part(self, start: int, stop: int) -> "Exam":
        """The exam of the positions from `start` to before `stop`."""
        return self._replace(records=self.records[start:stop], values=self.values[start:stop])


def shipped_exams() -> dict[str, Path]:
    """The file of each shipped exam by name, from the oldest to the latest."""
    files = shipped_folder(__file__, "exams").glob("exam-*.jsonl")
    in_order = sorted(files, key=lambda file: split_number(file.stem))
    return {file.stem: file for file in in_order}


def load_exam(name: str | None = None, positions: int | None = None) -> Exam:
    """The first `positions` of a shipped exam. By default, all of the latest."""
    exams = shipped_exams()
    if name is None:
        name = list(exams)[-1]
    one_of("exam", name, tuple(exams))
    header, *lines = map(json.loads, exams[name].read_bytes().splitlines())
    if header["format_version"] != EXAM_VERSION:
        raise InputError(f"{name} has a format that this release cannot read")
    if positions is not None:
        lines = lines[: count("positions", positions, 1, len(lines))]
    records = []
    values = np.full((len(lines), CARDS), np.nan)
    for row, line in enumerate(lines):
        played = Round(_parse_cards(line["deck"]), _parse_cards(line["plays"]))
        records.append(Record(rounds=(played,), dealer=line["dealer"], episode="round"))
        for card, value in line["values"].items():
            values[row, parse_card(card)] = value
    return Exam(name, header["judge"], records, values)


def _parse_cards(text: str) -> tuple[int, ...]:
    return tuple(map(parse_card, text.split()))


def format_exam(records: Iterable[Record], values: np.ndarray, **header: Any) -> str:
    """The text of the file for an exam of `records` and their `values` (N, 52)."""
    lines = [{"format_version": EXAM_VERSION, **header}]
    for record, row in zip(records, values.round(3).tolist(), strict=True):
        (played,) = record.rounds
        legal_values = {
            card_name(card): value for card, value in enumerate(row) if not np.isnan(value)
        }
        lines.append(
            {
                "dealer": record.dealer,
                "deck": " ".join(map(card_name, played.deck)),
                "plays": " ".join(map(card_name, played.cards)),
                "values": legal_values,
            }
        )
    return "".join(json.dumps(line) + "\n" for line in lines)


def last_observations(records: Iterable[Record]) -> np.ndarray:
    """What the player to move sees (N, D) after the last play of each record's first round."""
    games = (record.game_at(0, len(record.rounds[0].cards)) for record in records)
    return np.stack([game.observe(game.position.mover) for game in games])
