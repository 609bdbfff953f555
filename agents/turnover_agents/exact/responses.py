"""Best responses. A policy gives each of a tree's sequences the probability of its last card."""

from collections.abc import Callable
from typing import Any

import numpy as np

from turnover_agents.core.identity import warn_of_other_game
from turnover_agents.core.validation import checked_act
from turnover_agents.exact.tree import Tree, build_tree
from turnover_agents.loading import Player, as_agent, name_of
from turnover_env.errors import InputError, count
from turnover_env.size import checked_size

MAX_SAMPLES = 10_000
_CHUNK = 4096


def reach(tree: Tree, policy: np.ndarray) -> np.ndarray:
    """The probability that its player plays each whole sequence, given the chance."""
    result = policy.copy()
    for layer in tree.layers:
        result[layer.sequences] *= result[layer.parents][layer.choice]
    return result


def policy_exploitability(tree: Tree, policy: np.ndarray) -> float:
    """What a best response to `policy` wins, averaged over the seats."""
    values = tree.payoffs @ reach(tree, policy)
    for layer in reversed(tree.layers):
        np.add.at(values, layer.parents, np.maximum.reduceat(values[layer.sequences], layer.starts))
    return float(values[:2].mean())


def _policy_of(agent: Any, name: str, samples: int) -> Callable[..., np.ndarray]:
    """From observations and masks to how often `agent` plays each card, (N, 52)."""

    def sampled(seen: np.ndarray, masks: np.ndarray) -> np.ndarray:
        counts = np.zeros(masks.shape)
        for _ in range(samples):
            counts[np.arange(len(masks)), checked_act(agent, name, seen, masks)] += 1
        return counts / samples

    def stated(seen: np.ndarray, masks: np.ndarray) -> np.ndarray:
        chances = np.asarray(agent.probabilities(seen, masks.copy()), np.float64)
        if chances.shape == masks.shape and (chances >= 0).all():
            totals = (chances * masks).sum(axis=1, keepdims=True)
            if np.allclose(totals, 1, atol=1e-3):
                return chances / totals
        raise InputError(f"agent {name!r} must give probabilities (N, 52) over its legal cards")

    # A deterministic network still states the policy that it does not sample from.
    is_stated = hasattr(agent, "probabilities") and not getattr(agent, "deterministic", False)
    return stated if is_stated else sampled


def exploitability(agent: Player, *, samples: int = 1, seed: int = 0, **size: int) -> float:
    """NashConv / 2 of `agent` in one round of a small game, with a win as 1 and a loss as -1.

    `size` takes `suits`, `ranks`, `piles` and `hand_cards`, for at most 8 cards. An agent without
    `probabilities` is asked `samples` times at each choice, and taken to mix those answers evenly.
    """
    samples = count("samples", samples, 1, MAX_SAMPLES)
    chances = _policy_of(as_agent(agent, seed), name_of(agent), samples)
    tree = build_tree(checked_size(size))
    warn_of_other_game([agent], tree.size)
    policy = [np.ones(2)]
    for layer in tree.layers:
        rows = np.arange(len(layer.parents))
        for start in rows[::_CHUNK]:
            games = layer.examples.take(rows[start : start + _CHUNK])
            masks = games.masks()
            policy.append(chances(games.observe(tree.size), masks)[masks != 0])
    return policy_exploitability(tree, np.concatenate(policy))
