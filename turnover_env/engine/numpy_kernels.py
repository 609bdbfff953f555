"""The main work of a step, in numpy. `numba_kernels` has the same functions.

The arguments are the arrays of `games.Games`, or the plain ints of one `game.Game`.
"""

from typing import Any

import numpy as np

from turnover_env import observation, rules, step
from turnover_env.cards import CARDS, card_mask, card_masks, members
from turnover_env.observation import FLAGS, TIMES

# Observations are written in parts, since a large temporary array costs page faults in every step.
_ROWS_AT_ONCE = 256
_TIME_UNIT = observation.time_of(1)


def play(
    fields: np.ndarray,
    beneath: np.ndarray,
    times: np.ndarray,
    cards: np.ndarray,
    playing: np.ndarray,
    variant: int,
) -> None:
    """Play `cards` (N,), in place, in the games where `playing` (N,) is 1."""
    games, columns, under = _select(beneath, cards, playing)
    before = rules.Position(*fields[:, columns])
    after = rules.play(before, cards[columns], under, variant)
    _store(fields, times, games, columns, before, after)


def step_all(
    fields: np.ndarray,
    beneath: np.ndarray,
    times: np.ndarray,
    score: np.ndarray,
    cards: np.ndarray,
    playing: np.ndarray,
    *options: int,
) -> np.ndarray:
    """`play`, with the score. Returns each game's reward, round_done and done, int64 (3, N)."""
    games, columns, under = _select(beneath, cards, playing)
    before = rules.Position(*fields[:, columns])
    score0, score1 = score[columns].T
    outcome = step.step(before, score0, score1, cards[columns], under, step.StepOptions(*options))
    _store(fields, times, games, columns, before, outcome.position)
    score[columns, 0], score[columns, 1] = outcome.score0, outcome.score1
    results = np.zeros((3, len(cards)), np.int64)
    for row, values in enumerate((outcome.reward, outcome.round_done, outcome.done)):
        results[row, columns] = values
    return results


def _select(
    beneath: np.ndarray, cards: np.ndarray, playing: np.ndarray
) -> tuple[np.ndarray, Any, np.ndarray]:
    """Select the K games that play.

    Returns:
        Their indices (K,); the same as an index for `fields`, which is a slice if all games play,
        since a slice copies nothing; and the card that lies under each one's card, int64 (K,).
    """
    games = np.flatnonzero(playing)
    columns = slice(None) if len(games) == len(cards) else games
    under = beneath.take(games * CARDS + cards[columns]).astype(np.int64)
    return games, columns, under


def _store(
    fields: np.ndarray,
    times: np.ndarray,
    games: np.ndarray,
    columns: Any,
    before: rules.Position,
    after: rules.Position,
) -> None:
    """Write the positions `after` a card, and the times of the cards played and turned."""
    # `put` takes indices into the flattened array.
    times.put(games * TIMES + after.last, after.count)
    turned = rules.turned_cards(before, after)
    rows = np.flatnonzero(turned != 0)
    turned = turned[rows]
    starts = games[rows] * TIMES + CARDS
    now = after.count[rows]
    # A trick turns one card or two. If it turns one, that card is both the lower and the higher.
    lower = turned & -turned
    higher = np.maximum(turned - lower, lower)
    for bit in lower, higher:
        card = np.bitwise_count(bit - 1)
        times.put(starts + card, now)
    for field, values in zip(fields, after, strict=True):
        field[columns] = values


def observe(
    result: np.ndarray,
    fields: np.ndarray,
    times: np.ndarray,
    seat: np.ndarray,
    live: np.ndarray,
    score: np.ndarray,
    target: np.ndarray,
    deck_flags: int,
    length: int,
) -> None:
    """Write what `seat` (N,) sees into `result` (N, D)."""
    p = rules.Position(*fields)
    n = len(seat)
    words = _packed_flags(observation.flags(p, seat, live, deck_flags), n)
    # The index of the observer's score in the flattened `score`. The opponent's is its neighbour.
    own = 2 * np.arange(n) + seat
    scalars = np.array(
        observation.scalars(p, seat, score.take(own), score.take(own ^ 1), target, length),
        np.float32,
    )
    for start in range(0, n, _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        bits = np.unpackbits(words[rows].view(np.uint8), bitorder="little")
        scaled_times = times[rows].astype(np.float32)
        scaled_times *= _TIME_UNIT
        result[rows, :FLAGS] = bits.reshape(-1, FLAGS)
        result[rows, FLAGS : FLAGS + TIMES] = scaled_times
        result[rows, FLAGS + TIMES :] = scalars[:, rows].T


def _packed_flags(sets: tuple[np.ndarray, ...], n: int) -> np.ndarray:
    """The `sets` (N,) of 52 flags each, laid end to end in 64-bit words: int64 (N, FLAGS / 64)."""
    words = np.empty((n, FLAGS // 64), "<i8")
    word = sets[0]
    for index in range(1, len(sets)):
        column, shift = divmod(index * CARDS, 64)
        word = word | (sets[index] << shift)
        if shift + CARDS >= 64:
            # The word is full, and the flags that did not fit start the next one.
            words[:, column] = word
            word = sets[index] >> (64 - shift)
    return words


def legal(fields: np.ndarray, live: np.ndarray, variant: int) -> tuple[np.ndarray, np.ndarray]:
    """The movers' legal cards as sets (N,) and masks (N, 52). They are empty where `live` is 0."""
    sets = rules.legal_cards(rules.Position(*fields), variant) * live
    return sets, card_masks(sets)


def step_one(
    template: np.ndarray, card: int, beneath: int, score0: int, score1: int,
    variant: int, length: int, target: int, reward: int, *fields: int,
) -> tuple[Any, ...]:  # fmt: skip
    """Play `card` in one game, and note the times in `template` (D,).

    Returns the position's fields, the legal cards, reward, round_done, done and both scores.
    """
    before = rules.Position(*fields)
    options = step.StepOptions(variant, length, target, reward)
    outcome = step.step(before, score0, score1, card, beneath, options)
    p = outcome.position
    now = observation.time_of(p.count)
    template[FLAGS + card] = now
    turned = rules.turned_cards(before, p)
    if turned:
        for turned_card in members(turned):
            template[FLAGS + CARDS + turned_card] = now
    return (
        p[:],
        rules.legal_cards(p, variant),
        outcome.reward,
        outcome.round_done,
        outcome.done,
        outcome.score0,
        outcome.score1,
    )


def observe_one(
    template: np.ndarray, seat: int, legal: int, deck_flags: int, length: int, score: int,
    other_score: int, target: int, *fields: int,
) -> tuple[np.ndarray, np.ndarray]:  # fmt: skip
    """What `seat` sees in one game (D,), and its mask (52,). `legal` is empty once it has ended."""
    p = rules.Position(*fields)
    live = 1 if legal else 0
    bits = 0  # all the flags, in one long integer
    for part in reversed(observation.flags(p, seat, live, deck_flags)):
        bits = (bits << CARDS) | part
    result = template.copy()
    octets = np.frombuffer(bits.to_bytes(FLAGS // 8, "little"), np.uint8)
    result[:FLAGS] = np.unpackbits(octets, bitorder="little")
    result[FLAGS + TIMES :] = observation.scalars(p, seat, score, other_score, target, length)
    # The mover's mask would show the secret hand to the waiting player.
    return result, card_mask(legal if seat == p.mover else 0)
