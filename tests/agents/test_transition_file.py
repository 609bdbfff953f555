import h5py
import numpy as np
import pytest

from helpers import SIX
from turnover_agents.datasets import write_transitions
from turnover_agents.transition_file import TransitionFile
from turnover_env import LAYOUT, GameOptions

ROUNDS = GameOptions(episode="round", reward="tricks")


def written(path, game=ROUNDS, games=12):
    write_transitions(path, ["expert", "random"], games=games, options=game, seed=0, progress=int)
    return str(path)


def sum_to_next_end(rewards, ends, row):
    last = row + ends[row:].argmax()
    return rewards[row : last + 1].sum()


@pytest.mark.parametrize(
    "game",
    [
        ROUNDS,
        GameOptions(target=30, reward="tricks"),
        GameOptions(target=4, reward="tricks", **SIX),
    ],
    ids=["rounds", "matches", "matches with ties"],
)
def test_one_seats_decisions_come_with_their_returns_and_margins(game, tmp_path, rng):
    path = written(tmp_path / "games.h5", game)
    drawn = TransitionFile(path, game).sample(900, rng, seat=1, gamma=1)
    with h5py.File(path) as file:
        seen, rewards, ends = (file[name][:] for name in ("observations", "rewards", "terminals"))
    lead = 14 * (seen[:, LAYOUT["tricks"].start] - seen[:, LAYOUT["opponent_tricks"].start])
    round_ends = ends | (np.diff(seen[:, LAYOUT["cards_played"].start], append=0) < 0)
    expected = {}
    for row in range(len(seen)):
        total = sum_to_next_end(rewards, ends, row)
        margin = round(lead[row] + sum_to_next_end(rewards, round_ends, row))
        expected.setdefault(seen[row].tobytes(), []).append((total, margin))
    rows = zip(drawn["observations"], drawn["returns"], drawn["margins"], strict=True)
    for observation, total, margin in rows:
        assert (total, margin) in expected[observation.tobytes()]
    assert drawn["seats"].tolist() == [1] * 900


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        (
            "actions",
            lambda x: np.where(np.arange(len(x)) == 300, -1, x),
            "row 300 .* outside 0..51",
        ),
        ("actions", lambda x: x[:, None], r"actions as int64 of shape \(\d+, 1\)"),
        ("actions", lambda x: x + 0.5, "in place of integers"),
        ("actions", lambda x: (x + 1) % 52, "its mask forbids"),
        ("observations", lambda x: x * 255, "observation outside 0..1"),
        ("rewards", lambda x: x * np.nan, "not finite"),
        ("rewards", lambda x: x[:-1], "has rewards as"),
        ("terminals", np.zeros_like, "must be terminal"),
    ],
)
def test_a_file_with_wrong_contents_is_refused(name, damage, message, tmp_path):
    path = written(tmp_path / "games.h5")
    with h5py.File(path, "r+") as file:
        file[name] = damage(file.pop(name)[:])
    with pytest.raises(ValueError, match=message):
        TransitionFile(path, ROUNDS)


def test_a_file_of_another_game_is_refused(tmp_path):
    with pytest.raises(ValueError, match="has reward = tricks, and the run needs win"):
        TransitionFile(written(tmp_path / "games.h5"), GameOptions(episode="round", reward="win"))
