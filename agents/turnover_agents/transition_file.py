"""Draws training data from a file that `datasets` wrote, and checks all that it reads."""

import math
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from turnover_agents.datasets import CHUNK, FORMAT_VERSION, Rows
from turnover_env import LAYOUT, OBSERVATION_SIZE, OBSERVATION_VERSION, upgrade_observations
from turnover_env.cards import CARDS
from turnover_env.errors import InputError
from turnover_env.observation import decode_points
from turnover_env.options import CHOICES, GameOptions
from turnover_env.rules import TRICKS_TO_WIN
from turnover_env.text_files import user_path

# The shape of each column's rows, and the kinds of number that it may hold, as numpy's
# `dtype.kind` names them: boolean, signed integer, unsigned integer and float.
_COLUMNS = {
    "actions": ((), "iu"),
    "observations": ((OBSERVATION_SIZE,), "f"),
    "next_observations": ((OBSERVATION_SIZE,), "f"),
    "action_masks": ((CARDS,), "biuf"),
    "rewards": ((), "iuf"),
    "terminals": ((), "biuf"),
    "seats": ((), "iu"),
}
# This many chunks are checked before a run starts. The others are checked when they are drawn.
_CHECKED_CHUNKS = 64
# Margins are computed from the features at the end of an observation, which begin at this index.
_TAIL_START = LAYOUT["cards_played"].start


def file_checksum(path: str) -> int:
    """A checksum of the file's attributes and its number of rows.

    The attributes name the agents, the seed and the number of games, so they identify the file.
    """
    with _opened(user_path(path).absolute()) as file:
        attributes = sorted(file.attrs.items())
        plain_attributes = [(name, np.asarray(value).tolist()) for name, value in attributes]
        return zlib.crc32(repr((plain_attributes, len(file["actions"]))).encode())


