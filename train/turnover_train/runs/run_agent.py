"""Names the agent that a run has trained, and says how it plays in the run's measurements."""

from pathlib import Path

from turnover_agents.core.checkpoint_files import RUN_AGENT
from turnover_agents.core.checkpoint_header import holds_value_network, read_header, stored_agent
from turnover_train.config.keys import Config


def agent_name(run: Path, config: Config) -> str:
    """The name that loads the agent as the run measured it, with any code that it needs."""
    # A folder called `quick` is written as `./quick`, since `quick` means the shipped network.
    path = str(run) if len(run.parts) > 1 else f"./{run}"
    parts = [path]
    if config.module:
        parts.append(f"module={config.module}")
    if agent := stored_agent(run / RUN_AGENT):
        parts.append(f"agent={agent}")
    if config.eval_deterministic:
        parts.append("deterministic=true")
    return ",".join(parts)


def way_of_playing(run: Path, config: Config) -> str:
    """How the agent chooses a card: by "sampling", as the "likeliest card", or by "search".

    The answer is "unknown" if the agent's file is missing.
    """
    file = run / RUN_AGENT
    if not file.is_file():
        return "unknown"
    if stored_agent(file) or holds_value_network(file):
        return "search"
    is_deterministic = read_header(file).get("network", {}).get("deterministic")
    if is_deterministic or config.eval_deterministic:
        return "likeliest card"
    return "sampling"
