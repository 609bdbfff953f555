from collections import defaultdict

import pytest
import torch

from helpers import SIX, trainer_of
from turnover_train import Rollout
from turnover_train.algorithms.nfsp import NFSP


def rollout_of(steps, games, **columns):
    """A rollout with the fields that NFSP stores. They are blank unless given in `columns`."""
    zeros = torch.zeros(steps + 1, games)
    fields = dict.fromkeys(Rollout._fields) | {
        "observations": torch.zeros(steps + 1, games, 560),
        "action_masks": torch.ones(steps + 1, games, 52, dtype=torch.bool),
        "players": zeros.long(),
        "actions": zeros[:-1].long(),
        "rewards": zeros[:-1],
        "dones": zeros[:-1].bool(),
    }
    return Rollout(**fields | columns)


def test_q_targets_run_to_the_same_players_next_decision_in_any_later_rollout():
    # Seat 1 wins a trick and leads. Seat 0 ends the episode, and then begins the next one.
    columns = {
        "players": [0, 1, 1, 0, 0, 1],
        "rewards": [0.0, 0.5, 0, 0.25, 0.0, 0.0],
        "dones": [False, False, False, True, False, False],
    }
    options = {"reservoir": 1, "replay": 6}
    nfsp = trainer_of(algorithm="nfsp", algorithm_options=options, games=1, horizon=2).algorithm
    with torch.no_grad():
        nfsp.responder.values.weight.zero_()
        nfsp.responder.values.bias.fill_(3)
    nfsp._remember(rollout_of(2, 1))  # so that the buffer wraps around
    for start in 0, 2, 4:
        part = {k: torch.tensor(v[start : start + 2])[:, None] for k, v in columns.items()}
        nfsp._remember(rollout_of(2, 1, **part))
    batch = nfsp._transitions(torch.arange(2, 8), torch.zeros(6, dtype=torch.int64))
    assert batch["weights"].tolist() == [1, 1, 1, 1, 0, 0]
    assert batch["returns"][:4].tolist() == [-0.5 + 3, 0.5 + 3, -0.25, 0.25]


def test_the_reservoir_is_a_uniform_sample_of_the_whole_run():
    options = {"reservoir": 400, "replay": 1}
    nfsp = trainer_of(algorithm="nfsp", algorithm_options=options, horizon=100).algorithm
    nfsp._responded.fill_(True)
    torch.manual_seed(0)
    for update in range(4):
        nfsp._remember(rollout_of(100, 16, actions=torch.full((100, 16), update)))
    assert nfsp.reservoir["actions"].bincount().tolist() == pytest.approx([100] * 4, abs=30)


@pytest.mark.parametrize("game", [{}, {"episode": "match", "target": 4}])
def test_each_seat_draws_its_mode_once_in_each_episode(game):
    modes = defaultdict(set)  # whether the best response played, by game, seat and episode
    episodes = torch.zeros(16, dtype=torch.int64)

    class Watched(NFSP):
        def update(self, rollout):
            for t, dones in enumerate(rollout.dones):
                for n in range(16):
                    key = n, int(rollout.players[t, n]), int(episodes[n])
                    modes[key].add(bool(self._responded[t, n]))
                episodes.add_(dones)
            return {}

    options = {"reservoir": 1, "anticipation": 0.3}
    trainer = trainer_of(algorithm=Watched, algorithm_options=options, horizon=25, **SIX, **game)
    for _ in range(3):
        trainer.update()
    assert all(len(each) == 1 for each in modes.values())
    assert sum(True in each for each in modes.values()) / len(modes) == pytest.approx(0.3, abs=0.08)
    # The mode is drawn again for each episode, so most games see both in the same seat.
    modes_of_seat0 = [set() for _ in range(16)]
    for (n, seat, _), each in modes.items():
        if seat == 0:
            modes_of_seat0[n] |= each
    assert modes_of_seat0.count({True, False}) > 8
