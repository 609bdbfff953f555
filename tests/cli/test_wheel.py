import json
import os
import subprocess
import sys
import zipfile

import pytest

from helpers import ROOT, settings, turnover

pytestmark = pytest.mark.slow


def test_the_wheel_works_outside_the_checkout(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    page = "turnover_cli/table/static"
    shipped, written = (
        {f.name for f in (top / page).iterdir()} for top in (tmp_path / "site", ROOT / "cli")
    )
    assert shipped == written
    away = {"cwd": tmp_path, "env": {**os.environ, "PYTHONPATH": str(tmp_path / "site")}}
    code = (
        "from turnover_agents.core.checkpoint_files import checkpoint_file;"
        "print(checkpoint_file('quick'));"
        "from turnover_train.config.files import presets; print(presets()['quick'])"
    )
    found = subprocess.check_output([sys.executable, "-c", code], text=True, **away).splitlines()
    assert [path.startswith(str(tmp_path / "site")) for path in found] == [True, True]
    assert turnover("train", "smoke", "--out", "run", *settings(), **away).returncode == 0
    assert turnover("grade", "greedy", "--positions", 5, **away).returncode == 0
    scored = turnover("eval", "quick", "run", "--deals", 20, "--json", **away)
    assert json.loads(scored.stdout)["results"][0]["margin"] > 3
