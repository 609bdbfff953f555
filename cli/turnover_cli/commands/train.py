"""`turnover train`."""

import shutil
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from turnover_agents import evaluate
from turnover_cli import flags
from turnover_cli.output.messages import say
from turnover_cli.output.paths import output_folder
from turnover_cli.output.progress import games_bar
from turnover_cli.output.shell import shell_line
from turnover_cli.output.tables import print_results
from turnover_env.errors import InputError

if TYPE_CHECKING:
    from turnover_train import Config


def command(
    context: typer.Context,
    source: Annotated[
        str | None, flags.argument("[CONFIG]", "A preset, such as smoke or quick, or a TOML file.")
    ] = None,
    out: flags.Out = None,
    seed: Annotated[int | None, flags.count("Overrides the config's seed.")] = None,
    assignments: flags.Overrides = None,
    resume: flags.Resume = False,
) -> None:
    """Train an agent, by default with self-play PPO, and score it."""
    from turnover_cli.training import is_leader, train_with_bar
    from turnover_train.config.files import load_config, parse_overrides

    words = [word for word in (source, *context.args) if word is not None]
    # `--set a=1 b=2` leaves `b=2` among the arguments.
    extra = [word for word in words if assignments and "=" in word and not Path(word).exists()]
    sources = [word for word in words if word not in extra]
    if len(sources) > 1:
        raise InputError(f"one config is enough, but got {' and '.join(map(repr, sources))}")
    overrides = parse_overrides((assignments or []) + extra) | flags.given(seed=seed)
    config = load_config(sources[0], **overrides) if sources else None
    if not (config or resume):
        raise InputError("name a config, as in `turnover train quick`")
    out = output_folder(out, Path(sources[0]).stem if sources else "", resume=resume)
    config = train_with_bar(config, out, resume, "greedy", overrides)
    if is_leader():
        if config.report_deals and config.eval_opponents:
            _print_scores(out, config)
        say(f"\nSee the run with: {_program('turnover')} dashboard {shell_line(out)}")


def _print_scores(out: Path, config: "Config") -> None:
    from turnover_train.monitoring.strength import objective_games  # loads torch
    from turnover_train.runs.manifest import read_manifest
    from turnover_train.runs.run_agent import agent_name

    agent = agent_name(out, config)
    conditions, deals = objective_games(config, config.report_deals)
    opponents = [read_manifest(out).agents[name] for name in dict.fromkeys(config.eval_opponents)]
    with redirect_stdout(sys.stderr), games_bar(2 * deals * len(opponents)) as bar:
        results = [
            evaluate(agent, opponent, deals=deals, progress=bar.update, **conditions.keywords())
            for opponent in opponents
        ]
    print_results(results, conditions)


def _program(name: str) -> str:
    """The shell word that starts a program of this Python environment, even off the PATH."""
    own = Path(sys.executable).with_name(name)
    if not own.exists() or shutil.which(name) == str(own):
        return name
    return shell_line(own.relative_to(Path.cwd()) if own.is_relative_to(Path.cwd()) else own)
