"""Values cards by letting a policy network play on from them, in many sampled deals at once."""

import numpy as np
from numba.extending import register_jitable

from turnover_agents.networks.network import Network
from turnover_agents.search.match_equity import MARGINS
from turnover_agents.search.predictions import final_results, log_policies
from turnover_env import observation
from turnover_env.cards import NO_CARD
from turnover_env.engine.bits import lowest, size
from turnover_env.engine.games import Games
from turnover_env.engine.jit import compiled
from turnover_env.engine.numba_kernels import position_at
from turnover_env.engine.position_kernels import distinct_cards

_HASH_MULTIPLIER = 0x5851F42D4C957F2D  # odd, so that multiplying by it loses no information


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

    `worlds` are changed. `roots` (M,) has the index of the observation that each was sampled from.
    Returns seat 0's expected final margin (M,) and its distribution (M, 29), as `final_results`.
    """
    _play(worlds, cards)
    for _ in range(depth):
        _play(worlds, _likeliest_cards(network, worlds, roots))

    # A round that has ended has its real margin, and the network estimates the others.
    p = worlds.position
    margins = (p.tricks0 - p.tricks1).astype(np.float64)
    outcomes = (margins[:, None] == MARGINS).astype(np.float32)
    live = np.flatnonzero(worlds.live)
    margins[live], outcomes[live] = final_results(
        network, worlds, live, with_outcomes=with_outcomes
    )
    return margins, outcomes


def _play(worlds: Games, cards: np.ndarray) -> None:
    """Play `cards` (M,) in the live worlds, and stop those whose round ends."""
    _align_face_down_cards(worlds.fields, worlds.beneath, cards, worlds.live)
    worlds.play(cards)
    worlds.live[worlds.round_over()] = 0


def _likeliest_cards(network: Network, worlds: Games, roots: np.ndarray) -> np.ndarray:
    """The network's likeliest card (M,) in each live world.

    The mover often has the same observation in many worlds, and the network evaluates it only once.
    """
    cards, hashes = _forced_cards_and_hashes(
        worlds.fields, worlds.times, worlds.live, roots, worlds.setup.variant
    )
    unforced = np.flatnonzero(cards == NO_CARD)
    _, distinct, inverse = np.unique(hashes[unforced], return_index=True, return_inverse=True)
    choices = log_policies(network, worlds, unforced[distinct]).argmax(axis=1)
    cards[unforced] = choices[inverse]
    return cards


@register_jitable
def _hash_in(value: int, word: int) -> int:
    """The hash `value`, updated with one more 64-bit `word`."""
    return (value ^ (value >> 29) ^ word) * _HASH_MULTIPLIER


@compiled
def _forced_cards_and_hashes(
    fields: np.ndarray, times: np.ndarray, live: np.ndarray, roots: np.ndarray, variant: int
) -> tuple[np.ndarray, np.ndarray]:
    """The card (M,) of each mover whose legal cards are all equivalent, and NO_CARD for the others.

    For those others, the second result (M,) is a hash of the mover's observation and the root.
    """
    cards = np.zeros(len(live), np.int64)
    hashes = roots.copy()
    time_words = times.view(np.int64)
    for game in range(len(live)):
        if not live[game]:
            continue
        p = position_at(fields, game)
        options = distinct_cards(p, 0, variant)
        if size(options) == 1:
            cards[game] = lowest(options)
            continue
        cards[game] = NO_CARD
        value = roots[game] * _HASH_MULTIPLIER
        for word in observation.flags(p, p.mover, live=1, deck_flags=0):
            value = _hash_in(value, word)
        for word in time_words[game]:
            value = _hash_in(value, word)
        hashes[game] = value
    return cards, hashes


@compiled
def _align_face_down_cards(
    fields: np.ndarray, beneath: np.ndarray, cards: np.ndarray, live: np.ndarray
) -> None:
    """Move each mover's first face-down card under the card that it is about to play.

    The first is the one under its lowest covering card, and the others keep their order. Nobody
    knows which card lies under which, so this changes no expected value. But the cards that are
    compared in one deal then turn up the same cards, so their difference varies less.
    """
    for game in range(len(live)):
        if not live[game]:
            continue
        p = position_at(fields, game)
        card = cards[game]
        under = beneath[game]
        covering = p.tops & p.playable & p.owned
        if not (covering >> card) & 1:
            continue
        for lower in range(card - 1, -1, -1):
            if (covering >> lower) & 1:
                under[lower], under[card] = under[card], under[lower]
