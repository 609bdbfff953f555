"""The shipped exams: positions in which a judge has valued every legal card.

A file is JSON Lines: a header, then a `dealer`, a `deck`, the `plays` so far and the `values` for
each position.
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
    """The files by name, with the latest last."""
    files = shipped_folder(__file__, "exams").glob("exam-*.jsonl")
    return {file.stem: file for file in sorted(files, key=lambda file: split_number(file.stem))}


def load_exam(name: str | None = None, positions: int | None = None) -> Exam:
    """The first `positions` of a shipped exam. By default, all of the latest."""
    exams = shipped_exams()
    name = list(exams)[-1] if name is None else name
    one_of("exam", name, tuple(exams))
    header, *lines = map(json.loads, exams[name].read_bytes().splitlines())
    if header["format_version"] != EXAM_VERSION:
        raise InputError(f"{name} has a format that this release cannot read")
    if positions is not None:
        lines = lines[: count("positions", positions, 1, len(lines))]
    records, values = [], np.full((len(lines), CARDS), np.nan)
    for row, line in zip(values, lines, strict=True):
        deck, plays = (tuple(map(parse_card, line[key].split())) for key in ("deck", "plays"))
        records.append(Record(rounds=(Round(deck, plays),), dealer=line["dealer"], episode="round"))
        row[list(map(parse_card, line["values"]))] = list(line["values"].values())
    return Exam(name, header["judge"], records, values)


def format_exam(records: Iterable[Record], values: np.ndarray, **header: Any) -> str:
    """The text of an exam's file."""
    lines = [{"format_version": EXAM_VERSION, **header}]
    for record, row in zip(records, values.round(3).tolist(), strict=True):
        (played,) = record.rounds
        lines.append(
            {
                "dealer": record.dealer,
                "deck": " ".join(map(card_name, played.deck)),
                "plays": " ".join(map(card_name, played.cards)),
                "values": {card_name(card): v for card, v in enumerate(row) if not np.isnan(v)},
            }
        )
    return "".join(json.dumps(line) + "\n" for line in lines)


def last_observations(records: Iterable[Record]) -> np.ndarray:
    """What the player to move sees (N, D) at the end of each record's first round."""
    games = (record.game_at(0, len(record.rounds[0].cards)) for record in records)
    return np.stack([game.observe(game.position.mover) for game in games])
