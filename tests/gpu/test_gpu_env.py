import pytest
import torch

from helpers import KINDS, SIX
from turnover_env import TorchBatchEnv
from twin_envs import play_twins


@pytest.mark.parametrize(("episode", "reward"), KINDS)
def test_it_equals_the_numpy_env_at_every_card(episode, reward):
    terms = {"episode": episode, "reward": reward, "target": 20, "stake": 0.3}
    play_twins(300, 160, device="cuda", illegal="forfeit", **terms)


@pytest.mark.parametrize(
    "options",
    [
        {"target": 20, "reward": "stake", "stake": 0.3, "illegal": "forfeit"},
        {"episode": "round", "reward": "tricks", "autoreset": False, "decks": 2, **SIX},
    ],
    ids=["full", "small"],
)
def test_compiled_it_is_the_same(options):
    play_twins(4096, 160, device="cuda", compiled=True, **options)


def test_a_step_can_be_captured_in_a_cuda_graph():
    captured, plain = (TorchBatchEnv(64, device="cuda", illegal="forfeit") for _ in range(2))
    captured.reset(seed=0)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        found = captured.step(captured.current().action_mask.argmax(dim=1))
    captured.reset(seed=1)
    step = plain.reset(seed=1)
    for _ in range(60):
        graph.replay()
        step = plain.step(step.action_mask.argmax(dim=1))
    torch.testing.assert_close(vars(found), vars(step), rtol=0, atol=0)
