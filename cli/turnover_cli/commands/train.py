"""`turnover train`: one training run, and then its agent's scores."""

import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from turnover_agents import evaluate
from turnover_cli import flags
from turnover_cli.output import writer
from turnover_cli.output.paths import output_folder, shell_line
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
    seed: Annotated[int | None, flags.count("Override the config's seed.")] = None,
    assignments: flags.Overrides = None,
    resume: flags.Resume = False,
) -> None:
    """Train an agent, by default with self-play PPO, and score it."""
    from turnover_cli.training import is_leader, train_with_bar
    from turnover_train.config.files import load_config, parse_overrides

    words = [word for word in (source, *context.args) if word is not None]
    source, assignments = _sort_arguments(words, assignments or [])
    overrides = parse_overrides(assignments) | flags.given(seed=seed)
    if source is not None:
        config = load_config(source, **overrides)
    elif resume:
        config = None  # the run continues with its stored config
    else:
        raise InputError("name a config, as in `turnover train quick`")
    out = output_folder(out, Path(source or "").stem, resume=resume)
    config = train_with_bar(config, out, resume=resume, overrides=overrides)
    if is_leader():
        if config.report_deals and config.eval_opponents:
            _print_scores(out, config)
        writer.say(f"\nSee the run with: {_turnover_program()} dashboard {shell_line(out)}")


def _sort_arguments(words: list[str], assignments: list[str]) -> tuple[str | None, list[str]]:
    """The config among the positional `words`, if there is one, and all assignments of `--set`.

    In `--set a=1 b=2`, only `a=1` is the flag's value, and `b=2` arrives among the `words`.
    """
    sources, more_assignments = [], []
    for word in words:
        if assignments and "=" in word and not Path(word).exists():
            more_assignments.append(word)
        else:
            sources.append(word)
    if len(sources) > 1:
        raise InputError(f"one config is enough, but got {' and '.join(map(repr, sources))}")
    source = sources[0] if sources else None
    return source, assignments + more_assignments


def _print_scores(out: Path, config: "Config") -> None:
    from turnover_train.monitoring.strength import objective_games  # loads torch
    from turnover_train.runs.manifest import read_manifest
    from turnover_train.runs.run_agent import agent_name

    agent = agent_name(out, config)
    conditions, deals = objective_games(config, config.report_deals)
    recorded_agents = read_manifest(out).agents
    opponents = [recorded_agents[name] for name in dict.fromkeys(config.eval_opponents)]
    with writer.games_progress(2 * deals * len(opponents)) as advance:
        results = [
            evaluate(agent, opponent, deals=deals, progress=advance, **conditions.keywords())
            for opponent in opponents
        ]
    print_results(results, conditions)


def _turnover_program() -> str:
    """The shell word that starts this environment's `turnover`, even if it is not on the PATH."""
    program = Path(sys.executable).with_name("turnover")
    if not program.exists() or shutil.which("turnover") == str(program):
        return "turnover"
    if program.is_relative_to(Path.cwd()):
        program = program.relative_to(Path.cwd())
    return shell_line(program)
