"""Compares cards by letting a network play a few more cards after each, in sampled deals."""

from itertools import pairwise

import numpy as np
import torch

from turnover_agents.networks.network import Network
from turnover_agents.networks.suit_network import NetworkConfig
from turnover_agents.networks.torch_state import default_torch_state
from turnover_env.engine.games import Games

_STOPS = (0.2, 0.4)  # the fractions of the deals after which worse cards are dropped
_MIN_DEALS = 16  # with fewer, noise would drop good cards
_MAX_GAP = 1.3  # a card is dropped when it is this many standard errors below the best


def select_best_card(
    network: Network, deals: Games, cards: np.ndarray, bonuses: np.ndarray, depth: int
) -> int:
    """The one of `cards` (K,) with the highest mean margin in `deals`, plus its bonus (K,).

    A card that is clearly worse after the first deals is not tried in the rest. So the deals must
    be in random order.
    """
    total = len(deals)
    stops = [stop for share in _STOPS if (stop := round(share * total)) >= _MIN_DEALS]
    margins = np.empty((len(cards), 0))
    for start, stop in pairwise([0, *stops, total]):
        new = try_cards(network, deals.take(np.arange(start, stop)), cards, depth)
        margins = np.hstack([margins, new + bonuses[:, None]])
        best = margins.mean(axis=1).argmax()
        gaps = margins[best] - margins
        close = gaps.mean(axis=1) <= _MAX_GAP * gaps.std(axis=1) / np.sqrt(stop)
        if stop == total or close.sum() == 1:
            break
        cards, bonuses, margins = cards[close], bonuses[close], margins[close]
    return int(cards[best])


def try_cards(network: Network, deals: Games, cards: np.ndarray, depth: int) -> np.ndarray:
    """The observer's final margin (K, M) after each of `cards` (K,), in each of M `deals`."""
    # Every card gets the same deals, which reduces the variance of their differences.
    count = len(deals)
    worlds = deals.take(np.tile(np.arange(count), len(cards)))
    worlds.play(cards.repeat(count))
    return _play_on(network, worlds, depth).reshape(len(cards), count)


@default_torch_state()
@torch.inference_mode()
def _play_on(network: Network, worlds: Games, depth: int) -> np.ndarray:
    """Seat 0's final margin (M,) in each world, as estimated after `depth` more cards."""
    margins = np.zeros(len(worlds))
    games = np.arange(len(margins))
    for ply in range(depth + 1):
        p = worlds.position
        if (over := worlds.round_over()).any():
            margins[games[over]] = (p.tricks0 - p.tricks1)[over]
            games, worlds = games[~over], worlds.take(np.flatnonzero(~over))
            p = worlds.position
        if not len(games):
            break
        seen = worlds.observe()
        if ply < depth:
            worlds.play(_likeliest(network, seen, worlds.legal()[1] != 0))
        else:
            # Only the value sees the sampled hidden cards. With them, it depends less on which
            # cards happened to be turned during the lookahead.
            hidden = torch.from_numpy(worlds.hidden_cards())
            is_built_in = isinstance(network.config, NetworkConfig)
            features = network.features(torch.from_numpy(seen), hidden if is_built_in else None)
            margins[games] = network.predict(features).margin.numpy() * (1 - 2 * p.mover)
    return margins


def _likeliest(network: Network, seen: np.ndarray, legal: np.ndarray) -> np.ndarray:
    """The network's likeliest card (M,) in each position. Forced cards skip the network."""
    cards, free = legal.argmax(axis=1), np.flatnonzero(legal.sum(axis=1) > 1)
    if len(free):
        features = network.features(torch.from_numpy(seen[free]))
        logits = network.logits(features, torch.from_numpy(legal[free])).numpy()
        cards[free] = np.where(legal[free], logits, -np.inf).argmax(axis=1)
    return cards
