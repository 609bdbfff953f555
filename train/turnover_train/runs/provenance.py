"""Which code made a run."""

import json
import platform
import subprocess
from importlib import metadata
from pathlib import Path

_DISTRIBUTION = "turnover-bridge"


def code_version() -> dict[str, str | bool | None]:
    """The versions of this package and of what it computes with, and its git commit if known."""
    commit, modified = _commit()
    return {
        _DISTRIBUTION: metadata.version(_DISTRIBUTION),
        "commit": commit,
        "modified": modified,
        "python": platform.python_version(),
        **{name: metadata.version(name) for name in ("numpy", "torch")},
    }


def _commit() -> tuple[str | None, bool]:
    root = Path(__file__).resolve().parents[3]
    # Only our own checkout: an installed copy may sit inside a repository of the user's.
    if (root / ".git").exists() and (root / "train" / "turnover_train").is_dir():

        def git(*words: str) -> str:
            command = ["git", "--no-optional-locks", *words]
            return subprocess.check_output(command, cwd=root, text=True, stderr=subprocess.DEVNULL)

        try:
            return git("rev-parse", "HEAD").strip(), bool(git("status", "--porcelain", "-uno"))
        except (OSError, subprocess.CalledProcessError):
            return None, False
    origin = json.loads(metadata.distribution(_DISTRIBUTION).read_text("direct_url.json") or "{}")
    return origin.get("vcs_info", {}).get("commit_id"), False
