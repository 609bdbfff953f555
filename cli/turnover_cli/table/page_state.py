"""Answers the page's requests. Each names its record, and that file is the only state of a game.

A request has `game`, a record to play, or `file`, one to replay. With neither, it means the record
of the command line.
"""

import hashlib
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

from turnover_agents.core.checkpoint_files import default_network, with_number
from turnover_cli.output.paths import GAMES, new_record_file
from turnover_cli.table import saved_games
from turnover_cli.table.coach import Coach
from turnover_cli.table.frames import frame, frames_since, game_settings
from turnover_cli.table.human_game import HumanGame
from turnover_cli.table.opponents import Opponent, Opponents, own_plays
from turnover_cli.table.side_games import Origin, origin_of, with_origin
from turnover_cli.table.wording import place_text
from turnover_env import Record, parse_card
from turnover_env.engine.dealing import random_seed
from turnover_env.errors import InputError, integer, one_of
from turnover_env.options import MAX_TARGET, GameOptions
from turnover_env.records.record import seeded_record
from turnover_env.size import Size, checked_size

Json = dict[str, Any]
Request = Mapping[str, Any]
ACTIONS = ("open", "play", "next", "new", "play-on", "change-opponent")


class StaleError(Exception):
    """The request came from a page that shows an outdated state."""


class _NoOpponentError(InputError):
    """A game's agent cannot be loaded. `substitutes` is what `PageState.opponents` gives."""

    def __init__(self, message: str, substitutes: Json) -> None:
        super().__init__(message)
        self.substitutes = substitutes


class Replay(NamedTuple):
    file: Path
    record: Record  # the part that the page may see
    is_cut: bool  # a round in progress is left out


