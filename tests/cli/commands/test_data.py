import signal
from contextlib import contextmanager

import h5py
import numpy as np
import pytest

from helpers import file_size_limit, needs_size_limit, turnover
from turnover_agents import datasets, load_agent
from turnover_env import decode_observation


def read(path):
    with h5py.File(path) as file:
        return {name: column[:] for name, column in file.items()}, dict(file.attrs)


@pytest.mark.parametrize(("episode", "games"), [("round", 20), ("match", 2)])
def test_each_seat_gets_its_own_transitions(run, episode, games):
    done = run("data", "expert", "greedy", "--out", "d.h5", "--games", games, "--episode", episode)
    data, about = read("d.h5")
    assert f"{len(data['actions']):,} transitions" in done.stdout
    assert (about["format_version"], list(about["agents"])) == (1, ["expert", "greedy"])
    assert data["terminals"].sum() == 2 * games and not data["timeouts"].any()
    for seat, name in enumerate(about["agents"]):
        own = {key: column[data["seats"] == seat] for key, column in data.items()}
        again = load_agent(name).act(own["observations"], own["action_masks"])
        assert np.array_equal(again, own["actions"])
    goes_on = np.flatnonzero(~data["terminals"])
    for key in ("observations", "action_masks"):
        assert np.array_equal(data[f"next_{key}"][goes_on], data[key][goes_on + 1])
    assert not data["next_action_masks"][data["terminals"]].any()
    totals = np.zeros((games, 2))
    np.add.at(totals, (data["games"], data["seats"]), data["rewards"])
    assert not totals.sum(axis=1).any() and totals[:, 0].mean() > 0
    if episode == "round":
        leads = [
            [view.tricks - view.opponent_tricks for view in map(decode_observation, data[key])]
            for key in ("observations", "next_observations")
        ]
        assert np.array_equal(data["rewards"], np.diff(leads, axis=0)[0])


def test_a_longer_file_begins_with_a_shorter_one_and_repeats_no_game(run):
    small = ["--ranks", 3, "--piles", 2]
    for name, games in (("short.h5", 5), ("long.h5", 300)):
        run("data", "greedy", "greedy", "--out", name, "--games", games, "--reward", "win", *small)
    short, long = read("short.h5")[0], read("long.h5")[0]
    assert all(np.array_equal(rows, long[key][: len(rows)]) for key, rows in short.items())
    assert np.array_equal(np.unique(long["games"]), np.arange(300))
    assert len(np.unique(long["next_observations"][long["terminals"]], axis=0)) == 600
    assert not long["rewards"][~long["terminals"]].any()


def test_a_failure_leaves_no_file_and_spoils_none(run, tmp_path):
    (tmp_path / "old.h5").write_text("precious")
    (tmp_path / "cheat.py").write_text(
        "class Cheat:\n"
        "    def __init__(self, seed): pass\n"
        "    def act(self, seen, masks): return masks.argmin(axis=1)\n"
    )
    for words, message in (
        (["random", "--out", "old.h5"], "already exists"),
        (["cheat:Cheat", "--out", "new.h5"], "cheat:Cheat"),
        (["random", "--out", "new.h5", "--games", 0], "games"),
    ):
        done = run("data", "random", *words)
        assert done.exit_code == 2 and message in done.stderr
    assert [path.read_text() for path in tmp_path.glob("*.h5*")] == ["precious"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_inside_any_of_h5pys_writes_leaves_no_file(run, number, tmp_path, monkeypatch):
    real, writes = datasets.atomic_file, []

    class Signalling:
        def __init__(self, file):
            self.file = file

        def __getattr__(self, name):
            return getattr(self.file, name)

        def write(self, data):
            writes.append(len(data))
            if len(writes) == fatal:
                signal.raise_signal(number)
            return self.file.write(data)

    @contextmanager
    def signalling(path):
        with real(path) as file:
            yield Signalling(file)

    monkeypatch.setattr(datasets, "atomic_file", signalling)
    words, fatal = ["data", "greedy", "greedy", "--games", 8, "--out", "d.h5"], 0
    assert run(*words).exit_code == 0 and len(writes) > 20
    (tmp_path / "d.h5").unlink()
    for fatal in [*range(1, len(writes), 5), len(writes)]:
        writes.clear()
        assert run(*words).exit_code == 128 + number, fatal
        assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("room", [1000, 300_000])
@pytest.mark.slow
@needs_size_limit
def test_a_full_disk_gets_one_message_and_leaves_no_file(room, tmp_path):
    out = tmp_path / "d.h5"
    done = turnover(
        "data", "greedy", "greedy", "--games", 300, "--out", out, preexec_fn=file_size_limit(room)
    )
    assert (done.returncode, done.stderr) == (1, f"error: {out}: File too large\n")
    assert not list(tmp_path.iterdir())
