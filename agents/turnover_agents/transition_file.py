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

from turnover_agents.datasets import CHUNK, FORMAT_VERSION
from turnover_env import LAYOUT, OBSERVATION_SIZE, OBSERVATION_VERSION, upgrade_observations
from turnover_env.cards import CARDS
from turnover_env.errors import InputError
from turnover_env.observation import decode_points
from turnover_env.options import GameOptions
from turnover_env.rules import TRICKS_TO_WIN
from turnover_env.size import CHOICES
from turnover_env.text_files import user_path

# The shape of each column's rows, and the kinds of number that it may hold.
_COLUMNS = {
    "actions": ((), "iu"),
    "observations": ((OBSERVATION_SIZE,), "f"),
    "next_observations": ((OBSERVATION_SIZE,), "f"),
    "action_masks": ((CARDS,), "biuf"),
    "rewards": ((), "iuf"),
    "terminals": ((), "biuf"),
    "seats": ((), "iu"),
}
_CHECKED_CHUNKS = 64  # read before a run starts; the others are checked when they are drawn
Rows = dict[str, np.ndarray]


def file_checksum(path: str) -> int:
    """Its attributes name the agents, the seed and the number of games, so they identify a file."""
    with _opened(user_path(path).absolute()) as file:
        terms = [(name, np.asarray(value).tolist()) for name, value in sorted(file.attrs.items())]
        return zlib.crc32(repr((terms, len(file["actions"]))).encode())


