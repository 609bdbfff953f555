"""Plays a TorchBatchEnv beside a BatchEnv, on any device."""

import numpy as np
import torch

from helpers import random_cards
from turnover_env import BatchEnv, TorchBatchEnv


def assert_same(found, expected):
    """Equal in dtype, shape and every value."""
    for name, array in expected.items():
        tensor = found[name].cpu() if isinstance(found[name], torch.Tensor) else found[name]
        np.testing.assert_array_equal(np.asarray(tensor), array, name, strict=True)


def views(env, seats):
    """What an env shows besides its steps."""
    return {"state": env.state(), "hidden": env.hidden_cards(), "seen": env.observe(seats)}


def play_twins(games, steps, *, device="cpu", compiled=False, decks=0, **options):
    """Checks every card of random games with pauses, resets and, if allowed, forfeits."""
    rng = np.random.default_rng(0)
    env = BatchEnv(games, compiled=False, **options)
    twin = TorchBatchEnv(games, device=device, compiled=compiled, **options)
    start = {}
    if decks:
        cards = env.options.setup.cards
        start = {"decks": rng.permuted(np.tile(cards, (games, decks, 1)), axis=2), "dealer": 1}
    step = env.reset(7, start)
    assert_same(vars(twin.reset(7, start)), vars(step))
    episodes = 0
    for index in range(steps):
        cards = random_cards(step.action_mask, rng)
        where = rng.random(games) < 0.9
        if options.get("illegal") == "forfeit":
            cards = np.where(rng.random(games) < 0.01, rng.integers(52, size=games), cards)
        step = env.step(cards, where=where)
        twin_step = twin.step(
            torch.tensor(cards, device=device), where=torch.tensor(where, device=device)
        )
        assert_same(vars(twin_step), vars(step))
        episodes += step.done.sum()
        if index % 20 == 0:
            seats = rng.integers(2, size=games)
            assert_same(views(twin, seats), views(env, seats))
            assert_same(twin.snapshot(), env.snapshot())
        if index == steps // 2:
            step = env.reset(options=start, where=~where)
            assert_same(vars(twin.reset(options=start, where=~where)), vars(step))
    assert episodes > games // 2
