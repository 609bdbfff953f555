"""Answers the page's requests.

A game's only state is its file, so each request names one: `game` is a record to play, and `file`
is a record to replay. A request with neither means the record of the command line. A request about
a position also has the `version` that the page shows, and is refused if that is outdated.
"""

import hashlib
import threading
from collections.abc import Mapping, Sequence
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
from turnover_env.options import MAX_TARGET, GameOptions, Setup, checked_setup
from turnover_env.records.record import seeded_record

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
    is_cut: bool  # whether a round in progress is left out


class PageState:
    """The server's side of the page. Its methods may be called from several threads.

    Args:
        opponent: The agent of the command line.
        coach: Judges the plays.
        first: The game of the command line, or its file to replay.
        flags: The flags with which a restarted server would reach the same page.
    """

    def __init__(
        self, opponent: Opponent, coach: Coach, first: HumanGame | Path, flags: Sequence[str] = ()
    ) -> None:
        self._opponents = Opponents(opponent)
        self._coach = coach
        self._flags = flags
        self._played: dict[Path, HumanGame] = {}  # each game as this server last saw it
        self._first_file = first.path if isinstance(first, HumanGame) else first
        # The page may open only the records in these folders, and these files.
        self._folders = [GAMES, self._first_file.parent]
        self._named_files = [self._first_file]
        if isinstance(first, HumanGame):
            self._first_request = {"game": str(first.path)}
            self._new_games_folder = first.path.parent
            self._command = self._resume_command(first)
            self._remember(first)
        else:
            self._first_request = {"file": str(first)}
            self._new_games_folder = GAMES
            self._command = self._replay_command(first)
        # The lock is held while the opponent moves, but never while the coach works.
        self._lock = threading.RLock()

    def saved_games(self, skip: int) -> Json:
        """The next part of the list of saved games, after the newest `skip` files."""
        with self._lock:
            named = [*self._named_files, *(game.path for game in self._played.values())]
        return saved_games.summaries(self._folders, named, integer("skip", skip, 0, 10**9))

    def frames(self, request: Request, index: Any, seat: Any, *, reveal: bool) -> Json:
        """Every frame of a replayed round, as `seat` sees it."""
        record, index = self._replayed_round(request, index)
        seat = integer("seat", seat, 0, 1)
        counts = range(len(record.positions[index]))
        return {"frames": [frame(record, index, count, seat, reveal=reveal) for count in counts]}

    def hint(self, request: Request) -> Json:
        with self._lock:
            game = self._shown_game(request)
            game.require_turn()
            card = game.opponent.likeliest(game.record)
        return self._coach.hint(game.record, game.opponent.shown_name(game.record.setup), card)

    def chances(self, request: Request) -> Json:
        game = self._shown_game(request)
        game.require_turn()
        return self._coach.chances(game.record)

    def opinions(self, request: Request, index: Any) -> Json:
        """The review of a replayed round, or only the `progress`."""
        return self._coach.opinions(*self._replayed_round(request, index))

    def worst(self, request: Request) -> Json:
        """The worst plays of a whole replay, or only the `progress`."""
        record, _ = self._replayed_round(request, 0)
        return self._coach.worst_of_match(record)

    def opponents(self, setup: Any) -> Json:
        """The `names` of the agents for a game with these options, and the `default` one."""
        game = _setup(setup)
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
                names_record = "game" in request or "file" in request
                return self._open(request if names_record else self._first_request)
            before, game = self._change_game(action, request)
            self._remember(game)
            return self._game_state(game) | {"frames": frames_since(before, game.record, game.seat)}

    def parting_lines(self) -> list[str]:
        """The commands that reopen the games. It takes no lock, since an agent may hold it."""
        lines = []
        for game in list(self._played.values()):
            is_of_interest = game.path == self._first_file or saved_games.was_played(game.record)
            if is_of_interest and not game.record.is_over:
                lines.append(f"Continue with: {self._resume_command(game)}")
        return lines or [f"Open it again with: {self._command}"]

    def _change_game(self, action: str, request: Request) -> tuple[Record | None, HumanGame]:
        """Do an action other than "open".

        Returns:
            The record before the new cards, or None after a new deal, and the game as it is now.
        """
        if action == "new":
            return None, self._new_game(request)
        if action == "play-on":
            return self._play_on(request)
        if action == "change-opponent":
            setup = saved_games.read(self._listed(request.get("game"))).setup
            opponent = self._opponents.named(request.get("opponent"), setup)
            game = self._game(request.get("game"), opponent)
            return game.record, game
        game = self._shown_game(request)
        if action == "next":
            game.next_round()
            return None, game
        before = game.record
        game.play(parse_card(str(request.get("card"))))
        return before, game

    def _open(self, request: Request) -> Json:
        """The state of the named record. If that cannot be shown, the state has an `error`."""
        try:
            if "game" in request:
                return self._game_state(self._game(request["game"]))
            return self._replay_state(self._replay(request["file"]))
        except InputError as error:
            file = request.get("game", request.get("file"))
            return {
                **self._base_state(file, "none", str(error)),
                "error": str(error),
                "substitutes": error.substitutes if isinstance(error, _NoOpponentError) else None,
                "address": {key: request[key] for key in ("game", "file") if key in request},
            }

    def _base_state(self, file: Any, mode: str, shown: Any) -> Json:
        """The fields that every state has.

        The `version` is a digest of what is `shown`, so restarting the server does not change it.
        """
        return {
            "mode": mode,
            "file": str(file),
            "version": hashlib.sha256(ascii([mode, shown]).encode()).hexdigest()[:16],
            "command": self._command,
            "directory": str(Path.cwd()),
            "max_target": MAX_TARGET,
        }

    def _game_state(self, game: HumanGame) -> Json:
        record = game.record
        shown = game_settings(record) | {"frame": frame(record, game.index, None, game.seat)}
        return {
            **self._base_state(game.path, "play", shown),
            **shown,
            "address": {"game": str(game.path)},
            "agent": game.opponent.shown_name(record.setup),
            "command": self._resume_command(game),
            "can_review": record.is_finished(0),
            "has_played": bool(own_plays(record, game.seat)),
            "branch": _branch(game),
        }

    def _replay_state(self, replay: Replay) -> Json:
        file, record, is_cut = replay
        if is_cut:
            # `turnover replay` would show the hidden cards of the round that is left out.
            game = self._played.get(file.resolve())
            opponent = game.opponent if game else None
            command = saved_games.resume_command(file, opponent, self._flags)
        else:
            command = self._replay_command(file)
        return {
            **self._base_state(file, "replay", record),
            **game_settings(record),
            "address": {"file": str(file)},
            "agent": self._opponents.first.shown_name(record.setup),
            "command": command,
            "rounds": len(record.rounds),
            "is_cut": is_cut,
        }

    def _resume_command(self, game: HumanGame) -> str:
        return saved_games.resume_command(game.path, game.opponent, self._flags)

    def _replay_command(self, file: Path) -> str:
        agent = self._opponents.first.name
        return saved_games.replay_command(file, ["--agent", agent, *self._flags])

    def _remember(self, game: HumanGame) -> None:
        """Keep the game's latest state, and let the page open the files that it came from."""
        self._played[game.path.resolve()] = game
        origin = origin_of(game.record)
        if origin is None:
            return
        for name in origin.file, origin.game:
            if name and Path(name) not in self._named_files:
                self._named_files.append(Path(name))

    def _listed(self, name: Any) -> Path:
        return saved_games.listed_file(name, self._folders, self._named_files)

    def _game(self, name: Any, opponent: Opponent | None = None) -> HumanGame:
        """The game in the file `name`, against its own agent unless there is an `opponent`."""
        file = self._listed(name)
        record = saved_games.read(file)
        seat = saved_games.human_seat(record)
        if seat is None:
            raise InputError(f"You have no seat in {file}. Review it, and play on from there.")
        try:
            opponent = opponent or self._opponents.recorded(record, 1 - seat)
        except InputError as error:
            message = f"{file} cannot go on against {record.players[1 - seat]}: {error}."
            raise _NoOpponentError(message, self.opponents(asdict(record.setup))) from None
        game = HumanGame(record, seat, opponent, file)
        self._remember(game)
        return game

    def _replay(self, name: Any) -> Replay:
        file = self._listed(name)
        # `turnover replay` shows all of its file, until that game is played on here.
        resolved = file.resolve()
        shows_all = resolved == self._first_file.resolve() and resolved not in self._played
        record = saved_games.read(file, names_cards=shows_all)
        if shows_all or saved_games.human_seat(record) is None or record.is_finished(-1):
            return Replay(file, record, is_cut=False)
        # A replay of the round in progress would show its hidden cards.
        if not record.is_finished(0):
            raise InputError(f"No round of {file} has been finished yet, so it has no replay.")
        return Replay(file, record.cut(len(record.rounds) - 2), is_cut=True)

    def _new_game(self, request: Request) -> HumanGame:
        """A new game with the request's options. Any that it leaves out have their defaults."""
        setup = _setup(request.get("setup", {}))
        opponent = self._opponents.first
        if "opponent" in request:
            opponent = self._opponents.named(request["opponent"], setup)
        terms = {key: request[key] for key in ("episode", "target") if key in request}
        stake = request.get("stake")
        if stake is not None:
            stake = GameOptions(stake=stake).stake  # validates the amount
        record = seeded_record(random_seed(), [()], setup, **terms, stake=stake)
        return HumanGame(record, 0, opponent, new_record_file(self._new_games_folder))

    def _play_on(self, request: Request) -> tuple[Record, HumanGame]:
        """The record up to a position of a replay, and a side game from there."""
        record, index = self._replayed_round(request, request.get("round"))
        cards_in_round = len(record.rounds[index].cards)
        count = integer("count", request.get("count"), 0, cards_in_round)
        # The human takes the seat that is to move. At the end of a round, the page chooses one.
        seat = record.positions[index][count].mover
        if record.is_finished(index) and count == cards_in_round:
            seat = integer("seat", request.get("seat"), 0, 1)
        opponent, main_game = self._game_left_behind(request)
        # With the seed, its next round would show the cards of the game that is still going on.
        unseeded = replace(record.cut(index, count), seed=None)
        origin = Origin(request["file"], index, count, main_game)
        start = with_origin(opponent.seated(unseeded, seat), origin)
        return start, HumanGame(start, seat, opponent, new_record_file(self._new_games_folder))

    def _game_left_behind(self, request: Request) -> tuple[Opponent, str | None]:
        """The opponent for a side game, and the file of the main game to return to, if any."""
        try:
            left = self._game(request.get("left"))
        except InputError:  # the tab has left no game, or that game is gone
            return self._opponents.first, None
        # A side game never counts as the main game. It passes on its own main game, if it has one.
        origin = origin_of(left.record)
        return left.opponent, origin.game if origin else str(left.path)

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
        """The replay that `request` names, if the page shows it as it is, and a valid `index`."""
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


def _branch(game: HumanGame) -> Json | None:
    """For a side game, the `position` that it started from, and the main `game` to return to."""
    origin = origin_of(game.record)
    if origin is None:
        return None
    position = {
        "file": origin.file,
        "round": origin.round,
        "count": origin.cards,
        "seat": game.seat,
    }
    place = place_text(game.record, origin.round, origin.cards)
    return {"position": position, "game": origin.game, "text": place}


def _setup(options: Any) -> Setup:
    if not isinstance(options, dict):
        raise InputError("setup must be a table of options")
    return checked_setup(options)
