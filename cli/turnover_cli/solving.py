"""`turnover exploitability`."""

import json
import sys
from contextlib import redirect_stdout
from dataclasses import asdict

from turnover_agents import exploitability
from turnover_cli.messages import say
from turnover_cli.scoring import JSON_VERSION
from turnover_env.size import Size


def run(agent: str, size: Size, *, samples: int, seed: int, as_json: bool) -> None:
    with redirect_stdout(sys.stderr):
        found = exploitability(agent, samples=samples, seed=seed, **asdict(size))
    uniform = exploitability("random", **asdict(size))
    if as_json:
        report = {"format_version": JSON_VERSION, "agent": agent, **asdict(size)}
        print(json.dumps({**report, "exploitability": found, "uniform": uniform}, indent=2))
        return
    say(f"On {len(size.cards)} cards, with a win as 1 and a loss as -1, a best response gains")
    say(f"{found:.4f} against {agent}, and {uniform:.4f} against uniform play.")
