"""`turnover eval`."""

import json
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout

from tqdm import tqdm

from turnover_agents import evaluate, load_agent
from turnover_agents.loading import BASELINES
from turnover_cli.tables import print_results

JSON_VERSION = 1


def run(
    agent: str,
    opponents: Sequence[str],
    *,
    deals: int,
    episode: str = "round",
    seed: int = 0,
    as_json: bool = False,
) -> None:
    opponents = opponents or BASELINES
    # What a user's agent prints must not end up in the JSON.
    with redirect_stdout(sys.stderr):
        for name in (agent, *opponents):
            load_agent(name, seed=0)  # a bad last name should not cost the earlier games
        total = 2 * deals * len(opponents)
        with tqdm(total=total, unit=" games", desc="scoring", leave=False, disable=None) as bar:
            results = [
                evaluate(agent, other, deals=deals, episode=episode, seed=seed, progress=bar.update)
                for other in opponents
            ]
    if as_json:
        report = {"format_version": JSON_VERSION, "agent": agent, "episode": episode, "seed": seed}
        print(json.dumps({**report, "results": [result.to_dict() for result in results]}, indent=2))
    else:
        print_results(results)
