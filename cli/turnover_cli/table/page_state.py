"""What the page is showing, and the requests that read or change it."""

import hashlib
import secrets
import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from turnover_cli.output.paths import new_record_file
from turnover_cli.table import saved_games
from turnover_cli.table.coach import Coach
from turnover_cli.table.frames import frame, frames_since, game_settings
from turnover_cli.table.human_game import HumanGame
from turnover_cli.table.opponents import Opponent, Opponents
from turnover_env import Record, parse_card
from turnover_env.engine.dealing import random_seed
from turnover_env.errors import InputError, integer, one_of
from turnover_env.options import MAX_TARGET, GameOptions
from turnover_env.records.record import seeded_record

Json = dict[str, Any]
ACTIONS = ("play", "next", "new", "play-on", "review", "back")


class StaleError(Exception):
    """The request came from a page that shows an outdated state."""


class Replay(NamedTuple):
    file: Path
    record: Record  # the part that the page may see


class PageState:
    """Holds a game in progress, a record that is being replayed, or both. It is thread-safe.

    Args:
        opponent: The agent of the command line. It also judges the plays, if it can.
        folder: Where new games are saved.
        game: The game to show first.
        opened: The record to show first, with its unfinished round if it has one.
        flags: The flags with which a restarted server would reach the same page.
    """

    def __init__(
        self,
        opponent: Opponent,
        folder: Path,
        game: HumanGame | None = None,
        opened: Replay | None = None,
        flags: Sequence[str] = (),
    ) -> None:
        self._folder, self._game, self._flags = folder, game, flags
        self._opened = self._replay = opened
        self._opponents = Opponents(opponent)
        self._coach = Coach(opponent)
        self._games = {game.path: game} if game else {}  # all that this server has opened
        self._branches: dict[Path, Json] = {}  # where each side game was started from
        self._server_id = secrets.token_hex(8)
        # Held while the opponent moves, but never while the coach works.
        self._lock = threading.RLock()

    def state(self) -> Json:
        with self._lock:
            game = self._game
            state = {
                "version": self._version(),
                "server": self._server_id,
                "command": self._restart_command(),
                "directory": str(Path.cwd()),
                "agent": self._current_opponent().name,
                "opponents": self._opponents.names(),
                "max_target": MAX_TARGET,
            }
            if self._replay:
                file, record = self._replay
                return state | game_settings(record) | {
                    "mode": "replay",
                    "file": str(file),
                    "rounds": len(record.rounds),
                    "game": game and str(game.path),
                }  # fmt: skip
            game = self._current_game()
            return state | game_settings(game.record) | {
                "mode": "play",
                "file": str(game.path),
                "frame": frame(game.record, game.index, None, game.seat),
                "can_review": game.record.is_finished(0),
                "branch": self._branches.get(game.path),
            }  # fmt: skip

    def saved_games(self) -> Json:
        with self._lock:
            known = self._known_files()
        return {"games": saved_games.summaries(self._folder, known)}

    def frames(self, version: Any, index: Any, seat: Any, *, reveal: bool) -> Json:
        record, index = self._replayed_round(version, index)
        seat, counts = integer("seat", seat, 0, 1), range(len(record.positions[index]))
        return {"frames": [frame(record, index, count, seat, reveal=reveal) for count in counts]}

    def hint(self, version: Any) -> Json:
        with self._lock:
            game = self._game_at_turn(version)
            record, card = game.record, game.opponent.likeliest(game.record)
        return self._coach.hint(record, game.opponent.name, card)

    def chances(self, version: Any) -> Json:
        with self._lock:
            record = self._game_at_turn(version).record
        return self._coach.chances(record)

    def opinions(self, version: Any, index: Any) -> Json:
        """The review of a replayed round, or only the `progress`."""
        return self._coach.opinions(*self._replayed_round(version, index))

    def summary(self, version: Any) -> Json:
        """The human's mistakes in the round that has just ended, or only the `progress`."""
        with self._lock:
            self._check_version(version)
            game = self._current_game()
            record = game.record
        if not record.is_finished(-1):
            raise InputError("Finish this round first.")
        return self._coach.summary(record, game.seat, wait=False)

    def act(self, action: str, request: Mapping[str, Any]) -> Json:
        """Do one of ACTIONS. An error changes nothing. Returns the state and any new frames."""
        one_of("the action", action, ACTIONS)
        with self._lock:
            # A request that names its file means the same whatever the page was showing.
            if action in ("review", "back"):
                file = saved_games.listed_file(
                    request.get("file"), self._folder, self._known_files()
                )
                (self._review if action == "review" else self._continue)(file)
                return self.state()
            self._check_version(request.get("version"))
            before = self._advance(action, request)
            game = self._current_game()
            return self.state() | {"frames": frames_since(before, game.record, game.seat)}

    def parting_lines(self) -> list[str]:
        """The commands that reopen the games. It takes no lock, since an agent may hold it."""
        lines = [
            f"Continue with: {saved_games.resume_command(game, self._flags)}"
            for game in list(self._games.values())
            if not game.record.is_over
            and (game is self._game or saved_games.was_played(game.record))
        ]
        return lines or [f"Open it again with: {self._restart_command()}"]

    def _advance(self, action: str, request: Mapping[str, Any]) -> Record | None:
        """Play or start a game. Returns the record before the new cards; None after a deal."""
        if action == "play":
            before = self._current_game().record
            self._current_game().play(parse_card(str(request.get("card"))))
            return before
        if action == "play-on":
            return self._play_on(request)
        if action == "next":
            self._current_game().next_round()
        else:
            self._new_game(request)
        return None

    def _new_game(self, request: Mapping[str, Any]) -> None:
        """Start a game. What the request leaves out is as in the game on the page."""
        old = (self._replay or self._current_game()).record
        name = request.get("opponent", self._current_opponent().name)
        stake = request.get("stake", old.stake)
        checked = GameOptions(
            episode=request.get("episode", old.episode),
            target=request.get("target", old.target),
            stake=1 if stake is None else stake,
        )
        terms = {"episode": checked.episode, "target": checked.target}
        record = seeded_record(
            random_seed(), [()], old.size, **terms, stake=stake and checked.stake
        )
        self._show_game(
            HumanGame(record, 0, self._opponents.named(name), new_record_file(self._folder))
        )

    def _play_on(self, request: Mapping[str, Any]) -> Record:
        """Start a side game from a position of the replay, and return the record up to there."""
        record, index = self._replayed_round(request["version"], request.get("round"))
        count = integer("count", request.get("count"), 0, len(record.rounds[index].cards))
        seat, opponent = integer("seat", request.get("seat"), 0, 1), self._current_opponent()
        # With the seed, its next round would show the cards of the game that is still going on.
        start = opponent.seated(replace(record.cut(index, count), seed=None), seat)
        game, left = HumanGame(start, seat, opponent, new_record_file(self._folder)), self._game
        assert self._replay
        position = {"file": str(self._replay.file), "round": index, "count": count, "seat": seat}
        # From a side game of a side game, the way back still leads to the first game.
        main = left and (self._branches.get(left.path, {}).get("game") or str(left.path))
        self._branches[game.path] = {"position": position, "game": main}
        self._show_game(game)
        return start

    def _review(self, file: Path) -> None:
        if self._opened and file == self._opened.file and file not in self._games:
            self._replay = self._opened
            return
        record = (
            self._game.record if self._game and file == self._game.path else saved_games.read(file)
        )
        if saved_games.human_seat(record) is not None:
            # A replay of the round in progress would show its hidden cards.
            if not record.is_finished(0):
                raise InputError("No round has been finished yet.")
            record = record.cut(len(record.scores) - 2)
        self._replay = Replay(file, record)

    def _continue(self, file: Path) -> None:
        if file in self._games and not self._games[file].is_outdated:
            self._show_game(self._games[file])
            return
        record = saved_games.read(file)
        if (seat := saved_games.human_seat(record)) is None:
            raise InputError(f"You have no seat in {file}. Review it, and play on from there.")
        opponent = self._opponents.recorded(record, 1 - seat)
        self._show_game(HumanGame(record, seat, opponent, file))

    def _show_game(self, game: HumanGame) -> None:
        self._games[game.path] = self._game = game
        self._replay = None

    def _current_opponent(self) -> Opponent:
        return self._game.opponent if self._game else self._opponents.first

    def _known_files(self) -> list[Path]:
        return [*([self._opened.file] if self._opened else []), *self._games]

    def _restart_command(self) -> str:
        if self._game:
            return saved_games.resume_command(self._game, self._flags)
        assert self._replay
        agent = ["--agent", self._opponents.first.name]
        return saved_games.replay_command(self._replay.file, [*agent, *self._flags])

    def _version(self) -> str:
        """A digest of what the page shows. It is the same after a restart with the same game."""
        if self._replay:
            file, record = self._replay
            shown = ["replay", file.resolve(), [played.cards for played in record.rounds]]
        else:
            game = self._current_game()
            shown = ["play", game.path.resolve(), frame(game.record, game.index, None, game.seat)]
        return hashlib.sha256(ascii(shown).encode()).hexdigest()[:16]

    def _check_version(self, version: Any) -> None:
        if version != self._version():
            raise StaleError

    def _current_game(self) -> HumanGame:
        if self._replay or not self._game:
            raise InputError("No game is being played.")
        return self._game

    def _game_at_turn(self, version: Any) -> HumanGame:
        self._check_version(version)
        self._current_game().require_turn()
        return self._current_game()

    def _replayed_round(self, version: Any, index: Any) -> tuple[Record, int]:
        with self._lock:
            self._check_version(version)
            if not self._replay:
                raise InputError("No game is being replayed.")
            record = self._replay.record
        return record, integer("round", index, 0, len(record.rounds) - 1)
