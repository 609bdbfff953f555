"""Players of Turnover Bridge, and the arena that scores them."""

from typing import TYPE_CHECKING, Any

from turnover_agents.arena import evaluate
from turnover_agents.loading import load_agent
from turnover_agents.protocol import Agent
from turnover_agents.results import Result
from turnover_agents.sequential import sequential_test

if TYPE_CHECKING:
    from turnover_agents.search.worlds import sample_deals

__all__ = ["Agent", "Result", "evaluate", "load_agent", "sample_deals", "sequential_test"]


def __getattr__(name: str) -> Any:
    if name == "sample_deals":  # on first use, since it loads numba
        from turnover_agents.search.worlds import sample_deals

        return sample_deals
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
