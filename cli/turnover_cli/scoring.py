"""`turnover eval`."""

import json
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from typing import Any, TypeVar

from tqdm import tqdm

from turnover_agents import evaluate, load_agent, sequential_test
from turnover_agents.loading import BASELINES
from turnover_cli.tables import print_results, print_verdicts

JSON_VERSION = 1

T = TypeVar("T")


def games_bar(total: int | None) -> tqdm:
    """A progress bar over episodes, shown only on a terminal."""
    return tqdm(total=total, unit=" games", desc="playing", leave=False, disable=None)


def run(
    agent: str,
    opponents: Sequence[str],
    *,
    deals: int | None,
    episode: str = "round",
    seed: int = 0,
    sprt: dict[str, float] | None = None,
    as_json: bool = False,
) -> None:
    """With `sprt`, the arguments of a sequential test, `deals` is the most that it may play."""
    opponents = opponents or BASELINES
    terms: dict[str, Any] = {"episode": episode, "seed": seed}

    def against_each(play: Callable[..., T], total: int | None, **more: Any) -> list[T]:
        # What a user's agent prints must not end up in the JSON.
        with redirect_stdout(sys.stderr):
            for name in (agent, *opponents):
                load_agent(name, seed=0)  # a bad last name should not cost the earlier games
            with games_bar(total) as bar:
                return [play(agent, x, progress=bar.update, **terms, **more) for x in opponents]

    outcomes: Sequence[Any]
    if sprt is None:
        deals = 1000 if deals is None else deals
        outcomes = against_each(evaluate, 2 * deals * len(opponents), deals=deals)
    else:
        limit = {} if deals is None else {"deals": deals}
        outcomes = against_each(sequential_test, None, **sprt, **limit)
    if as_json:
        report = {"format_version": JSON_VERSION, "agent": agent, **terms}
        print(json.dumps({**report, "results": [each.to_dict() for each in outcomes]}, indent=2))
    else:
        (print_results if sprt is None else print_verdicts)(outcomes)
