"""`turnover eval`."""

import re
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from turnover_agents import ReplyTotals, evaluate, sequential_test
from turnover_agents.core.files import atomic_file
from turnover_agents.core.kinds import BASELINES
from turnover_agents.evaluation.conditions import Conditions
from turnover_agents.evaluation.pairing import OnGame
from turnover_agents.evaluation.sequential import DEFAULT_LIMIT
from turnover_agents.loading import take_seat
from turnover_agents.parallel.workers import workers_for
from turnover_cli import flags
from turnover_cli.output.formats import json_report
from turnover_cli.output.progress import games_bar
from turnover_cli.output.reply_tables import print_replies
from turnover_cli.output.tables import print_results, print_verdicts
from turnover_env import Record, format_record
from turnover_env.errors import InputError

MAX_SAVED_GAMES = 200_000


@flags.game_flags()
def command(
    agent: flags.Agent,
    opponents: Annotated[
        list[str] | None, flags.argument("[OPPONENT]...", "Default: random, greedy and expert.")
    ] = None,
    deals: Annotated[
        int | None,
        flags.count("Deals, each played from both seats. Default: 1000, or 100000 with --sprt."),
    ] = None,
    seed: flags.DealSeed = 0,
    episode: flags.Episode = None,
    target: flags.Target = None,
    stake: flags.Stake = None,
    scores: flags.Scores = None,
    sprt: Annotated[
        bool, typer.Option("--sprt", help="Stop once it is known whether AGENT is stronger.")
    ] = False,
    sprt_margin: Annotated[
        float | None, flags.option("TRICKS", "The margin that counts as stronger. Default: 0.2.")
    ] = None,
    sprt_share: Annotated[
        float | None, flags.option("SHARE", "Test this share against 0.5, in place of the margin.")
    ] = None,
    sprt_error: Annotated[
        float | None, flags.option("RATE", "The rate of each wrong verdict. Default: 0.05.")
    ] = None,
    save_games: Annotated[Path | None, flags.path("DIR", "Write a record of each game.")] = None,
    jobs: flags.Jobs = None,
    as_json: flags.Json = False,
    **size: Any,
) -> None:
    """Score an agent on paired deals, with 95% intervals."""
    names = opponents or BASELINES
    size = asdict(flags.chosen_size(size, [agent, *names]))
    conditions = Conditions.of(**flags.conditions(episode, target, stake, scores), **size)
    game = conditions.keywords()
    test = flags.given(margin=sprt_margin, share=sprt_share, error=sprt_error)
    if {"margin", "share"} <= test.keys():
        raise InputError("choose one of --sprt-margin and --sprt-share")
    sprt = sprt or bool(test)
    deals = deals if deals is not None else DEFAULT_LIMIT if sprt else 1000
    savers = _savers(save_games, names, deals)
    play: Any = partial(sequential_test, **test) if sprt else evaluate
    # What a user's agent prints must not end up in the JSON.
    with redirect_stdout(sys.stderr):
        for name in (agent, *names):
            take_seat(name, conditions.game, 0)  # refuse a bad name before any game is played
        with (
            games_bar(None if sprt else 2 * deals * len(names)) as bar,
            workers_for(jobs) as workers,
        ):
            shared = {"deals": deals, "seed": seed, "progress": bar.update, "jobs": workers}
            outcomes = [
                play(agent, name, on_game=save, **shared, **game)
                for name, save in zip(names, savers, strict=True)
            ]
    if as_json:
        results = [outcome.to_dict() for outcome in outcomes]
        print(json_report(agent=agent, seed=seed, **game, results=results), end="")
    else:
        (print_verdicts if sprt else print_results)(outcomes, conditions)
        played = [outcome.result if sprt else outcome for outcome in outcomes]
        own = ReplyTotals.sum(result.agent_replies for result in played)
        print_replies([(agent, own), *((r.opponent, r.opponent_replies) for r in played)])


def _savers(folder: Path | None, opponents: Sequence[str], deals: int) -> list[OnGame | None]:
    """For each opponent, the callback that writes the games against it into `folder`."""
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

    # Numbered, since two names may become equal when special characters are replaced.
    words = (re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_")[-40:] for name in opponents)
    return [partial(save, f"{number}-{word}") for number, word in enumerate(words, start=1)]
