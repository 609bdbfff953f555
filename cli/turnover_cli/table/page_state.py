"""What the page is showing, and the requests that read or change it."""

import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from turnover_cli.output.paths import new_record_file
from turnover_cli.table.frames import frame, frames_since, game_settings
from turnover_cli.table.human_game import HumanGame, Opponent
from turnover_env import Record, card_name, parse_card
from turnover_env.engine.dealing import random_seed
from turnover_env.errors import InputError, integer, one_of
from turnover_env.records.record import seeded_record

Json = dict[str, Any]
ACTIONS = ("play", "next", "new", "review", "reopen", "back", "play-on")


class StaleError(Exception):
    """The request came from a page that shows an outdated state."""


class PageState:
    """Holds a game in progress, a record that was `opened` for replay, or both."""

    def __init__(
        self,
        opponent: Opponent,
        folder: Path,
        game: HumanGame | None = None,
        opened: Record | None = None,
    ) -> None:
        self._opponent, self._folder, self._game, self._opened = opponent, folder, game, opened
        self._set_replay(opened)

    def state(self) -> Json:
        common = {"version": self._version, "agent": self._opponent.name}
        if record := self._replayed:
            more = {"rounds": len(record.rounds), "has_game": self._game is not None}
            return {**common, "mode": "replay", **game_settings(record), **more}
        game = self._current_game()
        record, count = game.record, len(game.record.rounds[-1].cards)
        return {
            **common,
            "mode": "play",
            **game_settings(record),
            "frame": frame(record, game.index, count, game.seat),
            "file": str(game.path),
            "can_review": record.is_finished(0),
            "has_file": self._opened is not None,
        }

    def hint(self, version: Any) -> Json:
        self._check_version(version)
        hint = self._current_game().hint()
        cards = [{"card": card_name(c), "probability": p} for c, p in hint.probabilities.items()]
        return {"cards": cards, "margin": hint.margin, "judge": self._opponent.evaluator_name}

    def frames(self, version: Any, index: Any, seat: Any, *, reveal: bool) -> Json:
        record, index = self._replayed_round(version, index)
        seat, counts = integer("seat", seat, 0, 1), range(len(record.positions[index]))
        return {"frames": [frame(record, index, count, seat, reveal=reveal) for count in counts]}

    def opinions(self, version: Any, index: Any) -> Json:
        from turnover_agents.analysis.review import review  # loads numba

        record, index = self._replayed_round(version, index)
        if index not in self._opinions:
            found = review(self._opponent.evaluator, record, index)
            self._opinions[index] = [o._asdict() | {"best": card_name(o.best)} for o in found]
        return {"opinions": self._opinions[index], "judge": self._opponent.evaluator_name}

    def act(self, action: str, request: Mapping[str, Any]) -> Json:
        """Do one of ACTIONS. An error changes nothing. Returns the state and any new frames."""
        one_of("the action", action, ACTIONS)
        self._check_version(request.get("version"))
        before, replayed = None, None
        if action == "play":
            before = self._current_game().record
            self._current_game().play(parse_card(str(request.get("card"))))
        elif action == "next":
            self._current_game().next_round()
        elif action == "new":
            old = self._current_game().record
            kind = {"episode": old.episode, "target": old.target, "stake": old.stake}
            self._start_game(seeded_record(random_seed(), [()], old.size, **kind), 0)
        elif action == "play-on":
            record, index = self._replayed_round(request["version"], request.get("round"))
            count = integer("count", request.get("count"), 0, len(record.rounds[index].cards))
            before = record.cut(index, count)
            self._start_game(before, integer("seat", request.get("seat"), 0, 1))
        elif action == "review":
            replayed = self._finished_rounds()
        elif action == "reopen" and self._opened:
            replayed = self._opened
        elif not (action == "back" and self._game):
            raise InputError("There is nothing to go back to.")
        self._set_replay(replayed)
        if action in ("review", "reopen", "back"):
            return self.state()
        game = self._current_game()
        return {**self.state(), "frames": frames_since(before, game.record, game.seat)}

    def _set_replay(self, replayed: Record | None) -> None:
        self._replayed = replayed
        self._opinions: dict[int, list[Json]] = {}
        # Random, so that a page left open from an earlier server is stale too.
        self._version = secrets.token_hex(8)

    def _start_game(self, record: Record, seat: int) -> None:
        path = new_record_file(self._folder)
        self._game = HumanGame(record, seat, self._opponent, path, random_seed())

    def _check_version(self, version: Any) -> None:
        if version != self._version:
            raise StaleError

    def _current_game(self) -> HumanGame:
        if self._replayed or not self._game:
            raise InputError("No game is being played.")
        return self._game

    def _finished_rounds(self) -> Record:
        """The finished rounds only, since a replay would reveal the cards of the current one."""
        record = self._current_game().record
        finished = len(record.scores) - 1
        if not finished:
            raise InputError("No round has been finished yet.")
        return record.cut(finished - 1)

    def _replayed_round(self, version: Any, index: Any) -> tuple[Record, int]:
        self._check_version(version)
        if not self._replayed:
            raise InputError("No game is being replayed.")
        return self._replayed, integer("round", index, 0, len(self._replayed.rounds) - 1)
