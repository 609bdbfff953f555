"""Sampling of worlds: complete deals that are consistent with an observation."""

from dataclasses import replace

import numpy as np

from turnover_env.cards import CARDS
from turnover_env.engine.games import FIELDS, Games
from turnover_env.engine.jit import compiled
from turnover_env.engine.knowledge import any_hand, read, redeal
from turnover_env.observation import LAYOUT, TIMES, decode_points
from turnover_env.options import MAX_TARGET
from turnover_env.view import setup_of

ANY_HAND = -1  # in place of a hand: draw one uniformly
_POINTS = slice(LAYOUT["points_needed"].start, LAYOUT["opponent_points_needed"].stop)


@compiled
def _sample(
    observations: np.ndarray, hands: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The `fields`, `beneath` and `times` of the N * K games that `sample_worlds` describes."""
    rows, count = hands.shape
    fields = np.empty((FIELDS, rows * count), np.int64)
    beneath = np.empty((rows * count, CARDS), np.int8)
    times = np.empty((rows * count, TIMES), np.uint8)
    for row in range(rows):
        first = row * count
        known = read(observations[row], beneath[first], times[first])
        for game in range(first, first + count):
            # These are loops, since numba is slow to compile the assignment of an array.
            for card in range(CARDS):
                beneath[game, card] = beneath[first, card]
            for index in range(TIMES):
                times[game, index] = times[first, index]
            hand = hands[row, game - first]
            if hand == ANY_HAND:
                hand = any_hand(known, rng)
            p = redeal(known, hand, beneath[game], rng)
            for index in range(FIELDS):
                fields[index, game] = p[index]
    return fields, beneath, times


def sample_worlds(observations: np.ndarray, hands: np.ndarray, rng: np.random.Generator) -> Games:
    """N * K games that are consistent with `observations`, with the observer in seat 0.

    Args:
        observations: float32 (N, D), all of one game.
        hands: int64 (N, K): the opponent's hand in each game, as a set, or `ANY_HAND`.
        rng: Shuffles the face-down cards.
    """
    count = hands.shape[1]
    fields, beneath, times = _sample(observations, hands, rng)
    # An observation shows only the points needed, so any target that is high enough will do.
    target = MAX_TARGET * (observations[:, LAYOUT["match"].start] != 0)
    score = target[:, None] - decode_points(observations[:, _POINTS].astype(np.float64))
    return replace(
        Games.empty(hands.size, setup_of(observations[0]), compiled=True),
        fields=fields,
        beneath=beneath,
        times=times,
        score=score.repeat(count, axis=0),
        target=target.repeat(count),
    )


def redraw(games: Games, rng: np.random.Generator, *, hands: bool) -> None:
    """Shuffle the games' face-down cards in place, and with `hands` the waiting hand too."""
    p = games.position
    waiting_hands = np.full(len(games), ANY_HAND) if hands else (p.playable & p.hands & ~p.owned)
    # A finished game has unseen cards too, but its observation would not show whose turn it was.
    seen = replace(games, live=np.ones(len(games), np.int64)).observe()
    worlds = sample_worlds(seen, waiting_hands[:, None], rng)
    # The worlds have the mover in seat 0, so only what does not depend on seats is taken.
    for name in "hands", "owned", "playable", "uncovered":
        getattr(p, name)[:] = getattr(worlds.position, name)
    games.beneath[:] = worlds.beneath
