"""Players of Turnover Bridge, and the arena that scores them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import gymnasium

from turnover_agents.arena import evaluate
from turnover_agents.loading import load_agent
from turnover_agents.protocol import Agent
from turnover_agents.results import Result
from turnover_agents.sequential import sequential_test

if TYPE_CHECKING:
    from turnover_agents.exact.cfr import cfr_plus
    from turnover_agents.exact.responses import exploitability
    from turnover_agents.search.worlds import sample_deals

__all__ = [
    "Agent",
    "Result",
    "cfr_plus",
    "evaluate",
    "exploitability",
    "load_agent",
    "sample_deals",
    "sequential_test",
]

# Imported on first use, since they load numba or scipy.
_LAZY = {
    "cfr_plus": "exact.cfr",
    "exploitability": "exact.responses",
    "sample_deals": "search.worlds",
}

gymnasium.register(
    "turnover/TurnoverBridge-v0",
    entry_point="turnover_agents.gym_env:TurnoverGymEnv",
    vector_entry_point="turnover_agents.gym_vector:TurnoverVectorEnv",
)


def __getattr__(name: str) -> Any:
    if name in _LAZY:
        return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
