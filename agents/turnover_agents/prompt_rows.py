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
from turnover_agents.core.agent_record import describe_agent
from turnover_agents.core.files import atomic_file
from turnover_agents.evaluation.conditions import Conditions
from turnover_agents.parallel.workers import Jobs, Report, workers_for
from turnover_agents.search.guided import SearchAgent
from turnover_agents.text.prompt import PROMPT_VERSION, first_prompt
from turnover_env import Record, __version__, card_name
from turnover_env.engine.dealing import MAX_SEED, derive_seed
from turnover_env.errors import InputError, count, integer
from turnover_env.options import GameOptions

FORMAT_VERSION = 1
MAX_GAMES = 200_000  # The positions of all the games are in memory at once.
# This mixture reaches varied positions, and can play under any rules.
DEFAULT_PLAYER = "2*expert+1*greedy+1*random"
_POSITIONS_IN_A_PIECE = 20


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
    """Write a new JSON Lines file, and return its number of rows.

    `agents` play `games` rounds. One decision is drawn from each round, and `judge` values its
    legal cards. A decision whose cards all have the same value gives no row.
    """
    if (options.episode, options.reward) != ("round", "tricks"):
        raise InputError(
            "prompts are valued in the tricks of one round: leave out --episode and --reward"
        )
    games = count("games", games, 1, MAX_GAMES)
    # The label keeps these deals apart from those of exams, evaluations and training runs.
    stream = derive_seed("prompts", integer("seed", seed, 0, MAX_SEED))
    judge_record = describe_agent(judge, options.setup)
    loaded_judge = Judge(judge_record)
    loaded_judge.searcher.check_game(options.setup)
    provenance = {
        "turnover_version": __version__,
        "labels": "model-labelled",
        "judge": judge_record.lasting_name,
        "judge_checksum": judge_record.short_checksum,
        "game": asdict(options.setup),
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
        progress(games - len(choices))  # A game that had no choice needs no judging.
        judge_piece = partial(_judged_rows, options, stream)
        with closing(loaded_judge.map(workers, judge_piece, _pieces(choices), progress)) as parts:
            for row in chain.from_iterable(parts):
                file.write(f"{json.dumps(row | provenance)}\n".encode())
                written += 1
        if not written:
            raise InputError("none of these games had a choice that mattered: play more of them")
    return written


def _pieces(choices: list[Record]) -> list[tuple[int, np.ndarray]]:
    """The last observations of `choices` in pieces (N, D), each with the index of its first."""
    if not choices:
        return []
    observations = last_observations(choices)
    starts = range(0, len(choices), _POSITIONS_IN_A_PIECE)
    return [(start, observations[start : start + _POSITIONS_IN_A_PIECE]) for start in starts]


def _judged_rows(
    options: GameOptions,
    stream: int,
    judge: SearchAgent,
    piece: tuple[int, np.ndarray],
    report: Report,
) -> list[dict[str, Any]]:
    """The rows for one of `_pieces`."""
    start, observations = piece
    # As in the exam, the judge takes all the opponent's possible hands as equally likely, since a
    # prompt does not say how the opponent plays.
    analysis = analyze(observations, judge, seed=derive_seed(stream, start), infer_hand=False)
    report(len(observations))
    return list(_rows(observations, analysis.margin, options))


def _rows(
    observations: np.ndarray, margins: np.ndarray, options: GameOptions
) -> Iterator[dict[str, Any]]:
    """A row for each of `observations` (N, D) whose legal cards' `margins` (N, 52) differ."""
    for observation, margin in zip(observations, margins.round(3), strict=True):
        cards = np.flatnonzero(np.isfinite(margin))[::-1]  # the legal cards, in the prompt's order
        if margin[cards].min() == margin[cards].max():
            continue
        yield {
            "format_version": FORMAT_VERSION,
            "prompt_version": PROMPT_VERSION,
            "prompt": [{"role": "user", "content": first_prompt(observation, options)}],
            "best": card_name(int(np.nanargmax(margin))),
            "cards": [card_name(card) for card in cards],
            "values": margin[cards].tolist(),
        }
