from dataclasses import replace

import numpy as np
import pytest
import torch

from helpers import trainer_of
from turnover_env import BatchEnv, TorchBatchEnv
from turnover_train.rollout.advantages import advantages as tensor_advantages
from turnover_train.runtime.stopwatch import Stopwatch


def advantages(*arrays, **options):
    return tensor_advantages(*map(torch.from_numpy, arrays), **options).numpy()


def collect(trainer, step, rng):
    """PPO's targets for the next rollout, and the number of cards played."""
    rollout, cards = trainer._collector.collect(step, rng, Stopwatch(torch.device("cpu")))
    return trainer.algorithm.targets(rollout), cards


def slow_advantage(t, rewards, values, players, dones, gamma, gae_lambda):
    """Sums one game's TD errors, with everything restated from the side of who decided at `t`."""

    def own(figures, k):
        return figures[k] if players[k] == players[t] else -figures[k]

    total = 0
    for k in range(t, len(rewards)):
        following = 0 if dones[k] else own(values, k + 1)
        error = own(rewards, k) + gamma * following - own(values, k)
        total += (gamma * gae_lambda) ** (k - t) * error
        if dones[k]:
            break
    return total


@pytest.mark.parametrize(("gamma", "gae_lambda"), [(1, 1), (1, 0), (0.9, 0.7)])
def test_advantages_equal_a_slow_reference(gamma, gae_lambda, rng):
    arrays = (
        rng.normal(size=(30, 5)),
        rng.normal(size=(31, 5)),
        rng.integers(2, size=(31, 5)),
        rng.random((30, 5)) < 0.15,
    )
    expected = [
        [slow_advantage(t, *(a[:, game] for a in arrays), gamma, gae_lambda) for game in range(5)]
        for t in range(30)
    ]
    assert np.allclose(advantages(*arrays, gamma=gamma, gae_lambda=gae_lambda), expected)


def test_a_worked_example_with_two_moves_in_a_row():
    # Seat 1 wins a trick, leads, and loses the last trick. The 9 belongs to the next episode.
    players, values = np.array([[0, 1, 1, 0, 0]]).T, np.array([[0.5, 0.25, 0, 1, 9]]).T
    rewards, dones = np.array([[0, 1, 0, 1]]).T, np.array([[False, False, False, True]]).T
    result = advantages(rewards, values, players, dones, gamma=1, gae_lambda=1)
    assert (result + values[:-1]).ravel().tolist() == [0, 0, -1, 1]


OTHERS = {"opponents": {"greedy": 0.4}, "pool_share": 0.3}


@pytest.mark.parametrize(
    ("episode", "reward", "engine", "opponents"),
    [
        ("round", "tricks", "numpy", {}),
        ("match", "win", "numpy", {}),
        ("match", "tricks", "numpy", OTHERS),
        ("round", "stake", "torch", OTHERS),
    ],
)
@pytest.mark.slow
def test_each_return_is_what_its_player_went_on_to_collect(
    episode, reward, opponents, engine, rng, monkeypatch
):
    env = TorchBatchEnv if engine == "torch" else BatchEnv
    log, real_step = [], env.step

    def step(env, cards, where):
        movers = env.snapshot()["mover"]
        result = real_step(env, cards, where=where)
        arrays = {name: np.asarray(value) for name, value in vars(result).items()}
        log.append((movers, np.asarray(where), replace(result, **arrays)))
        return result

    monkeypatch.setattr(env, "step", step)
    game = {"episode": episode, "reward": reward, "target": 20, "stake": 50, "engine": engine}
    trainer = trainer_of(games=10, horizon=160, gae_lambda=1, outcome_weight=1, **game, **opponents)
    config = trainer.config
    collect(trainer, 0, rng)  # so that episodes span two rollouts
    log.clear()
    targets, cards = collect(trainer, 0, rng)
    assert cards == sum(where.sum() for _, where, _ in log)
    returns = targets["returns"].view(160, 10) * {"win": 1, "tricks": 4, "stake": 50}[reward]
    margins = targets["margins"].view(160, 10)
    outcomes = targets["outcomes"].view(160, 10, 29)
    checked = 0
    for i in range(10):
        moves = [(movers[i], result) for movers, where, result in log if where[i]]
        has_opponent = i < 10 * (config.pool_share + sum(config.opponents.values()))
        learner_seats = [i % 2] if has_opponent else [0, 1]
        own = [k for k, (seat, _) in enumerate(moves) if seat in learner_seats]
        assert len(own) == 160
        for t, k in enumerate(own):
            seat = moves[k][0]
            later = [result for _, result in moves[k:]]
            end = next((j for j, result in enumerate(later) if result.done[i]), None)
            if end is not None:
                collected = sum(result.reward[i, seat] for result in later[: end + 1])
                tricks = next(result.tricks[i] for result in later if result.round_done[i])
                assert returns[t, i].item() == pytest.approx(collected, abs=1e-2)
                margin = tricks[seat] - tricks[1 - seat]
                assert margins[t, i].item() == pytest.approx(margin, abs=1e-2)
                assert outcomes[t, i, 14 + margin] == pytest.approx(1)
                checked += 1
    assert checked > 500


@pytest.mark.parametrize(
    ("first_step", "pool_share", "left_out"), [(5, 0.2, 4), (0, 0.2, 0), (5, 0.6, 0)]
)
def test_a_late_opponent_beside_self_play_teaches_only_the_policy(
    first_step, pool_share, left_out, rng
):
    seats = {"opponents": {"random": 0.4}, "pool_share": pool_share, "opponents_from": first_step}
    trainer = trainer_of(games=10, horizon=30, **seats)
    targets, _ = collect(trainer, 5, rng)
    output = trainer.network.predict(targets["features"])
    for gap, learns in (
        (targets["returns"] - output.value, [game >= left_out for game in range(10)]),
        (targets["margins"] - output.margin, [game >= left_out for game in range(10)]),
        (targets["advantages"], [True] * 10),
    ):
        assert (gap.view(30, 10).abs().amax(dim=0) > 1e-3).tolist() == learns
