"""Cards compared by having a network play on after each."""

from itertools import pairwise

import numpy as np
import torch

from turnover_agents.networks.network import Network
from turnover_agents.networks.suit_network import NetworkConfig
from turnover_agents.networks.torch_state import default_torch_state
from turnover_env import observation, rules
from turnover_env.engine.sampling import Worlds

_CHECKS = (0.2, 0.4)  # the shares of the deals after which cards may drop out of a race
_FEWEST = 16  # deals; on fewer, good cards drop out by bad luck
_BEHIND = 1.3  # standard errors


def race(
    network: Network, deals: Worlds, cards: np.ndarray, head_starts: np.ndarray, depth: int
) -> int:
    """Which of `cards` (K,) has the best mean margin plus head start (K,) in the `deals`.

    A card that falls clearly behind is not tried in the remaining deals, so any first few of them
    must be a fair sample.
    """
    total = len(deals.times)
    stops = [stop for share in _CHECKS if (stop := round(share * total)) >= _FEWEST]
    margins = np.empty((len(cards), 0))
    for start, stop in pairwise([0, *stops, total]):
        fresh = try_cards(network, deals.take(np.arange(start, stop)), cards, depth)
        margins = np.hstack([margins, fresh + head_starts[:, None]])
        leader = margins.mean(axis=1).argmax()
        gaps = margins[leader] - margins
        close = gaps.mean(axis=1) <= _BEHIND * gaps.std(axis=1) / np.sqrt(stop)
        if stop == total or close.sum() == 1:
            break
        cards, head_starts, margins = cards[close], head_starts[close], margins[close]
    return int(cards[leader])


def try_cards(network: Network, deals: Worlds, cards: np.ndarray, depth: int) -> np.ndarray:
    """The observer's final margin (K, M) after each of `cards` (K,), in each of M `deals`."""
    # Every card meets the same deals, so their luck cancels.
    count = len(deals.times)
    worlds = deals.take(np.tile(np.arange(count), len(cards)))
    worlds.play(cards.repeat(count))
    return _play_on(network, worlds, depth).reshape(len(cards), count)


@default_torch_state()
@torch.inference_mode()
def _play_on(network: Network, worlds: Worlds, depth: int) -> np.ndarray:
    """Seat 0's final margin (M,) in each world, as estimated after `depth` more cards."""
    margins = np.zeros(len(worlds.times))
    games = np.arange(len(margins))
    for ply in range(depth + 1):
        p = worlds.position
        if (over := rules.round_over(p.tricks0, p.tricks1, worlds.size.tricks)).any():
            margins[games[over]] = (p.tricks0 - p.tricks1)[over]
            games, worlds = games[~over], worlds.take(np.flatnonzero(~over))
            p = worlds.position
        if not len(games):
            break
        seen, masks = worlds.observe()
        if ply < depth:
            worlds.play(_likeliest(network, seen, masks != 0))
        else:
            # The sampled hidden cards go to the value alone, where they cancel the luck of which
            # cards each line happened to turn up.
            hidden = torch.from_numpy(observation.hidden_cards(p, p.mover, worlds.size.deck))
            is_ours = isinstance(network.config, NetworkConfig)
            features = network.features(torch.from_numpy(seen), hidden if is_ours else None)
            margins[games] = network(features).margin.numpy() * (1 - 2 * p.mover)
    return margins


def _likeliest(network: Network, seen: np.ndarray, legal: np.ndarray) -> np.ndarray:
    """The network's likeliest card (M,) in each position. It is not asked about a forced one."""
    cards, free = legal.argmax(axis=1), np.flatnonzero(legal.sum(axis=1) > 1)
    if len(free):
        features = network.features(torch.from_numpy(seen[free]))
        logits = network.logits(features, torch.from_numpy(legal[free])).numpy()
        cards[free] = np.where(legal[free], logits, -np.inf).argmax(axis=1)
    return cards
