"""SuperSuit's wrappers, on flat observations."""

import gymnasium
import numpy as np
import pytest
import supersuit
from pettingzoo.utils import turn_based_aec_to_parallel

import turnover_agents  # noqa: F401
import turnover_env
from helpers import random_cards

WRAPPERS = {
    "dtype": (lambda env: supersuit.dtype_v0(env, np.float64), 560),
    "normalize": (lambda env: supersuit.normalize_obs_v0(env, -1, 1), 560),
    "frame_stack": (lambda env: supersuit.frame_stack_v1(env, 3), 1680),
    "agent_indicator": (supersuit.agent_indicator_v0, 562),
}


def flat_env():
    return turnover_env.env(episode="round", reward="tricks", flat_observation=True)


@pytest.mark.parametrize("name", WRAPPERS)
def test_a_wrapped_round_is_played_by_the_masks_in_the_infos(name, rng):
    wrap, size = WRAPPERS[name]
    env, total = wrap(flat_env()), 0
    env.reset(seed=0)
    for agent in env.agent_iter():
        seen, reward, terminated, _, info = env.last()
        assert seen.shape == (size,) and env.observation_space(agent).contains(seen)
        if agent == "player_0":
            total, margin = total + reward, info["score"] - info["opponent_score"]
        env.step(None if terminated else random_cards(info["action_mask"], rng))
    assert total == margin != 0


def test_the_gymnasium_env_is_wrapped_too():
    env = gymnasium.make("turnover/TurnoverBridge-v0", flat_observation=True, illegal="raise")
    env = supersuit.frame_stack_v1(env, 2)
    first, info = env.reset(seed=0)
    first = first.copy()  # the wrapper reuses its array
    second = env.step(info["action_mask"].argmax())[0]
    assert np.array_equal(second[:560], first[560:])


def test_the_parallel_env_becomes_a_vector_env_of_both_seats(rng):
    env = supersuit.pettingzoo_env_to_vec_env_v1(turn_based_aec_to_parallel(flat_env()))
    (_, infos), rounds = env.reset(seed=0), 0
    for _ in range(120):
        masks = np.stack([info["action_mask"] for info in infos])
        assert masks.any(axis=1).sum() == 1
        seen, rewards, terminated, _, infos = env.step(random_cards(masks, rng))
        assert seen.shape == (2, 560) and rewards.sum() == 0
        rounds += terminated[0]
    assert rounds >= 2