class TransitionFile:
    """Draws random transitions from a file of any size.

    Raises an InputError unless the file holds games with the size, episode and reward of `game`.
    """

    def __init__(self, path: str, game: GameOptions) -> None:
        self._path, self._is_match = user_path(path).absolute(), game.is_match
        self._rules = {name: getattr(game, name) for name in CHOICES}
        wanted: dict[str, Any] = {"format_version": FORMAT_VERSION}
        wanted |= {"episode": game.episode, "reward": game.reward, **asdict(game.size)}
        wanted |= {"stake": game.stake} if game.reward == "stake" else {}
        with _opened(self._path) as file:
            self._rows = len(file["actions"])
            stored = {name: choices[0] for name, choices in CHOICES.items()} | dict(file.attrs)
            for name, value in wanted.items():
                if (found := stored.get(name)) != value:
                    raise InputError(f"{path} has {name} = {found}, and the run needs {value}")
            if (layout := stored.get("observation_version")) not in (1, OBSERVATION_VERSION):
                raise InputError(
                    f"{path} has observation_version = {layout}, and this release reads up to "
                    f"{OBSERVATION_VERSION}"
                )
            self._check_columns(file)
            self._chunks = math.ceil(self._rows / CHUNK)
            spaced = np.unique(np.linspace(0, self._chunks - 1, _CHECKED_CHUNKS).astype(int))
            self._seats = {
                seat for n in spaced for seat in self._chunk(file, n, 1)["seats"].tolist()
            }

    def sample(self, rows: int, rng: np.random.Generator, seat: int | None, gamma: float) -> Rows:
        """`rows` decisions of `seat`, or of both seats, in runs of up to 256 consecutive rows.

        Returns:
            `observations`, `action_masks`, `actions` and `seats` as in the file; `returns` (rows,),
            the rewards to the end of the episode, discounted by `gamma`; and `margins` (rows,), the
            deciding player's final margin in that round.
        """
        if seat is not None and seat not in self._seats:
            raise InputError(f"{self._path} has no decisions of seat {seat}")
        parts, found = [], 0
        with _opened(self._path) as file:
            columns = dict(file)
            while found < rows:
                part = self._chunk(columns, int(rng.integers(self._chunks)), gamma)
                kept = slice(None) if seat is None else part["seats"] == seat
                parts.append({name: column[kept] for name, column in part.items()})
                found += len(parts[-1]["actions"])
        return {name: np.concatenate([part[name] for part in parts])[:rows] for name in parts[0]}

    def _check_columns(self, file: h5py.File) -> None:
        if not self._rows:
            raise InputError(f"{self._path} holds no transitions")
        for name, (row, kinds) in _COLUMNS.items():
            column, shape = file[name], (self._rows, *row)
            if column.shape != shape or column.dtype.kind not in kinds:
                raise InputError(
                    f"{self._path} has {name} as {column.dtype} of shape {column.shape}, "
                    f"in place of {'numbers' if 'f' in kinds else 'integers'} of shape {shape}"
                )

    def _chunk(self, columns: Mapping[str, h5py.Dataset], index: int, gamma: float) -> Rows:
        """The checked rows of one chunk, with their returns and margins."""
        start = CHUNK * int(index)
        stop = end = min(start + CHUNK, self._rows)
        # Returns and margins need the rest of the last episode.
        while not (ends := np.flatnonzero(columns["terminals"][end - 1 : end + CHUNK])).size:
            self._require(np.array([end + CHUNK < self._rows]), self._rows - 1, "must be terminal")
            end += CHUNK
        end += int(ends[0])
        part = {
            name: columns[name][start:stop]
            for name in ("observations", "action_masks", "actions", "seats")
        }
        rewards, terminals = columns["rewards"][start:end], columns["terminals"][start:end] != 0
        actions, seen = part["actions"].astype(np.int64), part["observations"].astype(np.float32)
        self._require((actions >= 0) & (actions < CARDS), start, "has an action outside 0..51")
        is_legal = part["action_masks"][np.arange(len(actions)), actions] != 0
        self._require(is_legal, start, "has an action that its mask forbids")
        self._require(((seen >= 0) & (seen <= 1)).all(1), start, "has an observation outside 0..1")
        self._require(np.isfinite(rewards), start, "has a reward that is not finite")
        self._require(np.isin(part["seats"], (0, 1)), start, "has a seat other than 0 or 1")

        margins, round_ends = self._round_ends(columns, start, end, terminals)
        self._require(~round_ends | (abs(margins) <= TRICKS_TO_WIN), start, "ends no real round")
        returns = _sums_to_the_end(rewards, terminals, gamma).astype(np.float32)
        margins = _sums_to_the_end(margins * round_ends, round_ends, 1).astype(np.int64)
        targets = {"returns": returns[: stop - start], "margins": margins[: stop - start]}
        seen = upgrade_observations(seen, **self._rules)  # which leaves today's layout as it is
        return part | {"observations": seen, "actions": actions, **targets}

    def _round_ends(
        self, columns: Mapping[str, h5py.Dataset], start: int, end: int, terminals: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """For rows `start` to `end`: the margin (K,) if a round ended there, and whether it did."""
        first = LAYOUT["cards_played"].start

        def part(rows: np.ndarray, name: str) -> np.ndarray:
            return rows[:, LAYOUT[name].start - first]

        def points_behind(rows: np.ndarray) -> np.ndarray:
            own, other = (part(rows, f"{side}points_needed") for side in ("", "opponent_"))
            return decode_points(own) - decode_points(other)

        after = columns["next_observations"][start:end, first:]
        margins = np.round(TRICKS_TO_WIN * (part(after, "tricks") - part(after, "opponent_tricks")))
        if not self._is_match:
            return margins, terminals
        # Within a match, the next observation is of a new deal, so the score shows the margin.
        before = columns["observations"][start:end, first:]
        is_dealt = part(after, "cards_played") < part(before, "cards_played")
        scored = points_behind(before) - points_behind(after)
        return np.where(terminals, margins, scored), terminals | is_dealt

    def _require(self, is_valid: np.ndarray, start: int, problem: str) -> None:
        if not is_valid.all():
            raise InputError(f"row {start + int(is_valid.argmin()):,} of {self._path} {problem}")


@contextmanager
def _opened(path: Path) -> Iterator[h5py.File]:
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
    total, sums = 0.0, []
    for value, is_last in zip(values[::-1].tolist(), ends[::-1].tolist(), strict=True):
        total = value + (0 if is_last else gamma * total)
        sums.append(total)
    return np.array(sums[::-1])
