"""Values cards by letting a policy network play on from them, in many sampled deals at once."""

import numpy as np

from turnover_agents.networks.network import Network
from turnover_agents.search.match_equity import MARGINS
from turnover_agents.search.predictions import final_results, log_policies
from turnover_env import observation
from turnover_env.cards import NO_CARD
from turnover_env.engine.bits import lowest
from turnover_env.engine.games import Games
from turnover_env.engine.jit import compiled
from turnover_env.engine.numba_kernels import position_at
from turnover_env.engine.position_kernels import distinct_cards

_MIXER = 0x5851F42D4C957F2D  # an odd multiplier, for hashing


def try_cards(
    network: Network,
    worlds: Games,
    roots: np.ndarray,
    cards: np.ndarray,
    *,
    depth: int,
    with_outcomes: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Play `cards` (M,) in `worlds`, and then `depth` of the network's likeliest cards.

    `worlds` are changed. `roots` (M,) numbers the observation that each was sampled from.
    Returns seat 0's expected final margin (M,) and its distribution (M, 29), as `final_results`.
    """
    for ply in range(depth + 1):
        if ply:
            cards = _likeliest(network, worlds, roots)
        _turn_in_order(worlds.fields, worlds.beneath, cards, worlds.live)
        worlds.play(cards)
        worlds.live[worlds.round_over()] = 0
    p, live = worlds.position, np.flatnonzero(worlds.live)
    margins = (p.tricks0 - p.tricks1).astype(np.float64)
    outcomes = (margins[:, None] == MARGINS).astype(np.float32)
    margins[live], outcomes[live] = final_results(
        network, worlds, live, with_outcomes=with_outcomes
    )
    return margins, outcomes


def _likeliest(network: Network, worlds: Games, roots: np.ndarray) -> np.ndarray:
    """The network's likeliest card (M,) in each live world. It sees each observation only once."""
    cards, keys = _forced_cards(
        worlds.fields, worlds.times, worlds.live, roots, worlds.size.variant
    )
    free = np.flatnonzero(cards == NO_CARD)
    _, firsts, copies = np.unique(keys[free], return_index=True, return_inverse=True)
    cards[free] = log_policies(network, worlds, free[firsts]).argmax(axis=1)[copies]
    return cards


@compiled
def _forced_cards(
    fields: np.ndarray, times: np.ndarray, live: np.ndarray, roots: np.ndarray, variant: int
) -> tuple[np.ndarray, np.ndarray]:
    """The card (M,) of each mover whose cards are all equivalent, or else NO_CARD.

    Also returns a hash (M,) of the observation of each mover who has a choice.
    """
    cards, keys = np.zeros(len(live), np.int64), roots.copy()
    words = times.view(np.int64)
    for game in range(len(live)):
        if not live[game]:
            continue
        p = position_at(fields, game)
        options = distinct_cards(p, 0, variant)
        if not options & options - 1:
            cards[game] = lowest(options)
            continue
        cards[game], key = NO_CARD, keys[game] * _MIXER
        for word in observation.flags(p, p.mover, 1, 0):
            key = (key ^ key >> 29 ^ word) * _MIXER
        for word in words[game]:
            key = (key ^ key >> 29 ^ word) * _MIXER
        keys[game] = key
    return cards, keys


@compiled
def _turn_in_order(
    fields: np.ndarray, beneath: np.ndarray, cards: np.ndarray, live: np.ndarray
) -> None:
    """Move each mover's first face-down card under the card to be played. The rest keep order.

    Nobody knows which card lies under which, so this changes no expectation. But the cards that are
    compared in one deal then turn up the same cards, so their difference varies less.
    """
    for game in range(len(live)):
        if not live[game]:
            continue
        p, card, under = position_at(fields, game), cards[game], beneath[game]
        covers = p.tops & p.playable & p.owned
        if covers >> card & 1:
            for top in range(card - 1, -1, -1):
                if covers >> top & 1:
                    under[top], under[card] = under[card], under[top]