class PageState:
    """It is thread-safe.

    Args:
        opponent: The agent of the command line.
        coach: Judges the plays.
        first: The game of the command line, or its file to replay.
        flags: The flags with which a restarted server would reach the same page.
    """

    def __init__(
        self, opponent: Opponent, coach: Coach, first: HumanGame | Path, flags: Sequence[str] = ()
    ) -> None:
        self._opponents, self._coach, self._flags = Opponents(opponent), coach, flags
        self._played: dict[Path, HumanGame] = {}  # each game as this server last saw it
        if isinstance(first, HumanGame):
            self._first, self._named = {"game": str(first.path)}, [first.path]
            self._folder = first.path.parent  # for new games
            self._command = self._resume_command(first)
            self._remember(first)
        else:
            self._first, self._folder, self._named = {"file": str(first)}, GAMES, [first]
            self._command = self._replay_command(first)
        self._folders = [GAMES, self._named[0].parent]
        # Held while the opponent moves, but never while the coach works.
        self._lock = threading.RLock()

    def saved_games(self, skip: int) -> Json:
        with self._lock:
            named = [*self._named, *(game.path for game in self._played.values())]
        return saved_games.summaries(self._folders, named, integer("skip", skip, 0, 10**9))

    def frames(self, request: Request, index: Any, seat: Any, *, reveal: bool) -> Json:
        record, index = self._replayed_round(request, index)
        seat, counts = integer("seat", seat, 0, 1), range(len(record.positions[index]))
        return {"frames": [frame(record, index, count, seat, reveal=reveal) for count in counts]}

    def hint(self, request: Request) -> Json:
        with self._lock:
            (game := self._shown_game(request)).require_turn()
            card = game.opponent.likeliest(game.record)
        return self._coach.hint(game.record, game.opponent.shown_name(game.record.size), card)

    def chances(self, request: Request) -> Json:
        (game := self._shown_game(request)).require_turn()
        return self._coach.chances(game.record)

    def opinions(self, request: Request, index: Any) -> Json:
        """The review of a replayed round, or only the `progress`."""
        return self._coach.opinions(*self._replayed_round(request, index))

    def worst(self, request: Request) -> Json:
        """The worst plays of a whole replay, or only the `progress`."""
        return self._coach.worst_of_match(self._replayed_round(request, 0)[0])

    def opponents(self, size: Any) -> Json:
        """The `names` of the agents for a game with these options, and the `default` one."""
        game = _size(size)
        with self._lock:
            names = self._opponents.names(game)
        return {"names": names, "default": with_number(default_network(game))}

    def summary(self, request: Request) -> Json:
        """The human's mistakes in the round that has just ended, or only the `progress`."""
        game = self._shown_game(request)
        if not game.record.is_finished(-1):
            raise InputError("Finish this round first.")
        return self._coach.summary(game.record, game.seat, wait=False)

    def act(self, action: str, request: Request) -> Json:
        """Do one of ACTIONS. An error changes nothing. Returns the state and any new frames."""
        one_of("the action", action, ACTIONS)
        with self._lock:
            if action == "open":
                return self._open(request if request.keys() & {"game", "file"} else self._first)
            before = None  # the record before the new cards, unless there is a new deal
            if action == "new":
                game = self._new_game(request)
            elif action == "play-on":
                before, game = self._play_on(request)
            elif action == "change-opponent":
                size = saved_games.read(self._listed(request.get("game"))).size
                opponent = self._opponents.named(request.get("opponent"), size)
                game = self._game(request.get("game"), opponent)
                before = game.record
            elif action == "next":
                (game := self._shown_game(request)).next_round()
            else:
                before = (game := self._shown_game(request)).record
                game.play(parse_card(str(request.get("card"))))
            self._remember(game)
            return self._game_state(game) | {"frames": frames_since(before, game.record, game.seat)}

    def parting_lines(self) -> list[str]:
        """The commands that reopen the games. It takes no lock, since an agent may hold it."""
        lines = [
            f"Continue with: {self._resume_command(game)}"
            for game in list(self._played.values())
            if not game.record.is_over
            and (game.path == self._named[0] or saved_games.was_played(game.record))
        ]
        return lines or [f"Open it again with: {self._command}"]

    def _open(self, request: Request) -> Json:
        """The state of the named record. If that cannot be shown, the state has an `error`."""
        try:
            if "game" in request:
                return self._game_state(self._game(request["game"]))
            return self._replay_state(self._replay(request["file"]))
        except InputError as error:
            return self._state(request.get("game", request.get("file")), "none", str(error)) | {
                "error": str(error),
                "substitutes": error.substitutes if isinstance(error, _NoOpponentError) else None,
                "address": {key: request[key] for key in request.keys() & {"game", "file"}},
            }

    def _state(self, file: Any, mode: str, shown: Any) -> Json:
        """The `version` is a digest of what is `shown`, so a restart does not change it."""
        return {
            "mode": mode,
            "file": str(file),
            "version": hashlib.sha256(ascii([mode, shown]).encode()).hexdigest()[:16],
            "command": self._command,
            "directory": str(Path.cwd()),
            "max_target": MAX_TARGET,
        }

    def _game_state(self, game: HumanGame) -> Json:
        record, branch = game.record, None
        if origin := origin_of(record):
            position = {"file": origin.file, "round": origin.round, "count": origin.cards}
            place = place_text(record, origin.round, origin.cards)
            branch = {
                "position": position | {"seat": game.seat},
                "game": origin.game,
                "text": place,
            }
        shown = game_settings(record) | {"frame": frame(record, game.index, None, game.seat)}
        return self._state(game.path, "play", shown) | shown | {
            "address": {"game": str(game.path)},
            "agent": game.opponent.shown_name(record.size),
            "command": self._resume_command(game),
            "can_review": record.is_finished(0),
            "has_played": bool(own_plays(record, game.seat)),
            "branch": branch,
        }  # fmt: skip

    def _replay_state(self, replay: Replay) -> Json:
        file, record, is_cut = replay
        # `turnover replay` would show the hidden cards of the round that is left out.
        game = self._played.get(file.resolve())
        resume = saved_games.resume_command(file, game.opponent if game else None, self._flags)
        return self._state(file, "replay", record) | game_settings(record) | {
            "address": {"file": str(file)},
            "agent": self._opponents.first.shown_name(record.size),
            "command": resume if is_cut else self._replay_command(file),
            "rounds": len(record.rounds),
            "is_cut": is_cut,
        }  # fmt: skip

    def _resume_command(self, game: HumanGame) -> str:
        return saved_games.resume_command(game.path, game.opponent, self._flags)

    def _replay_command(self, file: Path) -> str:
        agent = self._opponents.first.name
        return saved_games.replay_command(file, ["--agent", agent, *self._flags])

    def _remember(self, game: HumanGame) -> None:
        """Note the game's latest state. The page may then follow a side game's ways back."""
        self._played[game.path.resolve()] = game
        if origin := origin_of(game.record):
            ways_back = (Path(name) for name in (origin.file, origin.game) if name)
            self._named += [file for file in ways_back if file not in self._named]

    def _listed(self, name: Any) -> Path:
        return saved_games.listed_file(name, self._folders, self._named)

    def _game(self, name: Any, opponent: Opponent | None = None) -> HumanGame:
        """The game in the file `name`, against its own agent unless there is an `opponent`."""
        record = saved_games.read(file := self._listed(name))
        if (seat := saved_games.human_seat(record)) is None:
            raise InputError(f"You have no seat in {file}. Review it, and play on from there.")
        try:
            opponent = opponent or self._opponents.recorded(record, 1 - seat)
        except InputError as error:
            message = f"{file} cannot go on against {record.players[1 - seat]}: {error}."
            raise _NoOpponentError(message, self.opponents(asdict(record.size))) from None
        self._remember(game := HumanGame(record, seat, opponent, file))
        return game

    def _replay(self, name: Any) -> Replay:
        file = self._listed(name)
        # `turnover replay` shows all of its file, until that game is played on here.
        is_open = file.resolve() in {self._named[0].resolve()} - self._played.keys()
        record = saved_games.read(file, names_cards=is_open)
        if is_open or saved_games.human_seat(record) is None or record.is_finished(-1):
            return Replay(file, record, False)
        # A replay of the round in progress would show its hidden cards.
        if not record.is_finished(0):
            raise InputError(f"No round of {file} has been finished yet, so it has no replay.")
        return Replay(file, record.cut(len(record.rounds) - 2), True)

    def _new_game(self, request: Request) -> HumanGame:
        """What the request leaves out is standard."""
        size, opponent = _size(request.get("size", {})), self._opponents.first
        if "opponent" in request:
            opponent = self._opponents.named(request["opponent"], size)
        terms = {key: request[key] for key in ("episode", "target") if key in request}
        if (stake := request.get("stake")) is not None:
            stake = GameOptions(stake=stake).stake
        record = seeded_record(random_seed(), [()], size, **terms, stake=stake)
        return HumanGame(record, 0, opponent, new_record_file(self._folder))

    def _play_on(self, request: Request) -> tuple[Record, HumanGame]:
        """The record up to a position of a replay, and a side game from there."""
        record, index = self._replayed_round(request, request.get("round"))
        count = integer("count", request.get("count"), 0, len(record.rounds[index].cards))
        # The player takes the seat that is to move. After a round, that is nobody's.
        seat = record.positions[index][count].mover
        if record.is_finished(index) and count == len(record.rounds[index].cards):
            seat = integer("seat", request.get("seat"), 0, 1)
        opponent, main = self._opponents.first, None
        with suppress(InputError):  # the tab has left no game, or that game is gone
            left = self._game(request.get("left"))
            # A side game is never the main game. It hands on its own way back, if it has one.
            earlier = origin_of(left.record)
            opponent, main = left.opponent, earlier.game if earlier else str(left.path)
        # With the seed, its next round would show the cards of the game that is still going on.
        start = opponent.seated(replace(record.cut(index, count), seed=None), seat)
        start = with_origin(start, Origin(request["file"], index, count, main))
        return start, HumanGame(start, seat, opponent, new_record_file(self._folder))

    def _shown_game(self, request: Request) -> HumanGame:
        """The game that `request` names, if the page shows it as it is."""
        with self._lock:
            if "game" not in request:
                raise InputError("No game is being played.")
            try:
                game = self._game(request["game"])
            except InputError:
                raise StaleError from None  # the page then asks what is wrong
            if request.get("version") != self._game_state(game)["version"]:
                raise StaleError
            return game

    def _replayed_round(self, request: Request, index: Any) -> tuple[Record, int]:
        with self._lock:
            if "file" not in request:
                raise InputError("No game is being replayed.")
            try:
                replay = self._replay(request["file"])
            except InputError:
                raise StaleError from None
            if request.get("version") != self._replay_state(replay)["version"]:
                raise StaleError
        return replay.record, integer("round", index, 0, len(replay.record.rounds) - 1)


def _size(options: Any) -> Size:
    if not isinstance(options, dict):
        raise InputError("size must be a table of options")
    return checked_size(options)
