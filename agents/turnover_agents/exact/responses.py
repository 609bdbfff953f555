"""Best responses. A policy gives each of a tree's sequences the probability of its last card."""

from dataclasses import asdict

import numpy as np

from turnover_agents.core.agent_record import warn_of_other_game
from turnover_agents.core.validation import policy_of
from turnover_agents.exact.tree import Tree, build_tree
from turnover_agents.loading import Player, as_agent, name_of
from turnover_env.errors import count
from turnover_env.options import GameOptions
from turnover_env.size import checked_size

MAX_SAMPLES = 10_000
_CHUNK = 4096


def reach(tree: Tree, policy: np.ndarray) -> np.ndarray:
    """Each sequence's reach probability: the product of its own player's probabilities."""
    result = policy.copy()
    for layer in tree.layers:
        result[layer.sequences] *= result[layer.parents][layer.infoset]
    return result


def policy_exploitability(tree: Tree, policy: np.ndarray) -> float:
    """What a best response to `policy` wins, averaged over the seats."""
    values = tree.payoffs @ reach(tree, policy)
    for layer in reversed(tree.layers):
        np.add.at(values, layer.parents, np.maximum.reduceat(values[layer.sequences], layer.starts))
    return float(values[:2].mean())


def exploitability(agent: Player, *, samples: int = 1, seed: int = 0, **size: int) -> float:
    """What a best response wins against an agent in one round of a small game, exactly.

    Args:
        agent: An agent, or a name that `load_agent` accepts.
        samples: How often an agent without `probabilities`, or a deterministic one, is asked at
            each information set, from 1 to 10,000. Its policy is the frequency of its answers.
        seed: Seeds the agent's random choices.
        **size: `suits`, `ranks`, `piles` and `hand_cards`, for a game of at most 8 cards.

    Returns:
        NashConv / 2, with a win as 1 and a loss as -1. It is 0 at an equilibrium.

    Raises:
        ValueError: The size is invalid or too large, or the agent gives an illegal card or invalid
            probabilities.
    """
    samples = count("samples", samples, 1, MAX_SAMPLES)
    options = GameOptions(episode="round", **asdict(checked_size(size)))
    chances = policy_of(as_agent(agent, seed), name_of(agent), options, samples)
    tree = build_tree(options.size)
    warn_of_other_game([agent], tree.size)
    policy = [np.ones(2)]
    for layer in tree.layers:
        rows = np.arange(len(layer.parents))
        for start in rows[::_CHUNK]:
            games = layer.examples.take(rows[start : start + _CHUNK])
            masks = games.legal()[1]
            policy.append(chances(games.observe(), masks)[masks != 0])
    return policy_exploitability(tree, np.concatenate(policy))
