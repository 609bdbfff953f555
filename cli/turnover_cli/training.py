"""`turnover train`."""

import os
import shlex
import shutil
import sys
import time
from contextlib import closing
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from tqdm import tqdm

import turnover_train
from turnover_cli import scoring
from turnover_cli.exits import FAILED, fail
from turnover_env.errors import InputError
from turnover_train import Config, load_config
from turnover_train.config_file import parse_overrides
from turnover_train.errors import DivergedError, Interrupted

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
    if resume and out is None:
        raise InputError("--resume needs --out DIR, the run to continue")
    out = out and Path(os.path.expanduser(out))  # noqa: PTH111 (pathlib raises on an unknown user)
    if sources:
        config = load_config(sources[0], **overrides)
        _train(config, out or _new_folder(Path(sources[0]).stem), resume)
    elif resume and out:
        _train(_stored(out, overrides), out, resume)
    else:
        raise InputError("name a config, as in `turnover train quick`")


def _stored(out: Path, overrides: dict[str, object]) -> Config | None:
    """The run's own config with `overrides`. Without any, the rank that has the folder reads it."""
    path = out.absolute() / "config.toml"
    return load_config(path, **overrides) if overrides and path.exists() else None


def _new_folder(name: str) -> Path:
    stem = f"{name}-{time.strftime('%Y%m%d-%H%M%S')}"
    folders = (Path("runs", f"{stem}-{n}" if n > 1 else stem) for n in count(1))
    return next(folder for folder in folders if not folder.exists())


def _train(config: Config | None, out: Path, resume: bool) -> None:
    launched = int(os.environ.get("WORLD_SIZE", 1)) > 1
    is_leader = not launched or int(os.environ.get("RANK", 0)) == 0
    folder = shlex.quote(str(out))
    try:
        with closing(_Bar(out)) as bar:
            config = turnover_train.train(config, out, resume=resume, callback=bar.show)
    except DivergedError as error:
        fail(str(error), FAILED)
    except Interrupted as stop:
        if is_leader:
            again = "the same command and --resume" if launched else None
            again = again or f"{_command('turnover')} train --out {folder} --resume"
            print(f"Saved at step {stop.step:,}. Continue with: {again}", file=sys.stderr)
        raise
    if is_leader:
        if config.report_deals and config.eval_opponents:
            # A bare folder name such as `quick` would mean the shipped agent.
            agent = str(out) if len(out.parts) > 1 else f".{os.sep}{out}"
            scoring.run(agent, config.eval_opponents, deals=config.report_deals)
        print(f"\nSee the run with: {_command('tensorboard')} --logdir {folder}")


def _command(name: str) -> str:
    """How to start a program of this Python environment, whether or not that is on the PATH."""
    own = Path(sys.executable).with_name(name)
    if not own.exists() or shutil.which(name) == str(own):
        return name
    return shlex.quote(str(own.relative_to(Path.cwd()) if own.is_relative_to(Path.cwd()) else own))


class _Bar:
    """A progress bar that appears with the first update, once the input has been accepted."""

    def __init__(self, out: Path) -> None:
        self._out = out
        self._bar: tqdm | None = None

    def show(self, progress: "Progress") -> None:
        step = min(progress.step, progress.steps)
        if self._bar is None:
            print(f"Training in {self._out}", file=sys.stderr)
            self._bar = tqdm(
                total=progress.steps,
                initial=step,
                unit=" steps",
                unit_scale=True,
                dynamic_ncols=True,
                mininterval=0.2 if sys.stderr.isatty() else 30,  # a log file keeps every redraw
            )
        if "margin/greedy" in progress.metrics:
            margin = progress.metrics["margin/greedy"]
            self._bar.set_postfix_str(f"{margin:+.2f} v greedy", refresh=False)
        self._bar.update(step - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
