"""Declarations of the flags and arguments that several commands share."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, fields
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

import typer

from turnover_agents.core.agent_record import games_of_runs
from turnover_agents.core.name_syntax import parse_value
from turnover_cli.output.exit_status import exit_statuses
from turnover_cli.output.messages import note
from turnover_env.errors import InputError, whole_number
from turnover_env.options import GameOptions
from turnover_env.size import FULL, Size, checked_size, overridden
from turnover_env.text_files import user_path

Command = Callable[..., None]


def _parse_count(text: Any) -> int:
    if isinstance(number := whole_number(str(text)), int):
        return number
    raise typer.BadParameter(f"{text!r} is not a whole number such as 1000, 1_000 or 1e3")


@exit_statuses()
def parse_path(text: Any) -> Path:
    return user_path(text)


def option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text)


def argument(metavar: str, text: str) -> Any:
    return typer.Argument(metavar=metavar, help=text)


def count(text: str) -> Any:
    """An integer flag. Like a config, it accepts 1_000 and 1e3."""
    return typer.Option(metavar="N", help=text, parser=_parse_count)


def path(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, parser=parse_path)


def given(**values: Any) -> dict[str, Any]:
    """`values` without the flags that the user left out, which are None."""
    return {name: value for name, value in values.items() if value is not None}


def conditions(
    episode: str | None, target: int | None, stake: float | None, scores: tuple[int, int] | None
) -> dict[str, Any]:
    """The flags of an evaluation's game that were given. A target or scores imply a match."""
    if for_match := given(target=target, scores=scores):
        if episode == "round":
            raise InputError(f"--{next(iter(for_match))} is for matches, not for --episode round")
        episode = episode or "match"
    return given(episode=episode, stake=stake) | for_match


def pairs(flag: str, assignments: list[str] | None) -> dict[str, str]:
    """The values of a repeated flag that takes KEY=VALUE, by key."""
    found: dict[str, str] = {}
    for assignment in assignments or []:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not (key and equals):
            raise InputError(f"{flag} takes key=value, not {assignment!r}")
        if key in found:
            raise InputError(f"{flag} has {key} twice")
        found[key] = text
    return found


def slurm_options(is_asked: bool, assignments: list[str] | None) -> dict[str, Any] | None:
    """The options of `--slurm-set`, or None if the work is not for Slurm."""
    options = {key: parse_value(text) for key, text in pairs("--slurm-set", assignments).items()}
    return options if is_asked or options else None


def game_flags(**defaults: Any) -> Callable[[Command], Command]:
    """Replace a command's `**keywords` with flags for the game's size and the options named here.

    The flags are made from the fields of `GameOptions`. One that is left out is None, and
    `defaults` are only for the help.
    """
    names, parameters = {size.name for size in fields(Size)} | defaults.keys(), []
    for field in (field for field in fields(GameOptions) if field.name in names):
        text = field.metadata["description"]
        if field.default is not None:
            text += f" Default: {defaults.get(field.name, field.default)}."
        choices = field.metadata.get("choices", ["X"])
        flag = count(text) if field.type is int else option("|".join(choices), text)
        annotation = Annotated[field.type, flag]  # type: ignore[name-defined]
        parameters.append(
            Parameter(field.name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        )

    def decorate(command: Command) -> Command:
        *own, _ = signature(command).parameters.values()
        vars(command)["__signature__"] = Signature([*own, *parameters])
        return command

    return decorate


def chosen_size(values: Mapping[str, Any], agents: Iterable[str], default: Size = FULL) -> Size:
    """The game that the `values` of `game_flags` choose, as changes to `default`.

    Without any such flag, it is the game that the runs among `agents` were trained on.
    """
    if changes := given(**{name: values.get(name) for name in asdict(default)}):
        return checked_size(overridden(asdict(default), changes))
    runs = games_of_runs(agents)
    if len(set(runs.values())) > 1:
        games = "; ".join(f"{run} on {size}" for run, size in runs.items())
        raise InputError(
            f"these were trained on different games: {games}. Choose one with --suits, --ranks, "
            "--piles, --hand-cards, --follow or --trump"
        )
    size = next(iter(runs.values()), default)
    if size != default:
        note(f"The game has {size}, as in the training of {', '.join(runs)}.")
    return size


AGENT_HELP = "A shipped name, a checkpoint, a run folder or module:factory, then any ,key=value."
STRONGEST_HELP = "Default: champion, or in other games expectimax."
Agent = Annotated[str, argument("AGENT", AGENT_HELP)]
Out = Annotated[Path | None, path("DIR", "The output folder. Default: a new one under runs/.")]
Resume = Annotated[
    bool, typer.Option("--resume", help="Continue in DIR, or start there if it is empty.")
]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Overrides a config key. May be repeated."),
]
DealSeed = Annotated[int, count("The seed of the deals.")]
Episode = Annotated[
    str | None, option("round|match", "Default: round, or match with --target or --scores.")
]
Target = Annotated[int | None, count("Points that end a match. Default: 100.")]
Stake = Annotated[float | None, option("AMOUNT", "The bet on each round. Adds the winnings.")]
Scores = Annotated[
    tuple[int, int] | None, option("N N", "The scores of seats 0 and 1 when a match starts.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Port = Annotated[int | None, count("The port on 127.0.0.1. Default: the usual one, if free.")]
NoBrowser = Annotated[bool, typer.Option("--no-browser", help="Only print the address.")]
Judge = Annotated[
    str, option("NAME", "Gives hints and reviews: search, with any ,key=value, or a network.")
]
Jobs = Annotated[int | None, count("Processes. Default: one for each core, if the work is long.")]
Slurm = Annotated[bool, typer.Option("--slurm", help="Run as a Slurm job array.")]
SlurmSet = Annotated[
    list[str] | None,
    option(
        "KEY=VALUE",
        "A Slurm option, such as partition=gpu or time=2:00:00. Implies --slurm. May be repeated.",
    ),
]
Trust = Annotated[
    list[str] | None,
    option("MODULE:NAME", "Code that the folder names, and that may run. May be repeated."),
]
