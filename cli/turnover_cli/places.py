"""Where a command writes."""

import os
import time
from itertools import count
from pathlib import Path

from turnover_agents.files import user_path
from turnover_env.errors import InputError


def output_folder(out: Path | None, name: str, *, resume: bool) -> Path:
    """`--out`, or a new folder under runs/ that starts with `name`."""
    if out is not None:
        return user_path(out)
    if resume:
        raise InputError("--resume needs --out DIR, the folder to continue in")
    stem = f"{name}-{time.strftime('%Y%m%d-%H%M%S')}"
    folders = (Path("runs", f"{stem}-{n}" if n > 1 else stem) for n in count(1))
    return next(folder for folder in folders if not folder.exists())


def agent_name(run: Path) -> str:
    """The name of a run's agent. A bare folder name such as `quick` would mean the shipped one."""
    return str(run) if len(run.parts) > 1 else f".{os.sep}{run}"
