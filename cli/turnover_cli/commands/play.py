"""`turnover play` and `turnover replay`."""

import shlex
import socket
import threading
import webbrowser
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from turnover_agents.core.names import STRONGEST_NETWORK, runs_user_code, shipped_names
from turnover_cli.output.messages import say
from turnover_cli.output.output_paths import GAMES, new_record_file
from turnover_cli.table import server
from turnover_cli.table.human_game import PERSON, HumanGame, Opponent
from turnover_cli.table.page_state import PageState
from turnover_cli.table.terminal import Terminal
from turnover_env import Record, load_record
from turnover_env.engine.dealing import MAX_SEED, derive_seed, random_seed
from turnover_env.errors import InputError, integer
from turnover_env.records.record import seeded_record
from turnover_env.size import FULL


def play(
    agent: str | None,
    *,
    flags: dict[str, Any],
    seed: int | None,
    out: Path | None,
    resume: bool,
    terminal: bool,
    port: int | None,
    browser: bool,
) -> None:
    """`flags` are the record's terms, None where the user gave no flag."""
    terms = {key: value for key, value in flags.items() if value is not None}
    seed = random_seed() if seed is None else integer("seed", seed, 0, MAX_SEED)
    path = out or (_latest() if resume else new_record_file(GAMES))
    if not path.exists():
        record, seat = seeded_record(seed, [()], FULL, **terms), 0
    elif resume:
        record, seat = _continued(path, terms)
        agent = agent or _recorded_agent(record.players[1 - seat])
    else:
        raise InputError(f"{path} already exists: continue it with --resume, or choose another")
    with ExitStack() as stack:
        listener = None if terminal else stack.enter_context(closing(server.listen(port)))
        rival = Opponent(agent or STRONGEST_NETWORK, derive_seed("rival", seed) % 2**32)
        sitting = HumanGame(record, seat, rival, path, seed)
        say(f"The game is saved as it goes, in {path}")
        if listener:
            _host(PageState(rival, path.parent, sitting=sitting, opened=None), listener, browser)
            return
        Terminal(sitting).run()
    file = shlex.quote(str(path))
    if not sitting.record.is_over:
        say(f"Continue with: turnover play --terminal --out {file} --resume")
    say(f"Replay it with: turnover replay {file}")


def replay(file: Path, *, agent: str | None, port: int | None, browser: bool) -> None:
    record = load_record(file)
    with closing(server.listen(port)) as listener:
        rival = Opponent(agent or STRONGEST_NETWORK, None)
        _host(PageState(rival, GAMES, sitting=None, opened=record), listener, browser)


def _latest() -> Path:
    if not (files := list(GAMES.glob("*.txt"))):
        raise InputError(f"{GAMES} holds no game to resume: name one with --out FILE")
    return max(files, key=lambda file: file.stat().st_mtime_ns)


def _continued(path: Path, terms: dict[str, Any]) -> tuple[Record, int]:
    """The record to go on with, and the person's seat in it."""
    record = load_record(path)
    for key, value in terms.items():
        if getattr(record, key) != value:
            raise InputError(f"{path} has {key} {getattr(record, key)}, which cannot be changed")
    names = [name.lower() for name in record.players]
    if PERSON not in names:
        raise InputError(
            f"{path} has no player named {PERSON!r}. To play on from it, use turnover replay"
        )
    return record, names.index(PERSON)


def _recorded_agent(name: str) -> str:
    if runs_user_code(name):
        raise InputError(
            f"the game was against {name!r}, and a record imports nothing by itself. "
            "If you trust that code, name it as AGENT"
        )
    return name.lower() if name.lower().split(",")[0] in shipped_names() else name


def _host(desk: PageState, listener: socket.socket, browser: bool) -> None:
    with server.serve(desk, listener) as web:
        address = f"http://{server.HOST}:{web.port}/"
        say(f"The table is at {address} (Ctrl-C to stop)")
        if browser:
            # On a thread, since a text browser would not return until it is closed.
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        # werkzeug's own loop would swallow Ctrl-C, and with it the exit status.
        web.timeout = 0.5  # Windows delivers Ctrl-C only between waits
        while True:
            web.handle_request()
