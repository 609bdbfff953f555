"""`turnover play`."""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from turnover_agents.core.checkpoint_files import default_network
from turnover_cli import flags
from turnover_cli.output.messages import say
from turnover_cli.output.paths import GAMES, new_record_file
from turnover_cli.table import saved_games
from turnover_cli.table.coach import DEFAULT_JUDGE, Coach
from turnover_cli.table.human_game import HumanGame
from turnover_cli.table.opponents import HUMAN, Opponent, recorded_agent
from turnover_cli.table.page_state import PageState
from turnover_cli.table.terminal import Terminal
from turnover_env import Record, load_record
from turnover_env.engine.dealing import MAX_SEED, derive_seed, random_seed
from turnover_env.errors import InputError, integer, suggestion
from turnover_env.records.record import seeded_record


@flags.game_flags()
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
        bool,
        typer.Option("--resume", help="Continue FILE, or else the last game played in games/."),
    ] = False,
    judge: flags.Judge = DEFAULT_JUDGE,
    port: flags.Port = None,
    no_browser: flags.NoBrowser = False,
    **size: Any,
) -> None:
    """Play against an agent, in the browser or the terminal."""
    from turnover_cli.table import server  # loads flask

    options, size = flags.given(episode=episode, target=target, stake=stake), flags.given(**size)
    seed = None if seed is None else integer("seed", seed, 0, MAX_SEED)
    path = out or (saved_games.last_played(GAMES) if resume else new_record_file(GAMES))
    if resume:
        record, seat = _load_to_resume(path, options | size)
        agent = agent or recorded_agent(record, 1 - seat)
    elif path.exists():
        raise InputError(f"{path} already exists: continue it with --resume, or choose another")
    else:
        deals = random_seed() if seed is None else seed
        record = seeded_record(
            deals, [()], flags.chosen_size(size, [agent] if agent else []), **options
        )
        seat = 0
    if seed is not None and record.terms.is_match:
        record = replace(record, seed=seed)
    seed = record.seed if seed is None else seed
    coach = Coach(judge)
    with nullcontext() if terminal else server.listen(port) as listener:
        agent_seed = None if seed is None else derive_seed("rival", seed) % 2**32
        opponent = Opponent(agent or default_network(record.size), agent_seed)
        game = HumanGame(record, seat, opponent, path)
        say(f"The game is saved as it goes, in {path}")
        if listener:
            restart = server.restart_flags(listener, browser=not no_browser)
            page_state = PageState(opponent, coach, game, [*coach.flags, *restart])
            server.serve(page_state, listener, browser=not no_browser)
    try:
        Terminal(game, coach).run()
    finally:
        if not game.record.is_over:
            again = saved_games.resume_command(path, opponent, ["--terminal", *coach.flags])
            say(f"Continue with: {again}")
        say(f"Replay it with: {saved_games.replay_command(path, coach.flags)}")


def _load_to_resume(path: Path, options: dict[str, Any]) -> tuple[Record, int]:
    """The record in `path`, and the human player's seat in it. Its options must match `options`."""
    if not path.exists():
        near = suggestion(path.name, (file.name for file in path.parent.glob("*.txt")))
        raise InputError(
            f"there is no game {path} to resume{near}. To start one, leave out --resume"
        )
    record = load_record(path)
    for key, value in options.items():
        if (stored := record.env_options().get(key)) != value:
            raise InputError(f"{path} has {key} {stored}, which cannot be changed")
    if (seat := saved_games.human_seat(record)) is None:
        raise InputError(
            f"{path} has no player named {HUMAN!r}. To play on from it, use turnover replay"
        )
    return record, seat
