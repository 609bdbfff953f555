import numpy as np
import pytest
import torch

from helpers import random_cards
from turnover_agents.core.seat import opponent_turns
from turnover_env import BatchEnv


def test_the_learner_always_gets_the_turn_back(rng):
    env, lengths = BatchEnv(8, target=30), set()
    env.reset(seed=0)
    for _ in range(150):
        cards = 0
        for turn in opponent_turns(lambda: env.current().player == 1):
            env.step(random_cards(env.current().action_mask, rng), where=turn)
            cards += 1
        lengths.add(cards)
        assert not env.current().player.any()
        env.step(random_cards(env.current().action_mask, rng))
    assert max(lengths) == 2


@pytest.mark.parametrize("nobody", [False, np.zeros(3, bool)])
def test_it_stops_when_no_game_waits_for_the_opponent(nobody):
    assert list(opponent_turns(lambda: nobody)) == []


def test_a_tensor_is_never_read():
    unreadable = torch.zeros(3, dtype=torch.bool, device="meta")
    assert len(list(opponent_turns(lambda: unreadable))) == 2
