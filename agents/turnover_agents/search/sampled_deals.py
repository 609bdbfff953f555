"""Whole deals that fit observations, as a BatchEnv."""

from dataclasses import asdict
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from turnover_agents.core.validation import observation_rows
from turnover_env import LAYOUT, BatchEnv, errors, rules
from turnover_env.cards import CARDS
from turnover_env.engine.batch_state import MAX_GAMES
from turnover_env.engine.bits import size
from turnover_env.engine.jit import compiled
from turnover_env.engine.knowledge import read
from turnover_env.engine.sampling import ANY_HAND, sample_worlds
from turnover_env.errors import InputError
from turnover_env.observation import TIMES, gauge_points


@compiled
def _first_unplayable(observations: np.ndarray) -> int:
    beneath, times = np.empty(CARDS, np.int8), np.empty(TIMES, np.uint8)
    for row in range(len(observations)):
        known = read(observations[row], beneath, times)
        if (
            rules.round_over(known.position.tricks0, known.position.tricks1, known.length)
            or size(known.unseen) != size(known.covers) + known.secret_size
            or size(known.maybe_secret) < known.secret_size
        ):
            return row
    return -1


def playable_rows(observations: ArrayLike) -> np.ndarray:
    """`observations` as contiguous float32 (N, D). Compiled code does not check its bounds."""
    rows = np.require(observation_rows(observations), requirements=["C", "W"])
    row = _first_unplayable(rows)
    if row >= 0:
        raise InputError(f"observation {row} is not of a round in progress")
    return rows


def _sizes(rows: np.ndarray) -> np.ndarray:
    """Each observation's suits, ranks and hand cards as dealt, (N, 3)."""
    own_hand = rows[:, LAYOUT["hand"]] + rows[:, LAYOUT["from_hand"]] * rows[:, LAYOUT["played"]]
    parts = rows[:, LAYOUT["deck_suits"]], rows[:, LAYOUT["deck_ranks"]], own_hand
    return np.stack([part.sum(axis=1) for part in parts], axis=1)


def sample_deals(
    observations: ArrayLike, count: int, *, seed: int | None = None, **options: Any
) -> BatchEnv:
    """`count` deals that fit each observation, (D,) or (N, D), as a BatchEnv of N * count games.

    The observer has seat 0. Every deal that fits is equally likely. The game's size, the episode
    kind and the points needed come from the observations, and `options` go to BatchEnv, with
    `autoreset` off unless asked for. `env.current()` gives the step to play from.
    """
    rows = playable_rows(np.atleast_2d(observations))
    if len(np.unique(_sizes(rows), axis=0)) != 1:
        raise InputError("there must be at least one observation, and all of one size of game")
    count = errors.count("count", count, 1, MAX_GAMES // len(rows))
    rng = np.random.default_rng(seed)
    worlds = sample_worlds(rows, np.full((len(rows), count), ANY_HAND), rng)
    if worlds.match.any() != worlds.match.all():
        raise InputError("the observations must be all of matches or all of single rounds")
    is_match = bool(worlds.match.any())
    needed = gauge_points(worlds.points)
    settings = {"target": int(needed.max(initial=100)), "autoreset": False, **options}
    settings |= asdict(worlds.size)
    env = BatchEnv(len(needed), episode="match" if is_match else "round", **settings)
    if needed.max() > settings["target"]:
        raise InputError(f"target must be at least the {needed.max()} points still needed")
    env.reset(seed=int(rng.integers(2**63)))
    env.restore(
        {
            **env.snapshot(),
            **worlds.position._asdict(),
            "beneath": worlds.beneath,
            "times": worlds.times,
            "score": (settings["target"] - needed) * is_match,
        }
    )
    return env
