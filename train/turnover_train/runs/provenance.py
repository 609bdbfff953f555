"""Identifies the code that made a run, so that the run can be repeated."""

import json
import platform
import subprocess
from importlib import metadata
from pathlib import Path

from turnover_env import __version__

_DISTRIBUTION = "turnover-bridge"


def code_version() -> dict[str, str | bool | None]:
    """The versions of this package, Python, numpy and torch, and the git commit if it is known."""
    commit, modified = _commit()
    return {
        _DISTRIBUTION: __version__,
        "commit": commit,
        "modified": modified,
        "python": platform.python_version(),
        "numpy": metadata.version("numpy"),
        "torch": metadata.version("torch"),
    }


def _commit() -> tuple[str | None, bool]:
    """This package's commit, or None if it is unknown, and whether any tracked file differs."""
    root = Path(__file__).resolve().parents[3]
    # An installed copy may sit inside a repository of the user's, whose commit would mislead.
    is_own_checkout = (root / ".git").exists() and (root / "train" / "turnover_train").is_dir()
    if not is_own_checkout:
        return _installed_commit(), False
    try:
        commit = _git(root, "rev-parse", "HEAD").strip()
        changed_files = _git(root, "status", "--porcelain", "--untracked-files=no")
    except (OSError, subprocess.CalledProcessError):
        return None, False
    return commit, bool(changed_files)


def _installed_commit() -> str | None:
    """The commit that pip recorded, if it installed the package from a git URL."""
    origin = json.loads(metadata.distribution(_DISTRIBUTION).read_text("direct_url.json") or "{}")
    return origin.get("vcs_info", {}).get("commit_id")


def _git(root: Path, *arguments: str) -> str:
    command = ["git", "--no-optional-locks", *arguments]
    return subprocess.check_output(command, cwd=root, text=True, stderr=subprocess.DEVNULL)
