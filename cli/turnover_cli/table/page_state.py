"""What the page is showing, and the requests that read or change it."""

import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from turnover_cli.output.output_paths import new_record_file
from turnover_cli.table.frames import frame, frames_since, terms
from turnover_cli.table.human_game import HumanGame, Opponent
from turnover_env import Record, card_name, parse_card
from turnover_env.engine.dealing import random_seed
from turnover_env.errors import InputError, integer, one_of
from turnover_env.records.record import seeded_record

Json = dict[str, Any]
ACTIONS = ("play", "next", "new", "review", "reopen", "back", "play-on")


class StaleError(Exception):
    """The request was made from a page that no longer shows the table as it is."""


class PageState:
    """Holds a game in progress, a record that was `opened` for replay, or both."""

    def __init__(
        self, rival: Opponent, folder: Path, *, sitting: HumanGame | None, opened: Record | None
    ) -> None:
        self._rival, self._folder, self._sitting, self._opened = rival, folder, sitting, opened
        self._show(opened)

    def state(self) -> Json:
        common = {"version": self._version, "agent": self._rival.name}
        if record := self._replayed:
            more = {"rounds": len(record.rounds), "has_game": self._sitting is not None}
            return {**common, "mode": "replay", **terms(record), **more}
        game = self._game()
        record, count = game.record, len(game.record.rounds[-1].cards)
        return {
            **common,
            "mode": "play",
            **terms(record),
            "frame": frame(record, game.index, count, game.seat),
            "file": str(game.path),
            "can_review": record.is_finished(0),
            "has_file": self._opened is not None,
        }

    def hint(self, version: Any) -> Json:
        self._require(version)
        hint = self._game().hint()
        chances = [{"card": card_name(c), "probability": p} for c, p in hint.probabilities.items()]
        return {"cards": chances, "margin": hint.margin, "judge": self._rival.judge_name}

    def frames(self, version: Any, index: Any, seat: Any, *, reveal: bool) -> Json:
        record, index = self._round(version, index)
        seat, counts = integer("seat", seat, 0, 1), range(len(record.positions[index]))
        return {"frames": [frame(record, index, count, seat, reveal=reveal) for count in counts]}

    def opinions(self, version: Any, index: Any) -> Json:
        from turnover_agents.analysis.review import review  # loads numba

        record, index = self._round(version, index)
        if index not in self._opinions:
            found = review(self._rival.judge, record, index)
            self._opinions[index] = [o._asdict() | {"best": card_name(o.best)} for o in found]
        return {"opinions": self._opinions[index], "judge": self._rival.judge_name}

    def act(self, action: str, request: Mapping[str, Any]) -> Json:
        """Do one of ACTIONS, wholly or not at all. Returns the state, and the frames up to it."""
        one_of("the action", action, ACTIONS)
        self._require(request.get("version"))
        before, replayed = None, None
        if action == "play":
            before = self._game().record
            self._game().play(parse_card(str(request.get("card"))))
        elif action == "next":
            self._game().next_round()
        elif action == "new":
            old = self._game().record
            kind = {"episode": old.episode, "target": old.target, "stake": old.stake}
            self._sit(seeded_record(random_seed(), [()], old.size, **kind), 0)
        elif action == "play-on":
            record, index = self._round(request["version"], request.get("round"))
            count = integer("count", request.get("count"), 0, len(record.rounds[index].cards))
            before = record.cut(index, count)
            self._sit(before, integer("seat", request.get("seat"), 0, 1))
        elif action == "review":
            replayed = self._finished_rounds()
        elif action == "reopen" and self._opened:
            replayed = self._opened
        elif not (action == "back" and self._sitting):
            raise InputError("There is nothing to go back to.")
        self._show(replayed)
        if action in ("review", "reopen", "back"):
            return self.state()
        game = self._game()
        return {**self.state(), "frames": frames_since(before, game.record, game.seat)}

    def _show(self, replayed: Record | None) -> None:
        self._replayed = replayed
        self._opinions: dict[int, list[Json]] = {}
        # Random, so that a page left open from an earlier server is stale too.
        self._version = secrets.token_hex(8)

    def _sit(self, record: Record, seat: int) -> None:
        path = new_record_file(self._folder)
        self._sitting = HumanGame(record, seat, self._rival, path, random_seed())

    def _require(self, version: Any) -> None:
        if version != self._version:
            raise StaleError

    def _game(self) -> HumanGame:
        if self._replayed or not self._sitting:
            raise InputError("No game is being played.")
        return self._sitting

    def _finished_rounds(self) -> Record:
        """The game without the round in progress, whose hidden cards a replay would show."""
        record = self._game().record
        finished = len(record.scores) - 1
        if not finished:
            raise InputError("No round has been finished yet.")
        return record.cut(finished - 1)

    def _round(self, version: Any, index: Any) -> tuple[Record, int]:
        self._require(version)
        if not self._replayed:
            raise InputError("No game is being replayed.")
        return self._replayed, integer("round", index, 0, len(self._replayed.rounds) - 1)
