"""`turnover eval`: an agent's results on paired deals, or a sequential test of its strength."""

import re
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from turnover_agents import ReplyTotals, Result, evaluate, sequential_test
from turnover_agents.core.files import atomic_file
from turnover_agents.core.kinds import BASELINES
from turnover_agents.evaluation.conditions import Conditions
from turnover_agents.evaluation.pairing import OnGame
from turnover_agents.evaluation.sequential import DEFAULT_LIMIT
from turnover_agents.loading import take_seat
from turnover_agents.parallel.workers import workers_for
from turnover_cli import flags
from turnover_cli.output import writer
from turnover_cli.output.paths import holds_files
from turnover_cli.output.tables import print_replies, print_results, print_verdicts
from turnover_env import Record, format_record
from turnover_env.errors import InputError

DEFAULT_DEALS = 1000
MAX_SAVED_GAMES = 200_000
_MAX_LABEL_LENGTH = 40  # characters of an opponent's name in the name of a file
_OPPONENTS_HELP = "The agents to play against. Default: random, greedy and expert."
_DEALS_HELP = (
    "The number of deals. Each is played from both seats. Default: 1000, or at most 100000 with "
    "--sprt."
)
_SPRT_HELP = "Run a sequential test, which stops once it is known whether AGENT is stronger."
_MARGIN_HELP = "The margin that counts as stronger. Implies --sprt. Default: 0.2."
_SHARE_HELP = "Test this share of wins against 0.5, in place of the margin. Implies --sprt."
_ERROR_HELP = "The rate of each kind of wrong verdict. Implies --sprt. Default: 0.05."
_SAVE_GAMES_HELP = "Write a record of each game into this new folder."


@flags.game_flags()
def command(
    agent: flags.Agent,
    opponents: Annotated[list[str] | None, flags.argument("[OPPONENT]...", _OPPONENTS_HELP)] = None,
    deals: Annotated[int | None, flags.count(_DEALS_HELP)] = None,
    seed: flags.DealSeed = 0,
    episode: flags.Episode = None,
    target: flags.Target = None,
    stake: flags.Stake = None,
    scores: flags.Scores = None,
    sprt: Annotated[bool, flags.switch("--sprt", _SPRT_HELP)] = False,
    sprt_margin: Annotated[float | None, flags.option("TRICKS", _MARGIN_HELP)] = None,
    sprt_share: Annotated[float | None, flags.option("SHARE", _SHARE_HELP)] = None,
    sprt_error: Annotated[float | None, flags.option("RATE", _ERROR_HELP)] = None,
    save_games: Annotated[Path | None, flags.path("DIR", _SAVE_GAMES_HELP)] = None,
    jobs: flags.Jobs = None,
    as_json: flags.Json = False,
    **setup_flags: Any,
) -> None:
    """Score an agent on paired deals, with 95% intervals."""
    opponents = opponents or list(BASELINES)
    setup = flags.chosen_setup(setup_flags, [agent, *opponents])
    conditions = Conditions.of(**flags.conditions(episode, target, stake, scores), **asdict(setup))
    game = conditions.keywords()
    if sprt_margin is not None and sprt_share is not None:
        raise InputError("choose one of --sprt-margin and --sprt-share")
    test_options = flags.given(margin=sprt_margin, share=sprt_share, error=sprt_error)
    sprt = sprt or bool(test_options)
    if deals is None:
        deals = DEFAULT_LIMIT if sprt else DEFAULT_DEALS
    savers = _game_savers(save_games, opponents, deals)

    with writer.prints_to_stderr():
        for name in (agent, *opponents):
            take_seat(name, conditions.game, 0)  # refuses a bad name before any game is played
    play: Any = partial(sequential_test, **test_options) if sprt else evaluate
    total_games = None if sprt else 2 * deals * len(opponents)
    with writer.games_progress(total_games) as advance, workers_for(jobs) as workers:
        shared = {"deals": deals, "seed": seed, "progress": advance, "jobs": workers, **game}
        # Each outcome is a `Verdict` with --sprt, and otherwise a `Result`.
        outcomes = [
            play(agent, opponent, on_game=save, **shared)
            for opponent, save in zip(opponents, savers, strict=True)
        ]

    if as_json:
        results = [outcome.to_dict() for outcome in outcomes]
        writer.print_json({"agent": agent, "seed": seed, **game, "results": results})
    elif sprt:
        print_verdicts(outcomes, conditions)
        _print_all_replies(agent, [verdict.result for verdict in outcomes])
    else:
        print_results(outcomes, conditions)
        _print_all_replies(agent, outcomes)


def _print_all_replies(agent: str, results: Sequence[Result]) -> None:
    own_replies = ReplyTotals.sum(result.agent_replies for result in results)
    opponents = [(result.opponent, result.opponent_replies) for result in results]
    print_replies([(agent, own_replies), *opponents])


def _game_savers(folder: Path | None, opponents: Sequence[str], deals: int) -> list[OnGame | None]:
    """For each opponent, the callback that writes the games against it into `folder`."""
    if folder is None:
        return [None] * len(opponents)
    if 2 * deals * len(opponents) > MAX_SAVED_GAMES:
        raise InputError(f"--save-games writes at most {MAX_SAVED_GAMES:,} games: lower --deals")
    if holds_files(folder):
        raise InputError(f"{folder} is not empty: choose a new folder for the games")

    def save(label: str, deal: int, seat: int, record: Record) -> None:
        path = folder / f"{label}-deal{deal:05d}-seat{seat}.txt"
        with atomic_file(path, sync=False) as file:
            file.write(format_record(record).encode())

    savers: list[OnGame | None] = []
    # The labels are numbered, since two names may be equal once special characters are replaced.
    for number, name in enumerate(opponents, start=1):
        safe_name = re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_")
        savers.append(partial(save, f"{number}-{safe_name[-_MAX_LABEL_LENGTH:]}"))
    return savers
