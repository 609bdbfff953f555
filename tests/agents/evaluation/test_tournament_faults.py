"""What must never decide a tournament: our own start-up work, or a fault in reporting."""

import csv
import subprocess
import sys
from pathlib import Path

import pytest

from helpers import SIX
from turnover_agents import tournament

FLAKY = """
from turnover_agents import FORFEIT

class Flaky:
    def __init__(self, seed): pass
    def act(self, observations, masks):
        cards = masks.argmax(axis=1)
        cards[observations[:, 51] > 0] = FORFEIT
        return cards
"""
SCRIPT = """
import turnover_agents, turnover_train
print("ran", flush=True, file=open("log", "a"))

class Mine:
    def __init__(self, seed): pass
    def act(self, observations, masks): return masks.argmax(axis=1)

{}
"""


def test_forfeits_in_only_some_pairings_are_reported(run):
    Path("flaky.py").write_text(FLAKY)
    done = run("tournament", "random", "greedy", "flaky:Flaky", "--deals", 40, "--out", "t")
    assert done.exit_code == 0
    rows = list(csv.DictReader(Path("t/results.csv").read_text().splitlines()))
    assert [bool(row["without_forfeits_margin"]) for row in rows] == [False] * 2 + [True] * 4


@pytest.mark.slow
def test_compiling_does_not_count_against_the_clock(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    standings = tournament(["nash", "random"], deals=2, time_limit=1, **SIX)
    assert list(tmp_path.rglob("*.nbc"))
    assert not any(any(entry.faults.values()) for entry in standings.entries)


@pytest.mark.slow
@pytest.mark.parametrize(
    "call",
    [
        "turnover_agents.tournament(['greedy', 'script:Mine'], 'out', time_limit=1)",
        "turnover_agents.tournament(['greedy', 'script:Mine'], 'out')",
        "turnover_train.sweep('smoke', 'out', overrides={'eval_opponents': ['script:Mine']})",
    ],
)
def test_a_script_without_a_main_guard_is_refused_at_once(call, tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT.format(call))
    done = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True, timeout=100
    )
    assert done.returncode == 1 and '__name__ == "__main__"' in done.stderr.splitlines()[-1]
    assert (tmp_path / "log").read_text() == "ran\nran\n" and not (tmp_path / "out").exists()


def test_a_class_of_the_main_module_cannot_be_isolated():
    with pytest.raises(ValueError, match="name its file"):
        tournament(["greedy", "__main__:Mine"], time_limit=1)
