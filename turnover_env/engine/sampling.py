"""Whole deals that fit an observation, as arrays that the engine's kernels play."""

from typing import NamedTuple

import numpy as np

from turnover_env import LAYOUT, OBSERVATION_SIZE, rules
from turnover_env.cards import CARDS
from turnover_env.engine import numba_kernels
from turnover_env.engine.jit import compiled
from turnover_env.engine.knowledge import any_hand, read, redeal
from turnover_env.observation import TIMES
from turnover_env.size import Size
from turnover_env.view import decode_observation, size_of

FIELDS = len(rules.Position._fields)
ANY_HAND = -1
_POINTS = slice(LAYOUT["points_needed"].start, LAYOUT["opponent_points_needed"].stop)


class Worlds(NamedTuple):
    """M games, in which the observer has seat 0."""

    fields: np.ndarray  # int64 (F, M), as in `turnover_env.engine.numpy_kernels`
    beneath: np.ndarray  # int8 (M, 52)
    times: np.ndarray  # uint8 (M, 104)
    points: np.ndarray  # float64 (M, 2): the points gauges, by seat
    match: np.ndarray  # (M,): 1 in a match
    size: Size

    @property
    def position(self) -> rules.Position:
        return rules.Position(*self.fields)

    def take(self, games: np.ndarray) -> "Worlds":
        """Copies of the games at the indices `games`."""
        beneath, times, points, match = (array[games] for array in self[1:-1])
        return Worlds(self.fields.take(games, axis=1), beneath, times, points, match, self.size)

    def observe(self) -> tuple[np.ndarray, np.ndarray]:
        """The movers' observations (M, D) and masks (M, 52)."""
        live = np.ones(len(self.times), np.int64)
        seen = np.empty((len(live), OBSERVATION_SIZE), np.float32)
        seat, terms = self.position.mover, (False, self.size.flags, self.size.tricks)
        numba_kernels.observe(seen, self.fields, self.times, seat, live, self.points, *terms)
        seen[:, LAYOUT["match"].start] = self.match
        return seen, numba_kernels.legal(self.fields, live)[1]

    def play(self, cards: np.ndarray) -> None:
        playing = np.ones(len(cards), np.int64)
        numba_kernels.play(self.fields, self.beneath, self.times, cards, playing)


@compiled
def _sample(
    observations: np.ndarray, hands: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rows, count = hands.shape
    fields = np.empty((FIELDS, rows * count), np.int64)
    beneath = np.empty((rows * count, CARDS), np.int8)
    times = np.empty((rows * count, TIMES), np.uint8)
    for row in range(rows):
        first = row * count
        known = read(observations[row], beneath[first], times[first])
        for game in range(first, first + count):
            hand = hands[row, game - first]
            beneath[game], times[game] = beneath[first], times[first]
            p = redeal(
                known, any_hand(known, rng) if hand == ANY_HAND else hand, beneath[game], rng
            )
            for index in range(FIELDS):
                fields[index, game] = p[index]
    return fields, beneath, times


def sample_worlds(observations: np.ndarray, hands: np.ndarray, rng: np.random.Generator) -> Worlds:
    """For each of `observations` (N, D), a world with each opposing hand in `hands` (N, K).

    The observations are of one size of game.
    """
    count = hands.shape[1]
    fields, beneath, times = _sample(observations, hands, rng)
    return Worlds(
        fields,
        beneath,
        times,
        observations[:, _POINTS].astype(np.float64).repeat(count, axis=0),
        observations[:, LAYOUT["match"].start].repeat(count),
        size_of(decode_observation(observations[0])),
    )
