"""`turnover grade`."""

import sys
from contextlib import redirect_stdout
from typing import Annotated

from tqdm import tqdm

import turnover_agents
from turnover_cli import flags
from turnover_cli.output.formats import json_report
from turnover_cli.output.messages import say
from turnover_cli.output.reply_tables import print_replies
from turnover_cli.output.tables import print_table, with_interval


def command(
    agent: flags.Agent,
    positions: Annotated[int | None, flags.count("Use only the first N. Default: all.")] = None,
    exam: Annotated[
        str | None, flags.option("NAME", "Such as exam-1. Default: the latest.")
    ] = None,
    seed: Annotated[int, flags.count("The agent's seed.")] = 0,
    jobs: flags.Jobs = None,
    as_json: flags.Json = False,
) -> None:
    """Score an agent on a fixed exam, at one decision for each position."""
    bar = tqdm(total=positions, unit=" positions", desc="grading", leave=False, disable=None)
    # What a user's agent prints must not end up in the JSON.
    with redirect_stdout(sys.stderr), bar:
        found = turnover_agents.grade(
            agent, positions=positions, exam=exam, seed=seed, progress=bar.update, jobs=jobs
        )
    if as_json:
        print(json_report(seed=seed, **found.to_dict()), end="")
        return
    network = found.agent_network or ""
    name = agent if network in agent else f"{agent} ({network})"
    say(f"{name} on {found.exam}: tricks lost per decision, with 95% intervals")
    print_table(
        ["decisions", "positions", "tricks lost"],
        (
            [kind.replace("_", " "), f"{count:,}", with_interval(loss, interval, ".3f")]
            for kind, (count, loss, interval) in found.kinds.items()
        ),
    )
    if found.forfeits:
        say(f"Forfeits: {found.forfeits:,}. Each counts as the worst legal card.")
    print_replies([(agent, found.replies)])
