"""The environments and the examples, against the real libraries."""

import json
import os
import subprocess
import sys

import gymnasium
import numpy as np
import pytest

import turnover_agents  # noqa: F401
import turnover_env
from helpers import ROOT, turnover

ID = "turnover/TurnoverBridge-v0"
ENVIRONMENT = {**os.environ, "PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1"}


@pytest.mark.parametrize(
    "example", ["maskable_ppo", "tianshou_ppo", "torchrl_ppo", "sb3_features", "ppo", "jax_ppo"]
)
def test_an_example_learns_to_beat_random(example, tmp_path):
    place = {"cwd": tmp_path, "env": ENVIRONMENT}
    shorter = ["--steps", "100000"] if example == "jax_ppo" else []
    subprocess.run([sys.executable, ROOT / f"examples/{example}.py", *shorter], check=True, **place)
    agent = "runs/ppo.safetensors" if example == "ppo" else f"examples.{example}:Player"
    done = turnover("eval", agent, "random", "--json", **place)
    # Well above 0, since an untrained network's fixed taste in cards can be worth a little.
    assert json.loads(done.stdout)["results"][0]["margin_ci"][0] > 1


@pytest.mark.parametrize("options", [{}, {"episode": "round", "seat": 1, "flat_observation": True}])
def test_sb3s_checker_passes(options):
    from stable_baselines3.common.env_checker import check_env

    check_env(gymnasium.make(ID, **options))


def test_torchrl_plays_the_pettingzoo_env_by_its_masks():
    from torchrl.envs import PettingZooWrapper

    env = turnover_env.env(episode="round", reward="tricks")
    rollout = PettingZooWrapper(env, use_mask=True, categorical_actions=True, seed=0).rollout(60)
    assert 28 <= len(rollout) <= 52 and rollout["next", "done"][-1]
    info = env.infos["player_0"]
    assert rollout["next", "player_0", "reward"].sum() == info["score"] - info["opponent_score"]


def test_tianshou_plays_the_pettingzoo_env_by_its_masks():
    from tianshou.env import PettingZooEnv

    env = PettingZooEnv(turnover_env.env(episode="round"))
    (seen, _), ended = env.reset(seed=0), False
    while not ended:
        seen, rewards, ended, _, _ = env.step(np.argmax(seen["mask"]))
    info = env.env.infos["player_0"]
    assert rewards[0] == -rewards[1] == np.sign(info["score"] - info["opponent_score"])


@pytest.mark.parametrize(
    ("example", "library", "extra"),
    [
        ("maskable_ppo", "sb3_contrib", "sb3"),
        ("sb3_features", "sb3_contrib", "sb3"),
        ("tianshou_ppo", "tianshou", "tianshou"),
        ("torchrl_ppo", "torchrl", "torchrl"),
        ("openspiel_ismcts", "pyspiel", "openspiel"),
    ],
)
def test_a_missing_library_is_named_by_its_extra(example, library, extra):
    code = f"import sys; sys.modules['{library}'] = None; import turnover_cli.main as m; m.main()"
    command = [sys.executable, "-c", code, "eval", f"examples.{example}:Player"]
    done = subprocess.run(command, capture_output=True, text=True, env=ENVIRONMENT)
    assert done.returncode == 2 and f"[{extra}]" in done.stderr
