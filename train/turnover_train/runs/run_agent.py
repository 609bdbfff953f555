"""A run's agent: its name, and how it plays in the run's measurements."""

import os
from pathlib import Path

from turnover_agents.core.checkpoint_files import RUN_AGENT
from turnover_agents.core.checkpoint_header import holds_value_network, read_header, stored_agent
from turnover_train.config.keys import Config


def agent_name(run: Path, config: Config) -> str:
    """The name that loads the agent as the run measured it, with any code that it needs."""
    # `quick` becomes `./quick`, or it would mean the shipped network.
    parts = [str(run) if len(run.parts) > 1 else f".{os.sep}{run}"]
    if config.module:
        parts.append(f"module={config.module}")
    if agent := stored_agent(run / RUN_AGENT):
        parts.append(f"agent={agent}")
    if config.eval_deterministic:
        parts.append("deterministic=true")
    return ",".join(parts)


def way_of_playing(run: Path, config: Config) -> str:
    """One of "sampling", "likeliest card" and "search", or "unknown" without the agent's file."""
    if not (file := run / RUN_AGENT).is_file():
        return "unknown"
    if stored_agent(file) or holds_value_network(file):
        return "search"
    is_greedy = read_header(file).get("network", {}).get("deterministic")
    return "likeliest card" if is_greedy or config.eval_deterministic else "sampling"