class TransitionFile:
    """Draws random transitions from a file of any size.

    Raises an InputError unless the file holds games with the size, episode and reward of `game`.
    """

    def __init__(self, path: str, game: GameOptions) -> None:
        self._path = user_path(path).absolute()
        self._is_match = game.is_match
        self._rules = {name: getattr(game, name) for name in CHOICES}
        with _opened(self._path) as file:
            self._row_count = len(file["actions"])
            self._chunk_count = math.ceil(self._row_count / CHUNK)
            _check_attributes(path, file.attrs, game)
            self._check_columns(file)
            self._seats: set[int] = set()  # those that have decisions in the checked chunks
            evenly_spaced = np.linspace(0, self._chunk_count - 1, _CHECKED_CHUNKS).astype(int)
            for index in np.unique(evenly_spaced).tolist():
                self._seats.update(self._read_chunk(file, index, gamma=1)["seats"].tolist())

    def sample(self, rows: int, rng: np.random.Generator, seat: int | None, gamma: float) -> Rows:
        """`rows` decisions of `seat`, or of both seats, in runs of up to 256 consecutive rows.

        Returns:
            `observations`, `action_masks`, `actions` and `seats` as in the file; `returns` (rows,),
            the rewards to the end of the episode, discounted by `gamma`; and `margins` (rows,), the
            deciding player's final margin in that round.
        """
        if seat is not None and seat not in self._seats:
            raise InputError(f"{self._path} has no decisions of seat {seat}")
        parts = []
        drawn = 0
        with _opened(self._path) as file:
            columns = dict(file)  # Each dataset is opened once, and not for every chunk.
            while drawn < rows:
                chunk = self._read_chunk(columns, int(rng.integers(self._chunk_count)), gamma)
                if seat is not None:
                    is_wanted = chunk["seats"] == seat
                    chunk = {name: column[is_wanted] for name, column in chunk.items()}
                parts.append(chunk)
                drawn += len(chunk["actions"])
        return {name: np.concatenate([part[name] for part in parts])[:rows] for name in parts[0]}

    def _check_columns(self, file: h5py.File) -> None:
        """Check the shape and the type of each column."""
        if not self._row_count:
            raise InputError(f"{self._path} holds no transitions")
        for name, (row_shape, kinds) in _COLUMNS.items():
            column = file[name]
            shape = (self._row_count, *row_shape)
            if column.shape != shape or column.dtype.kind not in kinds:
                expected = "numbers" if "f" in kinds else "integers"
                raise InputError(
                    f"{self._path} has {name} as {column.dtype} of shape {column.shape}, "
                    f"in place of {expected} of shape {shape}"
                )

    def _read_chunk(self, columns: Mapping[str, h5py.Dataset], index: int, gamma: float) -> Rows:
        """The checked rows of one chunk, with their returns and margins."""
        start = CHUNK * index
        stop = min(start + CHUNK, self._row_count)
        # Returns and margins also need the rest of the episode that the chunk ends in.
        episode_stop = self._end_of_episode(columns["terminals"], stop - 1)
        chunk = {
            "observations": columns["observations"][start:stop].astype(np.float32),
            "action_masks": columns["action_masks"][start:stop],
            "actions": columns["actions"][start:stop].astype(np.int64),
            "seats": columns["seats"][start:stop],
        }
        rewards = columns["rewards"][start:episode_stop]
        terminals = columns["terminals"][start:episode_stop] != 0
        self._check_values(chunk, rewards, start)

        end_margins, ends_round = self._round_ends(columns, start, episode_stop, terminals)
        is_possible = ~ends_round | (abs(end_margins) <= TRICKS_TO_WIN)
        self._require(is_possible, start, "ends a round with an impossible margin")
        returns = _sums_to_the_end(rewards, terminals, gamma)
        # Undiscounted, this copies each round's final margin to all of the round's rows.
        margins = _sums_to_the_end(end_margins * ends_round, ends_round, gamma=1)
        chunk["returns"] = returns[: stop - start].astype(np.float32)
        chunk["margins"] = margins[: stop - start].astype(np.int64)
        # Observations that already have the current layout are left as they are.
        chunk["observations"] = upgrade_observations(chunk["observations"], **self._rules)
        return chunk

    def _end_of_episode(self, terminals: h5py.Dataset, row: int) -> int:
        """The index just past the first terminal row at or after `row`."""
        for start in range(row, self._row_count, CHUNK):
            offsets = np.flatnonzero(terminals[start : start + CHUNK])
            if offsets.size:
                return start + int(offsets[0]) + 1
        raise self._row_error(self._row_count - 1, "must be terminal")

    def _check_values(self, chunk: Rows, rewards: np.ndarray, start: int) -> None:
        """Check the rows that begin at row `start` of the file."""
        actions = chunk["actions"]
        self._require((actions >= 0) & (actions < CARDS), start, "has an action outside 0..51")
        is_legal = chunk["action_masks"][np.arange(len(actions)), actions] != 0
        self._require(is_legal, start, "has an action that its mask forbids")
        observations = chunk["observations"]
        is_in_range = (observations.min(axis=1) >= 0) & (observations.max(axis=1) <= 1)
        self._require(is_in_range, start, "has an observation outside 0..1")
        self._require(np.isfinite(rewards), start, "has a reward that is not finite")
        self._require(np.isin(chunk["seats"], (0, 1)), start, "has a seat other than 0 or 1")

    def _round_ends(
        self, columns: Mapping[str, h5py.Dataset], start: int, stop: int, terminals: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The ends of rounds among the K rows from `start` to `stop`.

        Returns:
            The deciding player's final margin (K,), which is valid only in a row that ends a round,
            and whether each row ends one (K,).
        """
        after = columns["next_observations"][start:stop, _TAIL_START:]
        scaled_lead = _feature(after, "tricks") - _feature(after, "opponent_tricks")
        margins = np.round(TRICKS_TO_WIN * scaled_lead)
        if not self._is_match:
            return margins, terminals
        # Within a match, the next observation is of a new deal, so the score shows the margin.
        before = columns["observations"][start:stop, _TAIL_START:]
        is_new_deal = _feature(after, "cards_played") < _feature(before, "cards_played")
        points_gained = _points_behind(before) - _points_behind(after)
        return np.where(terminals, margins, points_gained), terminals | is_new_deal

    def _require(self, is_valid: np.ndarray, start: int, problem: str) -> None:
        """Raise an InputError for the first invalid row. `is_valid` (K,) begins at row `start`."""
        if not is_valid.all():
            raise self._row_error(start + int(is_valid.argmin()), problem)

    def _row_error(self, row: int, problem: str) -> InputError:
        return InputError(f"row {row:,} of {self._path} {problem}")


def _check_attributes(path: str, attributes: Mapping[str, Any], game: GameOptions) -> None:
    """Check that a file has a format that can be read, and that it holds this game."""
    wanted = {
        "format_version": FORMAT_VERSION,
        "episode": game.episode,
        "reward": game.reward,
        **asdict(game.setup),
    }
    if game.reward == "stake":
        wanted["stake"] = game.stake
    # A file that does not name the rules has the standard ones.
    standard_rules = {name: choices[0] for name, choices in CHOICES.items()}
    stored = standard_rules | dict(attributes)
    differing = [name for name, value in wanted.items() if stored.get(name) != value]
    if differing:
        name = differing[0]
        raise InputError(
            f"{path} has {name} = {stored.get(name)}, and the run needs {wanted[name]}"
        )
    version = stored.get("observation_version")
    if version not in (1, OBSERVATION_VERSION):
        raise InputError(
            f"{path} has observation_version = {version}, and this release reads up to "
            f"{OBSERVATION_VERSION}"
        )


def _feature(tails: np.ndarray, name: str) -> np.ndarray:
    """One feature (K,) of K observations that were read from `_TAIL_START` onward."""
    return tails[:, LAYOUT[name].start - _TAIL_START]


def _points_behind(tails: np.ndarray) -> np.ndarray:
    """The opponent's score in the match minus the observer's, (K,)."""
    own_needed = decode_points(_feature(tails, "points_needed"))
    opponent_needed = decode_points(_feature(tails, "opponent_points_needed"))
    return own_needed - opponent_needed


@contextmanager
def _opened(path: Path) -> Iterator[h5py.File]:
    """Open the file for reading. Any failure to read it within the block is an InputError."""
    try:
        with h5py.File(path, "r") as file:
            yield file
    except FileNotFoundError:
        raise InputError(f"no data file at {path}") from None
    except (OSError, KeyError) as error:
        raise InputError(
            f"{path} is damaged, or is not a file from `turnover data` ({error})"
        ) from None


def _sums_to_the_end(values: np.ndarray, ends: np.ndarray, gamma: float) -> np.ndarray:
    """The discounted sum (K,) of `values` (K,) from each row to the next that `ends` (K,) marks."""
    total = 0.0
    sums = []
    for value, is_last in zip(values[::-1].tolist(), ends[::-1].tolist(), strict=True):
        total = value + (0 if is_last else gamma * total)
        sums.append(total)
    return np.array(sums[::-1])
