"""Our VecEnv, against SB3's own over the single env."""

import gymnasium
import numpy as np
import pytest
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.evaluation import evaluate_policy
from sb3_contrib.common.maskable.utils import get_action_masks
from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor, VecNormalize

from helpers import random_cards
from turnover_agents.sb3 import TurnoverVecEnv


@pytest.mark.parametrize(
    "options", [{}, {"flat_observation": True, "seat": 1}, {"max_episode_steps": 5}]
)
def test_it_plays_the_episodes_of_a_dummy_vec_env(options, rng):
    options = {"episode": "round", "reward": "tricks", **options}
    ours = TurnoverVecEnv(3, **options)
    theirs = DummyVecEnv([lambda: gymnasium.make("turnover/TurnoverBridge-v0", **options)] * 3)
    deals = [{"decks": [rng.permutation(52)], "dealer": game % 2} for game in range(3)]
    for env in (ours, theirs):
        env.set_options(deals)
    np.testing.assert_equal(ours.reset(), theirs.reset())
    live = np.ones(3, bool)
    while live.any():
        cards = random_cards(get_action_masks(ours), rng)
        _, rewards, dones, infos = ours.step(cards)
        wanted = theirs.step(np.where(live, cards, get_action_masks(theirs).argmax(1)))
        for game in np.flatnonzero(live):
            assert (rewards[game], dones[game]) == (wanted[1][game], wanted[2][game])
            np.testing.assert_equal({"TimeLimit.truncated": False, **infos[game]}, wanted[3][game])
            if dones[game]:
                assert ours.reset_infos[game]["tricks"] == 0 and ours.action_masks()[game].any()
        live &= ~dones


def test_a_seed_repeats_its_deals_and_shares_none_with_the_next():
    env = TurnoverVecEnv(4, flat_observation=True)

    def first_positions(seed):
        env.seed(seed)
        return {row.tobytes() for row in env.reset()}

    assert first_positions(0) == first_positions(0)
    assert not first_positions(0) & first_positions(1)


@pytest.mark.filterwarnings("error:the learner played")
@pytest.mark.parametrize(("policy", "flat"), [("MlpPolicy", True), ("MultiInputPolicy", False)])
def test_maskable_ppo_trains_and_evaluates_through_sb3s_wrappers(policy, flat):
    env = VecMonitor(TurnoverVecEnv(4, episode="round", flat_observation=flat))
    model = MaskablePPO(policy, VecNormalize(env), n_steps=32, n_epochs=1, seed=0).learn(128)
    _, lengths = evaluate_policy(model, model.get_env(), 4, return_episode_rewards=True)
    assert model.ep_info_buffer and all(14 <= length <= 26 for length in lengths)
