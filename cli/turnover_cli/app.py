"""The `turnover` command, which registers each module of `commands`."""

from importlib import import_module
from typing import Annotated

import typer

from turnover_cli.output.exit_status import exit_statuses

# The help lists the commands in this order.
COMMANDS = (
    "train",
    "sweep",
    "repeat",
    "eval",
    "grade",
    "tournament",
    "analyze",
    "exploit",
    "exploitability",
    "compare",
    "dashboard",
    "data",
    "export",
    "play",
    "replay",
)
_SMALLER_TRAINING = "Use a smaller network, or lower games, horizon or minibatch"
# What a command advises when it runs out of memory.
_MEMORY_ADVICE = {
    "train": _SMALLER_TRAINING,
    "sweep": _SMALLER_TRAINING,
    "exploit": _SMALLER_TRAINING,
    "exploitability": "Use fewer cards, or more piles and smaller hands",
}

app = typer.Typer(
    help="Train, score and play agents for the card game Turnover Bridge.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(asked: bool) -> None:
    if asked:
        from turnover_env import __version__  # imported here to keep --help fast

        typer.echo(f"turnover-bridge {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version)
    ] = False,
) -> None:
    """Declare the flags that come before a command."""


def _register(name: str) -> None:
    module = import_module(f"turnover_cli.commands.{name}")
    with_exit_statuses = exit_statuses(_MEMORY_ADVICE.get(name, ""))
    # In `train --set a=1 b=2`, `b=2` is an extra argument.
    settings = {"allow_extra_args": name == "train"}
    app.command(name, context_settings=settings)(with_exit_statuses(module.command))


for name in COMMANDS:
    _register(name)
