"""The flags and arguments that several commands share, and the functions that read them.

A flag that the user leaves out is usually None, so that a command can tell it from a default.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import Field, asdict, fields
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

import typer

from turnover_agents.core.agent_record import games_of_runs
from turnover_agents.core.name_syntax import parse_value
from turnover_cli.output.exit_status import exit_statuses
from turnover_cli.output.writer import note
from turnover_env.errors import InputError, whole_number
from turnover_env.options import (
    SETUP_OPTIONS,
    STANDARD_SETUP,
    GameOptions,
    Setup,
    checked_setup,
    overridden,
)
from turnover_env.text_files import user_path

Command = Callable[..., None]


def _parse_count(text: Any) -> int:
    number = whole_number(str(text))
    if not isinstance(number, int):
        raise typer.BadParameter(f"{text!r} is not a whole number such as 1000, 1_000 or 1e3")
    return number


@exit_statuses()  # typer parses a flag before the command's own handler of errors is in place
def _parse_path(text: Any) -> Path:
    return user_path(text)


def option(metavar: str, text: str) -> Any:
    """A flag that takes a value. The help shows the value as `metavar`, and then `text`."""
    return typer.Option(metavar=metavar, help=text)


def switch(name: str, text: str) -> Any:
    """A flag that takes no value."""
    return typer.Option(name, help=text)


def count(text: str) -> Any:
    """A flag that takes an integer. Like a config, it accepts 1_000 and 1e3."""
    return typer.Option(metavar="N", help=text, parser=_parse_count)


def path(metavar: str, text: str) -> Any:
    """A flag that takes a path."""
    return typer.Option(metavar=metavar, help=text, parser=_parse_path)


def argument(metavar: str, text: str) -> Any:
    """A positional argument."""
    return typer.Argument(metavar=metavar, help=text)


def path_argument(metavar: str, text: str) -> Any:
    """A positional argument that is a path."""
    return typer.Argument(metavar=metavar, help=text, parser=_parse_path)


def given(**values: Any) -> dict[str, Any]:
    """`values` without the flags that the user left out, which are None."""
    return {name: value for name, value in values.items() if value is not None}


def conditions(
    episode: str | None, target: int | None, stake: float | None, scores: tuple[int, int] | None
) -> dict[str, Any]:
    """The keywords of `Conditions.of` that the user gave. A target or scores imply a match."""
    match_flags = given(target=target, scores=scores)
    if match_flags:
        if episode == "round":
            flag = next(iter(match_flags))
            raise InputError(f"--{flag} is for matches, not for --episode round")
        episode = episode or "match"
    return given(episode=episode, stake=stake) | match_flags


def key_values(flag: str, assignments: list[str] | None) -> dict[str, str]:
    """The values of a repeated flag that takes KEY=VALUE, by key."""
    values: dict[str, str] = {}
    for assignment in assignments or []:
        key, equals, value = assignment.partition("=")
        key = key.strip()
        if not key or not equals:
            raise InputError(f"{flag} takes key=value, not {assignment!r}")
        if key in values:
            raise InputError(f"{flag} has {key} twice")
        values[key] = value.strip()
    return values


def slurm_options(slurm: bool, assignments: list[str] | None) -> dict[str, Any] | None:
    """The options of `--slurm-set`, or None if neither that flag nor `--slurm` was given."""
    texts = key_values("--slurm-set", assignments)
    if not slurm and not texts:
        return None
    return {key: parse_value(text) for key, text in texts.items()}


def game_flags(**defaults: Any) -> Callable[[Command], Command]:
    """A decorator that replaces a command's `**keywords` with flags for the game.

    Each field of `Setup` gets a flag. So does each field of `GameOptions` that `defaults` names.
    The values of `defaults` only appear in the help: a flag that is left out arrives as None.
    """
    names = {*SETUP_OPTIONS, *defaults}
    parameters = [
        _game_flag(field, defaults.get(field.name, field.default))
        for field in fields(GameOptions)
        if field.name in names
    ]

    def decorate(command: Command) -> Command:
        *own_parameters, _keywords = signature(command).parameters.values()
        # typer makes a command's flags from its signature.
        vars(command)["__signature__"] = Signature([*own_parameters, *parameters])
        return command

    return decorate


def _game_flag(field: Field[Any], shown_default: Any) -> Parameter:
    """The parameter from which typer makes the flag for a field of `GameOptions`."""
    text = field.metadata["description"]
    if field.default is not None:
        text += f" Default: {shown_default}."
    choices = field.metadata.get("choices", ["X"])
    flag = count(text) if field.type is int else option("|".join(choices), text)
    annotation = Annotated[field.type, flag]  # type: ignore[name-defined]
    return Parameter(field.name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def chosen_setup(
    values: Mapping[str, Any], agents: Iterable[str], default: Setup = STANDARD_SETUP
) -> Setup:
    """The game that the `values` of `game_flags` choose, as changes to `default`.

    If the user gave no such flag, it is the game that the runs among `agents` were trained on.
    """
    default_options = asdict(default)
    changes = given(**{name: values.get(name) for name in default_options})
    if changes:
        return checked_setup(overridden(default_options, changes))
    trained_on = games_of_runs(agents)
    if len(set(trained_on.values())) > 1:
        games = "; ".join(f"{run} on {setup}" for run, setup in trained_on.items())
        raise InputError(
            f"these were trained on different games: {games}. Choose one with --suits, --ranks, "
            "--piles, --hand-cards, --follow or --trump"
        )
    setup = next(iter(trained_on.values()), default)
    if setup != default:
        note(f"The game has {setup}, as in the training of {', '.join(trained_on)}.")
    return setup


AGENT_HELP = (
    "An agent: a shipped name such as greedy, a checkpoint, a run folder or module:factory. "
    "Options may follow it, each as ,key=value."
)
DEFAULT_OPPONENT_HELP = "Default: champion in the standard game, and expectimax in any other."
_OUT_HELP = "The output folder. Default: a new one under runs/."
_RESUME_HELP = "Continue in the folder of --out, or start there if it is empty."
_SET_HELP = "Override a key of the config. May be repeated."
_EPISODE_HELP = "Play single rounds or matches. Default: round, or match with --target or --scores."
_STAKE_HELP = "Each player's bet on a round. The results then include the winnings."
_SCORES_HELP = "The scores of seats 0 and 1 when a match starts."
_PORT_HELP = "The port on 127.0.0.1. Default: the usual port, or another if that is taken."
_JUDGE_HELP = "The agent that gives hints and reviews: search, with any ,key=value, or a network."
_JOBS_HELP = "The number of processes. Default: one for each core, if the work is long."
_SLURM_SET_HELP = (
    "A Slurm option, such as partition=gpu or time=2:00:00. Implies --slurm. May be repeated."
)
_TRUST_HELP = "Allow this code to run, if the folder names it. May be repeated."

Agent = Annotated[str, argument("AGENT", AGENT_HELP)]
Out = Annotated[Path | None, path("DIR", _OUT_HELP)]
Resume = Annotated[bool, switch("--resume", _RESUME_HELP)]
Overrides = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help=_SET_HELP)]
DealSeed = Annotated[int, count("The seed of the deals.")]
AgentSeed = Annotated[int, count("The seed of the agent's random choices.")]
Episode = Annotated[str | None, option("round|match", _EPISODE_HELP)]
Target = Annotated[int | None, count("The points that end a match. Default: 100.")]
Stake = Annotated[float | None, option("AMOUNT", _STAKE_HELP)]
Scores = Annotated[tuple[int, int] | None, option("N N", _SCORES_HELP)]
Json = Annotated[bool, switch("--json", "Print the result as one JSON object.")]
Port = Annotated[int | None, count(_PORT_HELP)]
NoBrowser = Annotated[bool, switch("--no-browser", "Print the address without opening a browser.")]
Judge = Annotated[str, option("NAME", _JUDGE_HELP)]
Jobs = Annotated[int | None, count(_JOBS_HELP)]
Slurm = Annotated[bool, switch("--slurm", "Run the work as a Slurm job array.")]
SlurmSet = Annotated[list[str] | None, option("KEY=VALUE", _SLURM_SET_HELP)]
Trust = Annotated[list[str] | None, option("MODULE:NAME", _TRUST_HELP)]
