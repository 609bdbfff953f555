"""The `turnover` command, which registers each module of `commands`."""

from importlib import import_module, metadata
from typing import Annotated

import typer

from turnover_cli.output.exit_status import exit_statuses

COMMANDS = (
    "train sweep repeat eval grade tournament analyze exploit exploitability compare dashboard "
    "data export play replay"
)
_MEMORY_ADVICE = {
    **dict.fromkeys(
        ["train", "sweep", "exploit"], "Use a smaller network, or lower games, horizon or minibatch"
    ),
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
        typer.echo(f"turnover-bridge {metadata.version('turnover-bridge')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version)
    ] = False,
) -> None:
    """Declares the flags that come before a command."""


for name in COMMANDS.split():
    module = import_module(f"turnover_cli.commands.{name}")
    command = exit_statuses(_MEMORY_ADVICE.get(name, ""))(module.command)
    # In `train --set a=1 b=2`, `b=2` is an extra argument.
    app.command(name, context_settings={"allow_extra_args": name == "train"})(command)
