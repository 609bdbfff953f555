"""The main work of a step, in numpy. `numba_kernels` has the same functions.

The arguments are the arrays of `games.Games`, or the plain ints of one `game.Game`.
"""

from typing import Any

import numpy as np

from turnover_env import observation, rules
from turnover_env.cards import CARDS, card_mask, card_masks, members
from turnover_env.observation import FLAGS, TIMES


def play(
    fields: np.ndarray,
    beneath: np.ndarray,
    times: np.ndarray,
    cards: np.ndarray,
    playing: np.ndarray,
    variant: int,
) -> None:
    """Play `cards` (N,), in place, in the games where `playing` (N,) is 1."""
    games = np.flatnonzero(playing)
    columns = slice(None) if len(games) == len(cards) else games
    before, cards = rules.Position(*fields[:, columns]), cards[columns]
    under = beneath.take(games * CARDS + cards).astype(np.int64)
    after = rules.play(before, cards, under, variant)
    times.put(games * TIMES + cards, after.count)
    turned = rules.turned_cards(before, after)
    rows = np.flatnonzero(turned != 0)
    turned, starts, now = turned[rows], games[rows] * TIMES + CARDS, after.count[rows]
    # A set has one or two cards: its lowest, and what is left or the same card again.
    lowest = turned & -turned
    for bit in (lowest, np.maximum(turned - lowest, lowest)):
        times.put(starts + np.bitwise_count(bit - 1), now)
    for field, values in zip(fields, after, strict=True):
        field[columns] = values


def observe(
    result: np.ndarray,
    fields: np.ndarray,
    times: np.ndarray,
    seat: np.ndarray,
    live: np.ndarray,
    points: np.ndarray,
    is_match: np.ndarray,
    deck_flags: int,
    length: int,
) -> None:
    """Write what `seat` (N,) sees into `result` (N, D)."""
    p, n = rules.Position(*fields), len(seat)
    word, *planes = observation.flags(p, seat, live, deck_flags)
    words = np.empty((n, FLAGS // 64), "<i8")
    for index, bits in enumerate(planes, start=1):
        column, shift = divmod(index * CARDS, 64)
        word = word | bits << shift
        if shift + CARDS >= 64:
            words[:, column] = word
            word = bits >> 64 - shift
    result[:, :FLAGS] = np.unpackbits(words.view(np.uint8), bitorder="little").reshape(n, FLAGS)
    result[:, FLAGS : FLAGS + TIMES] = observation.time_of(times.astype(np.float32))
    own = 2 * np.arange(n) + seat
    scalars = observation.scalars(p, seat, is_match, points.take(own), points.take(own ^ 1), length)
    result[:, FLAGS + TIMES :] = np.array(scalars, np.float32).T


def legal(fields: np.ndarray, live: np.ndarray, variant: int) -> tuple[np.ndarray, np.ndarray]:
    """The movers' legal cards as sets (N,) and masks (N, 52). They are empty where `live` is 0."""
    sets = rules.legal_cards(rules.Position(*fields), variant) * live
    return sets, card_masks(sets)


def play_one(
    template: np.ndarray, card: int, beneath: int, variant: int, *fields: int
) -> tuple[Any, int]:
    """One game's fields and legal cards after `card`. It notes the times in `template` (D,)."""
    before = rules.Position(*fields)
    p = rules.play(before, card, beneath, variant)
    template[FLAGS + card] = time = observation.time_of(p.count)
    turned = rules.turned_cards(before, p)
    for other in members(turned) if turned else ():
        template[FLAGS + CARDS + other] = time
    return p[:], rules.legal_cards(p, variant)


def observe_one(
    template: np.ndarray, seat: int, legal: int, deck_flags: int, length: int, is_match: float,
    points: float, other_points: float, *fields: int,
) -> tuple[np.ndarray, np.ndarray]:  # fmt: skip
    """What `seat` sees in one game (D,), and its mask (52,). `legal` is empty once it has ended."""
    p, bits = rules.Position(*fields), 0
    for part in reversed(observation.flags(p, seat, 1 if legal else 0, deck_flags)):
        bits = bits << CARDS | part
    result = template.copy()
    octets = np.frombuffer(bits.to_bytes(FLAGS // 8, "little"), np.uint8)
    result[:FLAGS] = np.unpackbits(octets, bitorder="little")
    result[FLAGS + TIMES :] = observation.scalars(p, seat, is_match, points, other_points, length)
    # The mover's mask would show the secret hand to the waiting player.
    return result, card_mask(legal if seat == p.mover else 0)
