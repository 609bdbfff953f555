"""`turnover play`."""

import shlex
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer

from turnover_agents.core.names import STRONGEST_NETWORK, runs_user_code, shipped_names
from turnover_cli import flags
from turnover_cli.output.messages import say
from turnover_cli.output.paths import GAMES, new_record_file
from turnover_cli.table.human_game import HUMAN, HumanGame, Opponent
from turnover_cli.table.page_state import PageState
from turnover_cli.table.terminal import Terminal
from turnover_env import Record, load_record
from turnover_env.engine.dealing import MAX_SEED, derive_seed, random_seed
from turnover_env.errors import InputError, integer
from turnover_env.records.record import seeded_record
from turnover_env.size import FULL


def command(
    agent: Annotated[
        str | None, flags.argument("[AGENT]", f"{flags.AGENT_HELP} {flags.STRONGEST_HELP}")
    ] = None,
    terminal: Annotated[bool, typer.Option("--terminal", help="Play in the terminal.")] = False,
    episode: Annotated[str | None, flags.option("round|match", "Default: match.")] = None,
    target: Annotated[int | None, flags.count("Points that end a match. Default: 100.")] = None,
    stake: Annotated[float | None, flags.option("AMOUNT", "Each player's bet on a round.")] = None,
    seed: Annotated[int | None, flags.count("The seed of the deals. Default: random.")] = None,
    out: Annotated[Path | None, flags.path("FILE", "The record. Default: new, in games/.")] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Continue FILE, or else the latest game in games/.")
    ] = False,
    port: flags.Port = None,
    no_browser: flags.NoBrowser = False,
) -> None:
    """Play against an agent, in the browser or the terminal."""
    from turnover_cli.table import server  # loads flask

    options = flags.given(episode=episode, target=target, stake=stake)
    seed = random_seed() if seed is None else integer("seed", seed, 0, MAX_SEED)
    path = out or (_latest_record() if resume else new_record_file(GAMES))
    if not path.exists():
        record, seat = seeded_record(seed, [()], FULL, **options), 0
    elif resume:
        record, seat = _load_to_resume(path, options)
        agent = agent or _recorded_agent(record.players[1 - seat])
    else:
        raise InputError(f"{path} already exists: continue it with --resume, or choose another")
    with nullcontext() if terminal else server.listen(port) as listener:
        opponent = Opponent(agent or STRONGEST_NETWORK, derive_seed("rival", seed) % 2**32)
        game = HumanGame(record, seat, opponent, path, seed)
        say(f"The game is saved as it goes, in {path}")
        if listener:
            server.serve(
                PageState(opponent, path.parent, game=game), listener, browser=not no_browser
            )
        Terminal(game).run()
    file = shlex.quote(str(path))
    if not game.record.is_over:
        say(f"Continue with: turnover play --terminal --out {file} --resume")
    say(f"Replay it with: turnover replay {file}")


def _latest_record() -> Path:
    if not (files := list(GAMES.glob("*.txt"))):
        raise InputError(f"{GAMES} holds no game to resume: name one with --out FILE")
    return max(files, key=lambda file: file.stat().st_mtime_ns)


def _load_to_resume(path: Path, options: dict[str, Any]) -> tuple[Record, int]:
    """The record in `path`, and the human player's seat in it. Its options must match `options`."""
    record = load_record(path)
    for key, value in options.items():
        if getattr(record, key) != value:
            raise InputError(f"{path} has {key} {getattr(record, key)}, which cannot be changed")
    names = [name.lower() for name in record.players]
    if HUMAN not in names:
        raise InputError(
            f"{path} has no player named {HUMAN!r}. To play on from it, use turnover replay"
        )
    return record, names.index(HUMAN)


def _recorded_agent(name: str) -> str:
    if runs_user_code(name):
        raise InputError(
            f"the game was against {name!r}, and a record imports nothing by itself. "
            "If you trust that code, name it as AGENT"
        )
    return name.lower() if name.lower().split(",")[0] in shipped_names() else name
