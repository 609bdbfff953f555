import copy
import subprocess
import sys

import numpy as np
import pytest
import torch

from helpers import KINDS, SIX
from turnover_env import BatchEnv, TorchBatchEnv, torch_batch
from twin_envs import assert_same, play_twins


@pytest.mark.parametrize("autoreset", [True, False])
@pytest.mark.parametrize(("episode", "reward"), KINDS)
def test_it_equals_the_numpy_env_at_every_card(episode, reward, autoreset):
    terms = {"episode": episode, "reward": reward, "target": 20, "stake": 0.3}
    play_twins(48, 160, illegal="forfeit", autoreset=autoreset, **terms)


@pytest.mark.parametrize(
    "setup", [{}, SIX, {"suits": 1, "ranks": 2, "piles": 0, "hand_cards": 1}], ids=["52", "6", "2"]
)
def test_supplied_decks_and_small_games_are_the_same_too(setup):
    play_twins(24, 160, decks=2, target=20 if not setup else 5, reward="tricks", **setup)


@pytest.mark.slow
def test_each_kernel_compiles_as_one_graph(monkeypatch):
    def whole(kernel):
        return torch.compile(kernel, fullgraph=True, dynamic=False, backend="eager")

    monkeypatch.setattr(torch_batch, "_compiled", whole)
    play_twins(4, 30, compiled=True, episode="round", **SIX)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda cards: cards.float(), "must hold integers"),
        (lambda cards: cards[:2], r"shape \(3,\)"),
        (lambda cards: cards * 0 + 52, r"game 0: a card must be an integer in 0\.\.51, not 52"),
        (lambda cards: cards * 0 - 1, "not -1"),
        (lambda cards: [None] * 3, "must hold integers"),
    ],
)
def test_bad_cards_are_refused_and_change_nothing(change, message):
    env = TorchBatchEnv(3)
    cards, before = env.reset(seed=0).action_mask.argmax(dim=1), env.snapshot()
    with pytest.raises(ValueError, match=message):
        env.step(change(cards))
    assert_same(env.snapshot(), before)


def test_an_illegal_card_gets_the_numpy_envs_message():
    messages = []
    for env in (BatchEnv(3), TorchBatchEnv(3)):
        masks = np.asarray(env.reset(seed=0).action_mask)
        with pytest.raises(ValueError, match=r"game 1: .* cannot play") as error:
            env.step([masks[0].argmax(), masks[1].argmin(), masks[2].argmin()])
        messages.append(str(error.value))
    assert messages[0] == messages[1]


def test_under_forfeit_a_number_that_is_no_card_loses():
    env = TorchBatchEnv(2, illegal="forfeit")
    movers = env.reset(seed=0).player
    step = env.step(torch.tensor([-1, 99]))
    assert step.done.all() and step.reward[[0, 1], movers].tolist() == [-1, -1]


def test_snapshots_and_copies_play_on_the_same_and_steps_are_the_callers():
    env, twin = BatchEnv(5), TorchBatchEnv(5)
    step = env.reset(seed=3)
    with torch.inference_mode():
        twin.restore(env.snapshot())
    kept = twin.current()
    for _ in range(70):
        for tensor in vars(kept).values():
            tensor.zero_()
        twin, cards = copy.deepcopy(twin), step.action_mask.argmax(axis=1)
        step, kept = env.step(cards), twin.step(cards)
        assert_same(vars(kept), vars(step))
    assert_same(vars(BatchEnv(5).restore(twin.snapshot())), vars(env.current()))


@pytest.mark.parametrize(("device", "message"), [("gpu", "torch device"), ("cuda:99", "GPU 99")])
def test_a_missing_device_is_named(device, message):
    with pytest.raises(ValueError, match=message):
        TorchBatchEnv(2, device=device)


@pytest.mark.slow
def test_importing_the_package_loads_no_torch():
    code = "import sys, turnover_env; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_device_without_float64_is_refused():
    with pytest.raises(ValueError, match="float64, which mps lacks"):
        TorchBatchEnv(2, device="mps")
