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
from turnover_env.view import by_setup

_MAX_WORLDS = 2048  # the most sampled deals that are replayed at once, which bounds memory
# A play's chance is raised to at least this. If no hand explains every play, the hands that explain
# the most plays then share the probability.
_MIN_PLAY_CHANCE = 1e-9


class Hands(NamedTuple):
    """The opponent's possible hands for N observations: M in all, ordered by observation."""

    parents: np.ndarray
    """int64 (M,): the index of each hand's observation."""
    masks: np.ndarray
    """int8 (M, 52): the cards of the hand."""
    chances: np.ndarray
    """float64 (M,): its chance. The chances of one observation's hands add up to 1."""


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
            accepts. A hand's chance is then proportional to the probability that the opponent
            would have made all its plays so far with that hand. An agent without `probabilities`
            is asked once, and taken to be deterministic. With None, all possible hands are equally
            likely.
        limit: The most hands for one observation, up to 325, which is all hands of two cards. Where
            more are possible, the result is a uniform sample. Where more than 325 are possible,
            that sample may contain a hand twice.
        seed: Fixes that sample.

    Raises:
        ValueError: There is no observation, one is not from a round in progress, or the policy has
            a memory.
    """
    rows = playable_rows(np.atleast_2d(observations))
    if not len(rows):
        raise InputError("there must be at least one observation")
    limit = count("limit", limit, 1, ALL_HANDS)
    rng = np.random.default_rng(seed)
    hands, is_listed = listed_hands(rows, limit, rng, may_repeat=False)
    log_weights = np.where(is_listed, 0.0, -np.inf)

    if policy is not None:
        batch_size = max(_MAX_WORLDS // hands.shape[1], 1)
        for setup, group in by_setup(rows):
            options = GameOptions(episode="round", reward="tricks", **asdict(setup))
            probabilities = policy_of(take_seat(policy, options, seed), options)
            for start in range(0, len(group), batch_size):
                batch = group[start : start + batch_size]
                log_weights[batch] += _log_likelihoods(
                    probabilities, rows[batch], hands[batch], is_listed[batch], rng
                )

    weights = np.exp(log_weights - log_weights.max(axis=1, keepdims=True))
    chances = weights / weights.sum(axis=1, keepdims=True)
    parents, _ = np.nonzero(is_listed)
    return Hands(parents, card_masks(hands[is_listed]), chances[is_listed])


def _log_likelihoods(
    probabilities: Callable[[np.ndarray, np.ndarray], np.ndarray],
    rows: np.ndarray,
    hands: np.ndarray,
    is_listed: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """The log-probability (N, K) of all the opponent's plays so far, with each of `hands` (N, K).

    `probabilities` is the opponent's policy, as a function of observations and action masks.
    """
    entries = np.flatnonzero(is_listed)  # indices into `hands.ravel()`
    worlds = sample_worlds(rows, hands, rng).take(entries)
    world_of_play, cards, before = past_choices(worlds, latest=rules.TRICKS)
    _, masks = before.legal()
    # A forced play has a chance of 1, so it adds nothing.
    unforced = np.flatnonzero(masks.sum(axis=1) > 1)
    log_likelihoods = np.zeros(hands.shape)
    if len(unforced):
        policies = probabilities(before.take(unforced).observe(), masks[unforced])
        chances = policies[np.arange(len(unforced)), cards[unforced]]
        log_chances = np.log(np.maximum(chances, _MIN_PLAY_CHANCE))
        np.add.at(log_likelihoods.reshape(-1), entries[world_of_play[unforced]], log_chances)
    return log_likelihoods
