"""Whole deals that fit an observation, as arrays that the engine's kernels play."""

from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from turnover_agents.rows import observation_rows
from turnover_agents.search.bits import size
from turnover_agents.search.knowledge import any_hand, read, redeal
from turnover_env import LAYOUT, OBSERVATION_SIZE, BatchEnv, compiled_kernels, errors, rules
from turnover_env.batch_state import MAX_GAMES
from turnover_env.cards import CARDS
from turnover_env.errors import InputError
from turnover_env.jit import compiled
from turnover_env.observation import TIMES, gauge_points
from turnover_env.size import Size
from turnover_env.view import decode_observation, size_of

FIELDS = len(rules.Position._fields)
ANY_HAND = -1
_POINTS = slice(LAYOUT["points_needed"].start, LAYOUT["opponent_points_needed"].stop)


class Worlds(NamedTuple):
    """M games, in which the observer has seat 0."""

    fields: np.ndarray  # int64 (F, M), as in `turnover_env.kernels`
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
        compiled_kernels.observe(seen, self.fields, self.times, seat, live, self.points, *terms)
        seen[:, LAYOUT["match"].start] = self.match
        return seen, compiled_kernels.legal(self.fields, live)[1]

    def play(self, cards: np.ndarray) -> None:
        playing = np.ones(len(cards), np.int64)
        compiled_kernels.play(self.fields, self.beneath, self.times, cards, playing)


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


@compiled
def _first_unplayable(observations: np.ndarray) -> int:
    beneath, times = np.empty(CARDS, np.int8), np.empty(TIMES, np.uint8)
    for row in range(len(observations)):
        known = read(observations[row], beneath, times)
        if (
            rules.round_over(known.position.tricks0, known.position.tricks1, known.length)
            or size(known.unseen) != size(known.covers) + known.secret_size
            or size(known.maybe_secret) < known.secret_size
        ):
            return row
    return -1


def playable_rows(observations: ArrayLike) -> np.ndarray:
    """`observations` as contiguous float32 (N, D). Compiled code does not check its bounds."""
    rows = np.require(observation_rows(observations), requirements=["C", "W"])
    row = _first_unplayable(rows)
    if row >= 0:
        raise InputError(f"observation {row} is not of a round in progress")
    return rows


def _sizes(rows: np.ndarray) -> np.ndarray:
    """Each observation's suits, ranks and hand cards as dealt, (N, 3)."""
    own_hand = rows[:, LAYOUT["hand"]] + rows[:, LAYOUT["from_hand"]] * rows[:, LAYOUT["played"]]
    parts = rows[:, LAYOUT["deck_suits"]], rows[:, LAYOUT["deck_ranks"]], own_hand
    return np.stack([part.sum(axis=1) for part in parts], axis=1)


def sample_deals(
    observations: ArrayLike, count: int, *, seed: int | None = None, **options: Any
) -> BatchEnv:
    """`count` deals that fit each observation, (D,) or (N, D), as a BatchEnv of N * count games.

    The observer has seat 0. Every deal that fits is equally likely. The game's size, the episode
    kind and the points needed come from the observations, and `options` go to BatchEnv, with
    `autoreset` off unless asked for. `env.current()` gives the step to play from.
    """
    rows = playable_rows(np.atleast_2d(observations))
    if len(np.unique(_sizes(rows), axis=0)) != 1:
        raise InputError("there must be at least one observation, and all of one size of game")
    count = errors.count("count", count, 1, MAX_GAMES // len(rows))
    rng = np.random.default_rng(seed)
    worlds = sample_worlds(rows, np.full((len(rows), count), ANY_HAND), rng)
    if worlds.match.any() != worlds.match.all():
        raise InputError("the observations must be all of matches or all of single rounds")
    is_match = bool(worlds.match.any())
    needed = gauge_points(worlds.points)
    settings = {"target": int(needed.max(initial=100)), "autoreset": False, **options}
    settings |= asdict(worlds.size)
    env = BatchEnv(len(needed), episode="match" if is_match else "round", **settings)
    if needed.max() > settings["target"]:
        raise InputError(f"target must be at least the {needed.max()} points still needed")
    env.reset(seed=int(rng.integers(2**63)))
    env.restore(
        {
            **env.snapshot(),
            **worlds.position._asdict(),
            "beneath": worlds.beneath,
            "times": worlds.times,
            "score": (settings["target"] - needed) * is_match,
        }
    )
    return env
