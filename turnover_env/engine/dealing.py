"""Shuffles decks from seeds, and deals them into positions.

A game's random stream is a key and a count of the decks it has had. A deck is a hash of the two,
so it cannot depend on the play or on other games, and a stream is saved as two integers.
The hashing runs on JAX's arrays too. `torch_kernels` computes the same decks in int64.
"""

import hashlib
import secrets
from collections.abc import Sequence

import numpy as np

from turnover_env import rules
from turnover_env.cards import CARDS, NO_CARD, Ints
from turnover_env.options import Setup

MAX_SEED = 2**64 - 1

# SplitMix64's increment and multipliers.
GAMMA = np.uint64(0x9E3779B97F4A7C15)
MULTIPLIERS = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)
_CARD_OFFSETS = np.arange(1, CARDS + 1, dtype=np.uint64) * GAMMA
CARD_BITS = np.uint64(63)  # the low six bits of a sort key, which hold its card


def _mix(x: Ints) -> Ints:
    """SplitMix64's output function, a bijection on uint64."""
    x = x ^ (x >> 30)
    x *= MULTIPLIERS[0]
    x ^= x >> 27
    x *= MULTIPLIERS[1]
    x ^= x >> 31
    return x


def derive_seed(*labels: int | str) -> int:
    """A 64-bit seed hashed from `labels`. Different labels give independent seeds."""
    text = "/".join(str(label) for label in labels)
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), "little")


def random_seed() -> int:
    """A seed from the operating system."""
    return secrets.randbits(64)


def spread_seed(seed: int, start: int, stop: int) -> np.ndarray:
    """The seeds, uint64 (stop - start,), of games `start..stop - 1`. Game 0 keeps `seed` itself."""
    games = np.arange(start, stop, dtype=np.uint64)
    # With plain `seed + game`, neighbouring seeds would share all but one of their games.
    spread = _mix(_mix(np.array([seed], np.uint64)) + games * GAMMA)
    return np.where(games == 0, np.uint64(seed), spread)


def stream_keys(seeds: Ints) -> Ints:
    """The stream keys, uint64 (N,), of per-game seeds, uint64 (N,)."""
    return _mix(seeds + GAMMA)


def sort_keys(streams: Ints, setup: Setup) -> tuple[Ints, Ints]:
    """The random numbers of one deal.

    Args:
        streams: uint64 (...): each stream's key, plus GAMMA for each deck that it has had.
        setup: The game, with its C cards.

    Returns:
        A key for each card, uint64 (..., C), whose ascending order is the order of the deck; and
        a dealer, uint64 (...).
    """
    state = _mix(streams)
    keys = _mix(state[..., None] + _CARD_OFFSETS[setup.cards])
    # The low bits of each key hold its card. That leaves no ties, and saves an argsort.
    keys &= ~CARD_BITS
    keys |= setup.cards.view(np.uint64)
    return keys, state >> 63


def draw(keys: np.ndarray, counts: np.ndarray, setup: Setup) -> tuple[np.ndarray, np.ndarray]:
    """Deck number `counts` of each stream, int64 (N, C), and a first dealer for it, int64 (N,)."""
    order, dealers = sort_keys(keys + counts.astype(np.uint64) * GAMMA, setup)
    order.sort(axis=1)
    order &= CARD_BITS
    return order.view(np.int64), dealers.view(np.int64)


def lay_out(
    decks: np.ndarray, dealers: np.ndarray, setup: Setup
) -> tuple[rules.Position, np.ndarray]:
    """Deal `decks` (N, C): the first positions, and the card beneath each card, int8 (N, 52)."""
    # The face-down cards come first, then the cards on top of them, and then the hands.
    first_top, first_hand_card = 2 * setup.piles, 4 * setup.piles
    beneath = np.full((len(decks), CARDS), NO_CARD, np.int8)
    games = np.arange(len(decks))[:, None]
    beneath[games, decks[:, first_top:first_hand_card]] = decks[:, :first_top]
    bits = np.left_shift(1, decks.T, order="C")  # (C, N)
    position = rules.opening(
        dealers,
        non_dealer_cards=bits[::2].sum(0),
        hands=bits[first_hand_card:].sum(0),
        tops=bits[first_top:first_hand_card].sum(0),
    )
    return position, beneath


def lay_out_one(deck: Sequence[int], dealer: int, setup: Setup) -> tuple[rules.Position, list[int]]:
    """`lay_out` for one game, in plain ints."""
    position, beneath = lay_out(np.array([deck]), np.array([dealer]), setup)
    return rules.Position(*(field.item() for field in position)), beneath[0].tolist()
