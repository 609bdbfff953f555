"""`turnover train`."""

import os
import shlex
import shutil
import sys
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from tqdm import tqdm

import turnover_train
from turnover_agents.core.identity import locate
from turnover_cli.output.exit_status import FAILED, fail
from turnover_cli.output.messages import note, one_line, say
from turnover_cli.output.output_paths import agent_name, output_folder
from turnover_cli.tasks import scoring
from turnover_env.errors import InputError
from turnover_train import Config, load_config
from turnover_train.config.files import parse_overrides
from turnover_train.runtime.errors import DivergedError, Interrupted

if TYPE_CHECKING:
    from turnover_train import Progress


def run(
    source: str | None,
    more: list[str],
    out: Path | None,
    seed: int | None,
    assignments: list[str],
    resume: bool,
) -> None:
    words = [word for word in (source, *more) if word is not None]
    # `--set a=1 b=2` leaves `b=2` among the arguments.
    extra = [word for word in words if assignments and "=" in word and not Path(word).exists()]
    sources = [word for word in words if word not in extra]
    if len(sources) > 1:
        raise InputError(f"one config is enough, but got {' and '.join(map(repr, sources))}")
    overrides = parse_overrides(assignments + extra) | ({} if seed is None else {"seed": seed})
    config = load_config(sources[0], **overrides) if sources else None
    if not (config or resume):
        raise InputError("name a config, as in `turnover train quick`")
    out = output_folder(out, Path(sources[0]).stem if sources else "", resume=resume)
    config = train_with_bar(config or _stored(out, overrides), out, resume, watched="greedy")
    if is_leader():
        if config.report_deals and config.eval_opponents:
            from turnover_train.runs.run_folder import RunFolder  # loads torch

            agent = agent_name(out, config.module)
            opponents = list(locate(config.eval_opponents, RunFolder(out).pins()).values())
            scoring.run(agent, opponents, deals=config.report_deals, size=config.size)
        say(f"\nSee the run with: {_command('turnover')} dashboard {shlex.quote(str(out))}")


def _stored(out: Path, overrides: dict[str, object]) -> Config | None:
    """The run's own config with `overrides`. Without any, the rank that has the folder reads it."""
    path = out.absolute() / "config.toml"
    return load_config(path, **overrides) if overrides and path.exists() else None


def _has_ranks() -> bool:
    return int(os.environ.get("WORLD_SIZE", "1")) > 1


def is_leader() -> bool:
    """Whether this process is the one that reports."""
    return not _has_ranks() or os.environ.get("RANK") == "0"


def train_with_bar(config: Config | None, out: Path, resume: bool, *, watched: str) -> Config:
    """Train, showing the margin against the opponent `watched`. Returns the resolved config."""
    try:
        with closing(_Bar(out, watched)) as bar:
            return turnover_train.train(config, out, resume=resume, callback=bar.show)
    except DivergedError as error:
        fail(str(error), FAILED)
    except Interrupted as stop:
        if is_leader():
            again = f"the same command and --out {shlex.quote(str(out))} --resume"
            note(f"Saved at step {stop.step:,}. Continue with {again}")
        raise


def _command(name: str) -> str:
    """How to start a program of this Python environment, whether or not that is on the PATH."""
    own = Path(sys.executable).with_name(name)
    if not own.exists() or shutil.which(name) == str(own):
        return name
    return shlex.quote(str(own.relative_to(Path.cwd()) if own.is_relative_to(Path.cwd()) else own))


class _Bar:
    """A progress bar that appears with the first update, once the input has been accepted."""

    def __init__(self, out: Path, watched: str) -> None:
        self._out, self._watched = out, watched
        self._bar: tqdm | None = None

    def show(self, progress: "Progress") -> None:
        step = min(progress.step, progress.steps)
        if self._bar is None:
            note(f"Training in {self._out}")
            self._bar = tqdm(
                total=progress.steps,
                initial=step,
                unit=" steps",
                unit_scale=True,
                dynamic_ncols=True,
                mininterval=0.2 if sys.stderr.isatty() else 30,  # a log file keeps every redraw
            )
        if (margin := progress.metrics.get(f"margin/{self._watched}")) is not None:
            self._bar.set_postfix_str(f"{margin:+.2f} v {one_line(self._watched)}", refresh=False)
        self._bar.update(step - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
