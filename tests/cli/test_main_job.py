"""A user's first commands, each in a process of its own."""

import json

import pytest

from helpers import settings, turnover


@pytest.mark.slow
def test_train_resume_and_score(tmp_path):
    def succeed(*words):
        done = turnover(*words, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return done.stdout

    succeed("train", "smoke", "--out", "my run", *settings(steps=256))
    succeed("train", "--out", "my run", "--resume", "--set", "steps=512")
    manifest = json.loads((tmp_path / "my run/run.json").read_text())
    assert [launch["step"] for launch in manifest["launches"]] == [0, 256]
    words = "tournament", "my run", "greedy", "random", "--deals", 20, "--json"
    assert succeed(*words, "--jobs", 2) == succeed(*words, "--jobs", 1)
