"""The hands that the opponent may hold, and their chances."""

from collections.abc import Callable
from dataclasses import asdict
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from turnover_agents.core.validation import policy_of
from turnover_agents.loading import Player, take_seat
from turnover_agents.search.beliefs import ALL_HANDS, listed_hands, past_choices
from turnover_agents.search.sampled_deals import playable_rows
from turnover_env import rules
from turnover_env.cards import card_masks
from turnover_env.engine.sampling import sample_worlds
from turnover_env.errors import InputError, count
from turnover_env.options import GameOptions
from turnover_env.view import by_size

_WORLDS = 2048  # at once, which bounds memory
# The least chance of a play. If no hand explains every play, those that explain most remain.
_UNEXPECTED = 1e-9


class Hands(NamedTuple):
    """The opponent's possible hands for N observations: M in all, ordered by observation."""

    parents: np.ndarray
    """int64 (M,): the index of each hand's observation."""
    masks: np.ndarray
    """int8 (M, 52): the cards of the hand."""
    chances: np.ndarray
    """float64 (M,): its chance. Those of one observation add up to 1."""


def opponent_hands(
    observations: ArrayLike,
    policy: Player | None = None,
    *,
    limit: int = ALL_HANDS,
    seed: int | None = None,
) -> Hands:
    """The hands that fit each observation, with their chances.

    Args:
        observations: float32 (D,) or (N, D), from rounds in progress.
        policy: How the opponent plays: an agent without a memory, or a name that `load_agent`
            accepts. A hand's chance is then in proportion to that of all the opponent's plays so
            far. An agent without `probabilities` is asked once, and taken to be deterministic.
            With None, all possible hands are equally likely.
        limit: The most hands for one observation, up to 325, which is all hands of two cards. Where
            there are more, they are a uniform sample. Past 325, a sample may repeat a hand.
        seed: Fixes that sample.

    Raises:
        ValueError: There is no observation, one is not from a round in progress, or the policy has
            a memory.
    """
    rows = playable_rows(np.atleast_2d(observations))
    if not len(rows):
        raise InputError("there must be at least one observation")
    limit, rng = count("limit", limit, 1, ALL_HANDS), np.random.default_rng(seed)
    hands, is_listed = listed_hands(rows, limit, rng, may_repeat=False)
    logs = np.where(is_listed, 0.0, -np.inf)
    for size, group in by_size(rows) if policy is not None else ():
        assert policy is not None
        options = GameOptions(episode="round", reward="tricks", **asdict(size))
        chances_of = policy_of(take_seat(policy, options, seed), options)
        at_once = max(_WORLDS // hands.shape[1], 1)
        for part in np.split(group, range(at_once, len(group), at_once)):
            logs[part] += _log_likelihoods(
                chances_of, rows[part], hands[part], is_listed[part], rng
            )
    weights = np.exp(logs - logs.max(axis=1, keepdims=True))
    chances = weights / weights.sum(axis=1, keepdims=True)
    return Hands(np.nonzero(is_listed)[0], card_masks(hands[is_listed]), chances[is_listed])


def _log_likelihoods(
    chances_of: Callable[[np.ndarray, np.ndarray], np.ndarray],
    rows: np.ndarray,
    hands: np.ndarray,
    is_listed: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """The log of the chance (N, K) of the opponent's plays, with each of `hands` (N, K)."""
    listed, logs = np.flatnonzero(is_listed), np.zeros(hands.shape)
    worlds = sample_worlds(rows, hands, rng).take(listed)
    world, cards, then = past_choices(worlds, latest=rules.TRICKS)
    masks = then.legal()[1]
    if len(free := np.flatnonzero(masks.sum(axis=1) > 1)):
        policies = chances_of(then.take(free).observe(), masks[free])
        played = policies[np.arange(len(free)), cards[free]]
        np.add.at(logs.reshape(-1), listed[world[free]], np.log(np.maximum(played, _UNEXPECTED)))
    return logs
