"""`turnover play`: a human's game against an agent, in the browser or the terminal."""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from turnover_agents.core.checkpoint_files import default_network
from turnover_cli import flags
from turnover_cli.output.paths import GAMES, new_record_file
from turnover_cli.output.writer import say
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

_AGENT_HELP = f"{flags.AGENT_HELP} {flags.DEFAULT_OPPONENT_HELP}"
_EPISODE_HELP = "Play a single round or a match. Default: match."
_OUT_HELP = "The file in which the game is saved. Default: a new one in games/."
_RESUME_HELP = "Continue the game of --out, or else the last game played in games/."


@flags.game_flags()
def command(
    agent: Annotated[str | None, flags.argument("[AGENT]", _AGENT_HELP)] = None,
    terminal: Annotated[bool, flags.switch("--terminal", "Play in the terminal.")] = False,
    episode: Annotated[str | None, flags.option("round|match", _EPISODE_HELP)] = None,
    target: flags.Target = None,
    stake: Annotated[float | None, flags.option("AMOUNT", "Each player's bet on a round.")] = None,
    seed: Annotated[int | None, flags.count("The seed of the deals. Default: random.")] = None,
    out: Annotated[Path | None, flags.path("FILE", _OUT_HELP)] = None,
    resume: Annotated[bool, flags.switch("--resume", _RESUME_HELP)] = False,
    judge: flags.Judge = DEFAULT_JUDGE,
    port: flags.Port = None,
    no_browser: flags.NoBrowser = False,
    **setup_flags: Any,
) -> None:
    """Play against an agent, in the browser or the terminal."""
    from turnover_cli.table import server  # loads flask

    options = flags.given(episode=episode, target=target, stake=stake)
    if seed is not None:
        seed = integer("seed", seed, 0, MAX_SEED)
    if resume:
        path = out or saved_games.last_played(GAMES)
        record, seat = _load_to_resume(path, options | flags.given(**setup_flags))
        agent = agent or recorded_agent(record, 1 - seat)
    else:
        path = out or new_record_file(GAMES)
        if path.exists():
            raise InputError(f"{path} already exists: continue it with --resume, or choose another")
        setup = flags.chosen_setup(setup_flags, [agent] if agent else [])
        deal_seed = random_seed() if seed is None else seed
        record = seeded_record(deal_seed, [()], setup, **options)
        seat = 0
    if seed is None:
        seed = record.seed
    elif record.terms.is_match:
        record = replace(record, seed=seed)  # a match deals its later rounds from this seed
    agent_seed = None if seed is None else derive_seed("rival", seed) % 2**32

    coach = Coach(judge)
    # The port is taken first, so that a busy port leaves no new file behind.
    with nullcontext() if terminal else server.listen(port) as listener:
        opponent = Opponent(agent or default_network(record.setup), agent_seed)
        game = HumanGame(record, seat, opponent, path)
        say(f"The game is saved as it goes, in {path}")
        if listener is None:
            _play_in_terminal(game, coach)
        else:
            restart_flags = server.restart_flags(listener, browser=not no_browser)
            page_state = PageState(opponent, coach, game, [*coach.flags, *restart_flags])
            server.serve(page_state, listener, browser=not no_browser)


def _play_in_terminal(game: HumanGame, coach: Coach) -> None:
    """Play, and then say how to continue or replay the game, even after Ctrl-C."""
    try:
        Terminal(game, coach).run()
    finally:
        if not game.record.is_over:
            same_flags = ["--terminal", *coach.flags]
            resume_command = saved_games.resume_command(game.path, game.opponent, same_flags)
            say(f"Continue with: {resume_command}")
        say(f"Replay it with: {saved_games.replay_command(game.path, coach.flags)}")


def _load_to_resume(path: Path, options: dict[str, Any]) -> tuple[Record, int]:
    """The record in `path`, and the human player's seat in it. Its options must match `options`."""
    if not path.exists():
        did_you_mean = suggestion(path.name, (file.name for file in path.parent.glob("*.txt")))
        raise InputError(
            f"there is no game {path} to resume{did_you_mean}. To start one, leave out --resume"
        )
    record = load_record(path)
    stored = record.env_options()
    changed = [key for key, value in options.items() if stored.get(key) != value]
    if changed:
        key = changed[0]
        raise InputError(f"{path} has {key} {stored.get(key)}, which cannot be changed")
    seat = saved_games.human_seat(record)
    if seat is None:
        raise InputError(
            f"{path} has no player named {HUMAN!r}. To play on from it, use turnover replay"
        )
    return record, seat
