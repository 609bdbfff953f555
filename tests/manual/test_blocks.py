"""Every code block of the README and the manual, a page at a time and in order.

A block that starts with a file's name in a comment is saved under it. `shrink` cuts the budgets.
"""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from helpers import PAGES, ROOT
from turnover_env import load_record
from turnover_env.records.position_text import is_position

SHRINK = shlex.join([sys.executable, str(Path(__file__).with_name("shrink.py"))])
# Functions, so that they outlast a block's own change to the PATH.
PRELUDE = "set -e\n" + "".join(
    f'{name}() {{ {SHRINK} {name} "$@"; }}\n' for name in ("turnover", "torchrun", "python", "make")
)


def blocks(page):
    return re.findall(
        r"^ *```(\w*)\n(.*?)^ *```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL
    )


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
def test_every_block_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("examples").symlink_to(ROOT / "examples")
    Path(".venv").symlink_to(sys.prefix)
    names = {"__name__": "example"}
    for language, code in blocks(page):
        if named := re.match(r"# (\w+\.(py|toml))\n", code):
            Path(named[1]).write_text(code, encoding="utf-8")
        if language == "python":
            exec(code, names)
        elif language == "sh":
            subprocess.run(["bash", "-c", PRELUDE + code], check=True)
        elif language == "console":
            continue  # set-up commands, which `make install` carries out
        elif language == "toml":
            Path("block.toml").write_text(code, encoding="utf-8")
            subprocess.run(["bash", "-c", PRELUDE + "turnover train block.toml"], check=True)
        elif is_position(code):
            Path("position.txt").write_text(code, encoding="utf-8")
        else:
            assert language == "text", "a block must be one that this test can run"
            Path("game.txt").write_text(code, encoding="utf-8")
            load_record("game.txt")
