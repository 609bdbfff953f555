"""The commands and their flags. Each imports its work when it runs, so `--help` is quick."""

import os
from importlib import metadata
from pathlib import Path
from typing import Annotated

import typer

from turnover_cli.exits import exit_statuses

app = typer.Typer(
    help="Train and score agents for the card game Turnover Bridge.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

AGENT_HELP = "A shipped name, a checkpoint, a run folder or module:factory, then any ,key=value."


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
    """Holds the flags that come before a command."""


@app.command("train", context_settings={"allow_extra_args": True})
def _train(
    context: typer.Context,
    config: Annotated[
        str | None,
        typer.Argument(
            metavar="[CONFIG]", help="A shipped preset, such as smoke or quick, or a TOML file."
        ),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The run folder. Default: new, under runs/.")
    ] = None,
    seed: Annotated[
        int | None, typer.Option(metavar="N", help="Replaces the config's seed.")
    ] = None,
    overrides: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Replaces a key. May be repeated."),
    ] = None,
    resume: Annotated[
        bool,
        typer.Option("--resume", help="Continue the run in DIR, or start it if there is none."),
    ] = False,
) -> None:
    """Train an agent by self-play PPO, then score it against the baselines."""
    with exit_statuses():
        from turnover_cli import training

        training.run(config, context.args, out, seed, overrides or [], resume)


@app.command("eval")
def _eval(
    agent: Annotated[str, typer.Argument(metavar="AGENT", help=AGENT_HELP)],
    opponents: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[OPPONENT]...", help="Named likewise. Default: random, greedy, expert."
        ),
    ] = None,
    deals: Annotated[
        int, typer.Option(metavar="N", help="Deals, each played from both seats.")
    ] = 1000,
    episode: Annotated[str, typer.Option(metavar="round|match", help="What a deal is.")] = "round",
    seed: Annotated[int, typer.Option(metavar="N", help="Chooses the deals.")] = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Score an agent on paired deals, with 95% intervals."""
    with exit_statuses():
        from turnover_cli import scoring

        scoring.run(
            agent, opponents or [], deals=deals, episode=episode, seed=seed, as_json=as_json
        )


def main() -> None:
    # By default torch's idle threads spin for so long that a busy machine slows it several times.
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    app(prog_name="turnover")
