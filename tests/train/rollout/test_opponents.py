"""An opponent plays whole episodes."""

from collections import defaultdict

import numpy as np
import pytest
import torch

from helpers import TINY, stop_after, trainer_of, weights
from turnover_agents.networks.network_agent import NetworkAgent
from turnover_env import decode_observation
from turnover_train import Config, train
from turnover_train.rollout import opponents
from with_memory import Saved

pytestmark = pytest.mark.slow

LATE = {"opponents_from": 100, "pool_share": 0.5, "pool_size": 1, "pool_every": 1}


@pytest.mark.parametrize("engine", ["numpy", "torch"])
def test_a_late_opponent_with_a_memory_misses_no_turn(engine):
    agent = Saved()  # which asserts that it has seen each of its earlier turns
    trainer = trainer_of(opponents={"with_memory:Saved": 1}, opponents_from=100, engine=engine)
    trainer._opponents._named[0].agent = agent
    for _ in range(10):
        trainer.update()
    assert len(agent.turns) == TINY["games"] and sum(agent.turns.values()) > 0


@pytest.mark.parametrize("engine", ["numpy", "torch"])
def test_a_snapshot_finishes_its_episode_after_it_has_left_the_pool(engine, monkeypatch):
    """Each snapshot plays by a number of its own, so its cards show who played."""
    numbers = {}  # by snapshot
    played = defaultdict(set)  # by episode: the count of legal cards, and which of them was played

    def act(agent, observations, masks):
        number = numbers.setdefault(agent, len(numbers))
        return np.array([cards[number % len(cards)] for cards in map(np.flatnonzero, masks)])

    def on_device(agent, step, games):
        return torch.from_numpy(act(agent, None, step.action_mask[games].numpy()))

    monkeypatch.setattr(NetworkAgent, "act", act)
    monkeypatch.setattr(opponents, "_play_on_device", on_device)
    trainer = trainer_of(**LATE, engine=engine)
    real_act = trainer._opponents.act

    def noting(step, turn):
        cards = real_act(step, turn)
        for game in turn.nonzero()[:, 0].tolist():
            view = decode_observation(step.observation[game].numpy())
            # The hand that was dealt identifies the episode.
            dealt = frozenset({*view.hand, *(p.card for p in view.plays if p.own and p.from_hand)})
            legal = np.flatnonzero(step.action_mask[game])
            played[game, dealt].add((len(legal), legal.tolist().index(cards[game])))
        return cards

    monkeypatch.setattr(trainer._opponents, "act", noting)
    for _ in range(16):
        trainer.update()
    assert len(played) > 20 and len(numbers) > 4 and len(trainer._opponents._snapshots) <= 6
    for choices in played.values():
        assert any(all(n % count == at for count, at in choices) for n in numbers.values())


def test_a_run_resumes_exactly_with_snapshots_that_have_left_the_pool(tmp_path):
    config = Config(**TINY | LATE | {"steps": 1800}, opponents={"with_memory:Saved": 0.25})
    train(config, tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        train(config, tmp_path / "parts", callback=stop_after(7))
    train(config, tmp_path / "parts", resume=True)
    torch.testing.assert_close(*(weights(tmp_path / r) for r in ("whole", "parts")), rtol=0, atol=0)
