"""Single-turn training data for language models: prompts, with a judge's value of each card."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import asdict
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from turnover_agents.analysis.choices import draw_choices
from turnover_agents.analysis.exam import last_observations
from turnover_agents.analysis.judges import Judge
from turnover_agents.analysis.positions import analyze
from turnover_agents.core.agent_record import describe
from turnover_agents.core.files import atomic_file
from turnover_agents.evaluation.conditions import Conditions
from turnover_agents.parallel.workers import Jobs, Report, workers_for
from turnover_agents.search.guided import SearchAgent
from turnover_agents.text.prompt import PROMPT_VERSION, first_prompt
from turnover_env import Record, card_name
from turnover_env.engine.dealing import MAX_SEED, derive_seed
from turnover_env.errors import InputError, count, integer
from turnover_env.options import GameOptions

FORMAT_VERSION = 1
MAX_GAMES = 200_000  # their positions are all in memory at once
DEFAULT_PLAYER = "2*expert+1*greedy+1*random"  # varied, and able to play under any rules
_AT_ONCE = 20  # positions that are judged together


def write_prompts(
    path: Path,
    agents: Sequence[str],
    *,
    games: int,
    options: GameOptions,
    judge: str,
    seed: int,
    progress: Callable[[int], object],
    jobs: Jobs = 1,
) -> int:
    """Write a new JSON Lines file, with at most one row for each game. Returns their number."""
    if (options.episode, options.reward) != ("round", "tricks"):
        raise InputError(
            "prompts are valued in the tricks of one round: leave out --episode and --reward"
        )
    games = count("games", games, 1, MAX_GAMES)
    # The label keeps these deals apart from those of exams, evaluations and training runs.
    stream = derive_seed("prompts", integer("seed", seed, 0, MAX_SEED))
    record = describe(judge, options.size)
    loaded = Judge(record)
    loaded.searcher.check_game(options.size)
    origin = {
        "labels": "model-labelled",
        "judge": record.lasting_name,
        "judge_checksum": record.short_checksum,
        "game": asdict(options.size),
    }
    written = 0
    with atomic_file(path) as file, workers_for(jobs) as workers:
        choices: list[Record] = []
        draw_choices(
            agents,
            Conditions(options),
            deals=games,
            stream=stream,
            on_choice=choices.append,
            jobs=workers,
        )
        progress(games - len(choices))
        seen = last_observations(choices) if choices else np.empty(0)
        pieces = [(n, seen[n : n + _AT_ONCE]) for n in range(0, len(choices), _AT_ONCE)]
        work = partial(_judged_rows, options, stream)
        with closing(loaded.map(workers, work, pieces, progress)) as parts:
            for row in chain.from_iterable(parts):
                file.write(f"{json.dumps(row | origin)}\n".encode())
                written += 1
        if not written:
            raise InputError("none of these games had a choice that mattered: play more of them")
    return written


def _judged_rows(
    options: GameOptions,
    stream: int,
    judge: SearchAgent,
    piece: tuple[int, np.ndarray],
    report: Report,
) -> list[dict[str, Any]]:
    """The rows for some observations (N, D), which follow the given number of others."""
    start, seen = piece
    # As in the exam: a prompt does not say who the opponent is.
    found = analyze(seen, judge, seed=derive_seed(stream, start), infer_hand=False)
    report(len(seen))
    return list(_rows(seen, found.margin, options))


def _rows(seen: np.ndarray, margins: np.ndarray, options: GameOptions) -> Iterator[dict[str, Any]]:
    """A row for each observation of `seen` (N, D) whose `margins` (N, 52) are not all equal."""
    for observation, margin in zip(seen, margins.round(3), strict=True):
        cards = np.flatnonzero(np.isfinite(margin))[::-1]  # in the prompt's order
        if np.ptp(margin[cards]) == 0:
            continue
        yield {
            "format_version": FORMAT_VERSION,
            "prompt_version": PROMPT_VERSION,
            "prompt": [{"role": "user", "content": first_prompt(observation, options)}],
            "best": card_name(int(np.nanargmax(margin))),
            "cards": [card_name(card) for card in cards],
            "values": margin[cards].tolist(),
        }
