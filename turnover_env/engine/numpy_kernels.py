"""The heavy parts of a batch step, in numpy. `compiled_kernels` has the same in numba.

`fields`, int64 (F, N), holds a `rules.Position` for each game. `times`, uint8 (N, 104), holds the
count of cards played when each card was played, then when each was turned.
"""

import numpy as np

from turnover_env import observation, rules
from turnover_env.cards import CARDS, NO_CARD, card_masks
from turnover_env.observation import FLAGS, TIMES


def play(
    fields: np.ndarray,
    beneath: np.ndarray,
    times: np.ndarray,
    cards: np.ndarray,
    playing: np.ndarray,
) -> None:
    """Play `cards` (N,), in place, in the games where `playing` (N,) is 1."""
    games = np.flatnonzero(playing)
    columns = slice(None) if len(games) == len(cards) else games
    before, cards = rules.Position(*fields[:, columns]), cards[columns]
    under_card = beneath.take(games * CARDS + cards).astype(np.int64)
    after = rules.play(before, cards, under_card)
    times.put(games * TIMES + cards, after.count)
    for under in (under_card, beneath.take(games * CARDS + before.last)):
        turning = np.flatnonzero(before.count & (under != NO_CARD))
        times.put(games[turning] * TIMES + CARDS + under[turning], after.count[turning])
    for field, values in zip(fields, after, strict=True):
        field[columns] = values


def observe(
    result: np.ndarray,
    fields: np.ndarray,
    times: np.ndarray,
    seat: np.ndarray,
    live: np.ndarray,
    points: np.ndarray,
    is_match: bool,
    deck_flags: int,
    length: int,
) -> None:
    """Fill `result` (N, D) with what `seat` (N,) sees. `points` (N, 2) are gauges, by seat."""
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
    gauges = observation.gauges(
        p, seat, np.full(n, is_match), points.take(own), points.take(own ^ 1), length
    )
    result[:, FLAGS + TIMES :] = np.array(gauges, np.float32).T


def legal(fields: np.ndarray, live: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The movers' legal cards as sets (N,) and as masks (N, 52). None where `live` is 0."""
    sets = rules.legal_cards(rules.Position(*fields)) * live
    return sets, card_masks(sets)
