"""`turnover eval`."""

import json
import re
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from tqdm import tqdm

from turnover_agents import evaluate, load_agent, sequential_test
from turnover_agents.core.files import atomic_file
from turnover_agents.core.names import BASELINES
from turnover_agents.evaluation.arena import OnGame
from turnover_agents.evaluation.sequential import DEFAULT_LIMIT
from turnover_cli.output.tables import print_results, print_verdicts
from turnover_env import Record, format_record
from turnover_env.errors import InputError
from turnover_env.size import FULL, Size

JSON_VERSION = 1
MAX_SAVED_GAMES = 200_000

T = TypeVar("T")


def games_bar(total: int | None) -> tqdm:
    """A progress bar over episodes, shown only on a terminal."""
    return tqdm(total=total, unit=" games", desc="playing", leave=False, disable=None)


def _savers(folder: Path | None, opponents: Sequence[str], deals: int) -> list[OnGame | None]:
    """For each opponent, what writes the games against it into `folder`."""
    if folder is None:
        return [None] * len(opponents)
    if 2 * deals * len(opponents) > MAX_SAVED_GAMES:
        raise InputError(f"--save-games writes at most {MAX_SAVED_GAMES:,} games: lower --deals")
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty: choose a new folder for the games")

    def save(label: str, deal: int, seat: int, record: Record) -> None:
        path = folder / f"{label}-deal{deal:05d}-seat{seat}.txt"
        with atomic_file(path, sync=False) as file:
            file.write(format_record(record).encode())

    # Numbered, since two names can be alike once they are fit for a file's name.
    words = (re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_")[-40:] for name in opponents)
    return [partial(save, f"{number}-{word}") for number, word in enumerate(words, start=1)]


def run(
    agent: str,
    opponents: Sequence[str],
    *,
    deals: int | None,
    episode: str = "round",
    seed: int = 0,
    sprt: dict[str, float] | None = None,
    size: Size = FULL,
    save_games: Path | None = None,
    as_json: bool = False,
) -> None:
    """With `sprt`, the arguments of a sequential test, `deals` is the most that it may play."""
    opponents = opponents or BASELINES
    if sprt and {"margin", "share"} <= sprt.keys():
        raise InputError("choose one of --sprt-margin and --sprt-share")
    terms: dict[str, Any] = {"episode": episode, "seed": seed, **asdict(size)}
    limit = deals if deals is not None else 1000 if sprt is None else DEFAULT_LIMIT
    savers = _savers(save_games, opponents, limit)

    def against_each(play: Callable[..., T], total: int | None, **more: Any) -> list[T]:
        # What a user's agent prints must not end up in the JSON.
        with redirect_stdout(sys.stderr):
            for name in (agent, *opponents):
                load_agent(name, seed=0)  # a bad last name should not cost the earlier games
            with games_bar(total) as bar:
                return [
                    play(agent, opponent, progress=bar.update, on_game=saver, **terms, **more)
                    for opponent, saver in zip(opponents, savers, strict=True)
                ]

    outcomes: Sequence[Any]
    if sprt is None:
        outcomes = against_each(evaluate, 2 * limit * len(opponents), deals=limit)
    else:
        outcomes = against_each(sequential_test, None, deals=limit, **sprt)
    if as_json:
        report = {"format_version": JSON_VERSION, "agent": agent, **terms}
        print(json.dumps({**report, "results": [each.to_dict() for each in outcomes]}, indent=2))
    else:
        (print_results if sprt is None else print_verdicts)(outcomes, size)
